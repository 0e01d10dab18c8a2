"""Choose the device that a run uses."""

from __future__ import annotations

from sbl_cli.errors import DeviceError


def resolve(device: str, *, fallback: bool) -> tuple[str, str | None]:
    """The device to use for "cpu", "cuda" or "cuda:K", and a one-line note if it is not the one asked for."""
    if device == "cpu":
        return "cpu", None
    cause = "this version has no GPU back end"
    if not fallback:
        raise DeviceError(f"{device} is not usable: {cause}; use --device cpu")
    return "cpu", f"no usable GPU ({cause}); using the CPU"
