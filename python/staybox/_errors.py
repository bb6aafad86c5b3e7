"""One exception for each of the library's kinds of error."""

import errno

from ._records import Output


class Error(Exception):
    """A failure of staybox itself. A command that runs and fails is one only with `check`."""

    hint: str | None = None
    """What to do about it, where that is known. The message includes it."""


class CommandFailedError(Error, RuntimeError):
    """A command that was run with `check=True` ended with a status other than 0."""

    output: Output
    """What `run` would have returned."""


class InvalidInputError(Error, ValueError):
    """A setting or an argument is wrong, or over a limit."""


class EngineUnreachableError(Error, ConnectionError):
    """No engine answers."""


class EngineError(Error, RuntimeError):
    """The engine refused or failed."""


class UnsupportedError(Error, NotImplementedError):
    """The engine cannot do this at all."""


class ImageError(Error, RuntimeError):
    """The image cannot be had."""


class TimedOutError(Error, TimeoutError):
    """The engine or the sandbox took too long to answer. A command's own timeout is no error."""


class WaitTimeoutError(Error, TimeoutError):
    """The `timeout` of a read or a wait passed. Nothing is lost, and it can be repeated."""


class DriftError(Error, RuntimeError):
    """The sandbox differs from what was asked, in a way that cannot be let pass."""


class BusyError(Error, RuntimeError):
    """The sandbox is in use."""


class LostError(Error, ConnectionError):
    """The sandbox went away during the call, which was not repeated."""


class ProtocolError(Error, RuntimeError):
    """The sandbox broke the protocol."""


class ClosedError(Error, ValueError):
    """The handle or the stream is not open."""


class IoError(Error, OSError):
    """A system call failed, on the host or in the sandbox."""


class NotFoundError(IoError, FileNotFoundError):
    """No such file, job or sandbox."""

    errno = errno.ENOENT


class PermissionDeniedError(IoError, PermissionError):
    """A file's permissions forbid it."""

    errno = errno.EACCES


class IsDirectoryError(IoError, IsADirectoryError):
    """A file was expected."""

    errno = errno.EISDIR


class NotDirectoryError(IoError, NotADirectoryError):
    """A directory was expected."""

    errno = errno.ENOTDIR


class PortRefusedError(IoError, ConnectionRefusedError):
    """Nothing listens on the port."""

    errno = errno.ECONNREFUSED


# The others are named after their kinds. These would hide the built-in ones.
_RENAMED = {
    "IsADirectory": IsDirectoryError,
    "NotADirectory": NotDirectoryError,
    "ConnectionRefused": PortRefusedError,
}


def make(kind: str, message: str, hint: str | None) -> Error:
    """Called by the native module."""
    error: Error = _RENAMED.get(kind, globals().get(f"{kind}Error", Error))(message)
    error.hint = hint
    return error
