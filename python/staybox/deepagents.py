"""A backend for deepagents.

with staybox.Sandbox("fix-login") as box:
    agent = create_deep_agent(backend=StayboxBackend(box))
"""

from __future__ import annotations

import math

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox

from . import CommandOptions, Error, InvalidInputError, IoError, Output, Sandbox

__all__ = ["StayboxBackend"]

_FILE_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class StayboxBackend(BaseSandbox):
    """Runs an agent's commands and file tools in `sandbox`, which stays the caller's to close.

    `timeout` is for commands that name none, in seconds; 0 is no limit, and `None` the sandbox's
    own. deepagents' file tools need `python3` in the image.
    """

    def __init__(self, sandbox: Sandbox, *, timeout: float | None = 180) -> None:
        self._sandbox, self._timeout = sandbox, timeout

    @property
    def id(self) -> str:
        return self._sandbox.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self._sandbox.run(command, **self._options(timeout)))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # The inherited one waits in a thread, where cancelling would not reach the command.
        return _response(await self._sandbox.as_async().run(command, **self._options(timeout)))

    def _options(self, timeout: float | None) -> CommandOptions:
        limit = self._timeout if timeout is None else timeout
        return {"timeout": math.inf if limit == 0 else limit, "merge_stderr": True}

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path=path, error="invalid_path")
        try:
            self._sandbox.write_file(path, content)
        except (IoError, InvalidInputError) as error:
            return FileUploadResponse(path=path, error=_file_error(error))
        return FileUploadResponse(path=path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path=path, error="invalid_path")
        try:
            return FileDownloadResponse(path=path, content=self._sandbox.read_bytes(path))
        except (IoError, InvalidInputError) as error:
            return FileDownloadResponse(path=path, error=_file_error(error))


def _response(out: Output) -> ExecuteResponse:
    note = "\n[the command timed out, and was killed]" if out.timed_out else ""
    return ExecuteResponse(out.stdout + note, out.exit_code, truncated=out.stdout_dropped > 0)


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _file_error(error: Error) -> str:
    return next(
        (code for kind, code in _FILE_ERRORS.items() if isinstance(error, kind)), str(error)
    )
