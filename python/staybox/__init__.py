"""One long-lived container per task, found again by any process in milliseconds.

with staybox.Sandbox("fix-login") as box:
    print(box.run("pytest -q", timeout=60).stdout)
"""

from ._command import AsyncChild, Child, CommandOptions
from ._errors import (
    BusyError,
    ClosedError,
    DriftError,
    EngineError,
    EngineUnreachableError,
    Error,
    ImageError,
    InvalidInputError,
    IoError,
    IsDirectoryError,
    LostError,
    NotDirectoryError,
    NotFoundError,
    PermissionDeniedError,
    PortRefusedError,
    ProtocolError,
    TimedOutError,
    UnsupportedError,
    WaitTimeoutError,
)
from ._jobs import AsyncJob, Job
from ._manager import AsyncManager, Manager
from ._native import VERSION as __version__
from ._records import (
    Check,
    Chunk,
    Copied,
    Entry,
    JobStatus,
    Log,
    Metadata,
    Output,
    Process,
    Reaped,
    ReapReport,
    Removed,
    Status,
)
from ._sandbox import AsyncSandbox
from ._sandbox_blocking import Sandbox
from ._settings import Setting
from ._streams import (
    AsyncConnection,
    AsyncFileWriter,
    AsyncForwarder,
    AsyncReader,
    Connection,
    FileWriter,
    Forwarder,
    Reader,
)

__all__ = [
    "AsyncChild",
    "AsyncConnection",
    "AsyncFileWriter",
    "AsyncForwarder",
    "AsyncJob",
    "AsyncManager",
    "AsyncReader",
    "AsyncSandbox",
    "BusyError",
    "Check",
    "Child",
    "Chunk",
    "ClosedError",
    "CommandOptions",
    "Connection",
    "Copied",
    "DriftError",
    "EngineError",
    "EngineUnreachableError",
    "Entry",
    "Error",
    "FileWriter",
    "Forwarder",
    "ImageError",
    "InvalidInputError",
    "IoError",
    "IsDirectoryError",
    "Job",
    "JobStatus",
    "Log",
    "LostError",
    "Manager",
    "Metadata",
    "NotDirectoryError",
    "NotFoundError",
    "Output",
    "PermissionDeniedError",
    "PortRefusedError",
    "Process",
    "ProtocolError",
    "Reader",
    "ReapReport",
    "Reaped",
    "Removed",
    "Sandbox",
    "Setting",
    "Status",
    "TimedOutError",
    "UnsupportedError",
    "WaitTimeoutError",
    "__version__",
]
