"""What `os` does with paths, in a sandbox."""

from __future__ import annotations

import errno
import os
import posixpath

from ._errors import NotDirectoryError, NotFoundError
from ._sandbox import AsyncSandbox

# Linux's own limit.
_MAX_LINKS = 40


async def real_path(sandbox: AsyncSandbox, path: str) -> str:
    """Resolves the links in an absolute path, and keeps the names that do not exist."""
    real, ahead, links = "/", path.split("/")[::-1], 0
    while ahead:
        step = posixpath.normpath(posixpath.join(real, ahead.pop()))
        try:
            target = (await sandbox.stat(step, follow_symlinks=False)).link_target
        except (NotFoundError, NotDirectoryError):
            target = None
        if target is None:
            real = step
            continue
        if (links := links + 1) > _MAX_LINKS:
            raise _error(errno.ELOOP, path)
        real = "/" if target.startswith("/") else real
        ahead += target.split("/")[::-1]
    return real


async def make_directory(sandbox: AsyncSandbox, path: str) -> None:
    """Makes it and its parents, and fails as `os.makedirs(path, exist_ok=True)` would."""
    out = await sandbox.run(["mkdir", "-p", "--", path], env={"LC_ALL": "C"})
    if out.exit_code == 0:
        return
    known = (errno.EEXIST, errno.ENOTDIR, errno.EACCES, errno.EROFS, errno.ENOSPC)
    for number in known:
        if out.stderr.rstrip().endswith(os.strerror(number)):
            raise _error(number, path)
    raise OSError(f"cannot make {path!r}: {out.stderr[-500:]!r}")


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
