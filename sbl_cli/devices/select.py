"""Choose the device that a run uses."""

from __future__ import annotations

from sbl_cli.errors import DeviceError


def resolve(device: str, *, fallback: bool) -> tuple[str, str | None]:
    """The device to use for "cpu", "cuda" or "cuda:K", and a one-line note if it is not the one asked for."""
    if device == "cpu":
        return "cpu", None
    from sbl_cli.devices.diagnosis import Unusable, find_cuda, find_gpu
    from sbl_cli.devices.gpu import index_of

    try:
        return find_gpu(find_cuda(), index_of(device)).device, None
    except Unusable as why:
        if not fallback:
            raise DeviceError(f"{device} is not usable: {why.cause}; {why.fix}") from None
        return "cpu", f"no usable GPU, so using the CPU: {why.cause}; {why.fix}"
