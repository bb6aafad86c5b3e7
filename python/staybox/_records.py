"""What calls return: plain values, which can be compared, pickled and passed to `vars`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Literal

State = Literal["running", "paused", "asleep", "orphaned", "removed"]


class Record(SimpleNamespace):
    """Not a dataclass, whose import would take longer than all the rest of the package's."""


class Attempt(Record):
    """A sandbox's attempts to reach one place, which all ended in one way."""

    host: str
    port: int | None
    """`None` if it got no further than the lookup of the name."""
    outcome: Literal["allowed", "blocked", "failed"]
    reason: str | None
    allow: str | None
    """The rule that would allow it, if one would."""
    count: int
    age_seconds: int


class Network(Record):
    """A sandbox's rules, and what its gateway has seen since the sandbox last started."""

    allow: list[str]
    secrets: list[str]
    running: bool
    connections: list[Attempt]
    suggested: list[str]
    """Its rules, and those that would let through what was blocked."""


class Output(Record):
    """How a command ended, and what it wrote."""

    exit_code: int
    """As a shell has it: 124 after a timeout, 126 or 127 if not launched, 128+N after signal N."""
    signal: int | None
    timed_out: bool
    out_of_memory: bool
    stdout: str
    """Invalid UTF-8 is replaced, and a line marks where bytes were dropped."""
    stderr: str
    stdout_bytes: bytes
    stderr_bytes: bytes
    stdout_dropped: int
    """How many bytes `output_limit` cut from the middle."""
    stderr_dropped: int
    cwd: str | None
    """In a session, its working directory after the command."""
    blocked: list[Attempt]
    """What the sandbox's rules blocked while it ran."""

    def __repr__(self) -> str:
        always = ("exit_code", "stdout", "stderr")
        shown = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name in always or (value and not isinstance(value, bytes))
        )
        return f"Output({', '.join(shown)})"


class Chunk(Record):
    """A piece of a running command's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str
    """A character that is split between two chunks comes whole with the second."""


class Status(Record):
    """One sandbox, as it was when it was looked at."""

    name: str
    id: str | None
    owner: str
    profile: str
    task: str
    state: State
    reason: str
    next_open: str
    persistent: bool
    image: str | None
    network: str | None
    user: str | None
    mounts: list[str]
    missing_sources: list[str]
    project: str | None
    drift: list[str]
    cpus: float | None
    memory_bytes: int | None
    pids: int | None
    transport: Literal["link", "bridge"] | None
    age_seconds: int | None
    idle_seconds: int | None
    kept_awake_by: list[str]
    sleeps_in_seconds: int | None
    swept_in_seconds: int | None


class Process(Record):
    """One process in a sandbox."""

    pid: int
    parent: int
    user: str
    age_seconds: int
    cpu_millis: int
    memory_bytes: int
    command: str


class Removed(Record):
    """What there was to remove."""

    container: bool
    workspace: bool


class Reaped(Record):
    """One container that a sweep looked at."""

    name: str
    profile: str
    task: str
    reason: str
    failed: bool


class ReapReport(Record):
    """What a sweep did, or would do."""

    removed: list[Reaped]
    kept: list[Reaped]
    images: list[str]


class Image(Record):
    """An image of the embedded engine's, under one of its names."""

    name: str
    id: str
    size_bytes: int


class Snapshot(Record):
    """A task's files, as they were at one instant."""

    name: str
    age_seconds: int
    size_bytes: int
    """The space that saving it took. It shares the rest with earlier ones."""
    system: bool
    workspace: bool
    """False if `/workspace` was a mount."""


class Change(Record):
    """A path that differs from a snapshot's."""

    kind: Literal["added", "changed", "deleted"]
    path: str


class PastCommand(Record):
    """A command in a task's history."""

    started_at: int
    """Seconds since 1970."""
    command: str
    user: str | None
    millis: int | None
    exit_code: int | None


class DiskUse(Record):
    """The space that a task takes, where that can be told quickly."""

    system_bytes: int | None
    workspace_bytes: int | None
    snapshot_bytes: int


class Check(Record):
    """One of `doctor`'s findings."""

    name: str
    health: Literal["ok", "warning", "error"]
    detail: str
    hint: str | None
    assumed: bool
    """Whether it only follows from what the engine says of itself, and was not tried."""


class Metadata(Record):
    """What is known of a file."""

    kind: Literal["file", "directory", "symlink", "special"]
    size: int
    mode: int
    uid: int
    gid: int
    modified: float
    """Seconds since 1970."""
    link_target: str | None


class Entry(Metadata):
    """One entry of a directory. A symbolic link stands for itself."""

    name: str


class Copied(Record):
    """How much was copied."""

    files: int
    bytes: int
    skipped: int
    """Devices, FIFOs and sockets."""


class JobStatus(Record):
    """A job, as it was when it was looked at."""

    id: int
    command: str
    user: str
    state: Literal["running", "exited", "killed", "interrupted"]
    exit_code: int | None
    signal: int | None
    timed_out: bool
    out_of_memory: bool
    has_processes: bool
    started_at: int
    """Seconds since 1970."""
    finished_at: int | None
    log_start: int
    log_end: int


class Log(Record):
    """A stretch of a job's output."""

    offset: int
    data: bytes
    dropped: int
    """How many bytes before `offset` were asked for, and are no longer kept."""

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def next_offset(self) -> int:
        """Where to go on reading."""
        return self.offset + len(self.data)


class TextWait(Log):
    """The output that a wait for text searched. It is true if the text was found."""

    found: bool

    def __bool__(self) -> bool:
        return self.found
