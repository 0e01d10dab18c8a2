"""The errors that reach users. A message names the file, the cause and the fix."""


class SblError(Exception):
    """Work could not be done, for a reason that the message explains."""

    exit_status = 1


class InputError(SblError, ValueError):
    """An input cannot be read or analysed."""


class UsageError(SblError, ValueError):
    """An option is senseless, alone or beside another."""

    exit_status = 2


class DeviceError(SblError):
    """The requested device is not usable."""
