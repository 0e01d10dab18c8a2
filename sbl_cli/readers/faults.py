"""Whatever goes wrong while reading, as one message that names the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import walk_tb

from sbl_cli.errors import InputError, SblError
from sbl_cli.limits import memory_shortage

_UNPACKERS = ("zipfile", "tarfile", "gzip", "bz2", "lzma", "compression")
_LIBRARIES = ("h5py", "netCDF4", "scipy.io", "soundfile", "pyarrow", *_UNPACKERS)


class Unreadable(Exception):
    """A cause and its fix, worded to follow the file's name: "holds no numbers; ..."."""

    @classmethod
    def cut_short(cls, promised: int | None = None, present: int | None = None) -> Unreadable:
        sizes = f": it should have {promised:,} bytes of data and has {present:,}" if promised else ""
        return cls(f"is cut short{sizes}; copy or export it again")

    @classmethod
    def damaged(cls, error: Exception) -> Unreadable:
        return cls(f"is damaged or cut short ({_detail(error)}); copy or export it again")


@contextmanager
def parsing() -> Iterator[None]:
    """Around a call that fails only if the file's bytes are wrong, and that is not one of `_LIBRARIES`."""
    try:
        yield
    except (SblError, Unreadable, MemoryError):
        raise
    except Exception as error:
        raise Unreadable.damaged(error) from error


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn failures into InputError. On damaged bytes the format libraries raise nearly every exception type."""
    try:
        yield
    except SblError:
        raise
    except Unreadable as error:
        raise InputError(f"{source} {error}") from None
    except FileNotFoundError:
        raise InputError(f"{source} does not exist; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder; name the files in it") from None
    except MemoryError:
        raise InputError(f"{source} does not fit in memory; take a part with --samples or --frame") from None
    except BlockingIOError:
        raise InputError(f"{source} is locked by a program that is writing it; close it there") from None
    except Exception as error:
        if isinstance(error, OSError) and (error.errno or 0) > 0:
            raise InputError(f"{source} cannot be read: {error.strerror}") from error
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]  # those of Cython may have no module
        if any(f.f_globals.get("__name__", f.f_code.co_name).startswith(_LIBRARIES) for f in frames):
            raise InputError(f"{source} {Unreadable.damaged(error)}") from error
        fault = f"{type(error).__name__}: {_detail(error)}"
        raise SblError(f"{source} could not be read because of a bug in sbl ({fault}); please report it") from error


def _detail(error: Exception) -> str:
    return " ".join(str(error).split())[:160] or type(error).__name__


def require_memory(needed: int, what: str, fix: str) -> None:
    """Refuse something that has to be read whole and would not fit."""
    if shortage := memory_shortage(needed):
        raise Unreadable(f"has {what}, which {shortage}; {fix}")


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
