"""Prints, as JSON, what the sandbox that it runs in allows. It changes nothing."""

import ctypes
import errno
import json
import mmap
import os
import platform
import resource
import signal
import stat
import struct

libc = ctypes.CDLL(None, use_errno=True)
X86 = platform.machine() == "x86_64"
CLONE, PERSONALITY, SOCKET = (56, 135, 41) if X86 else (220, 92, 198)
# These take no argument that could make them fail: pause, fork, vfork and sync.
NEVER_MADE = {34, 57, 58, 162} if X86 else {81}
NUMBERS = range(480)
# Some families of socket; name_to_handle_at, process_vm_*, pkey_* and io_uring_*.
DISPUTED = [SOCKET, *([303, 310, 311, 329, 330, 331] if X86 else [264, 270, 271, 288, 289, 290])]
DISPUTED += [425, 426, 427]


def name(number):
    return errno.errorcode.get(number, "ok")


def attempt(action):
    try:
        action()
    except OSError as error:
        return name(error.errno)
    return "ok"


def disarm(number):
    """Hands one call to a tracer that does not exist. An engine's own refusal comes first."""
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x7FF00000), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


def call(number, first=-1, *, disarmed):
    """How a call ends, in a child, when each argument is -1: no descriptor, address or flags."""
    result = mmap.mmap(-1, 4)
    result.write(struct.pack("i", -1))
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(30)
            if disarmed:
                disarm(number)
            arguments = map(ctypes.c_long, [number, first, -1, -1, -1, -1, -1])
            failed = libc.syscall(*arguments) == -1
            result[:] = struct.pack("i", ctypes.get_errno() if failed else 0)
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    (code,) = struct.unpack("i", result[:])
    return name(code) if code >= 0 else f"ended with {status & 0x7F}"


def is_filtered(number, first=-1):
    return call(number, first, disarmed=True) == "EPERM"


def filtered():
    """The calls that the filter itself refuses, whatever the kernel would have said."""
    calls = [(number, -1) for number in NUMBERS]
    calls += [(SOCKET, family) for family in range(48)]
    calls += [(number, 1 << bit) for number in (CLONE, PERSONALITY) for bit in range(32)]
    return [it for it in calls if is_filtered(*it)]


def read(path):
    with open(path) as file:
        return file.read()


def status(process):
    fields = dict(line.split(":", 1) for line in read(f"/proc/{process}/status").splitlines())
    keys = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "NoNewPrivs", "Seccomp", "Uid"]
    return {key: fields[key].strip() for key in keys}


def paths(top):
    for folder, folders, files in os.walk(top):
        if folder == "/proc":
            folders[:] = [it for it in folders if not it.isdigit()]
        yield from (os.path.join(folder, it) for it in folders + files)


def devices():
    nodes = ((path, os.lstat(path)) for path in paths("/dev"))
    return [f"{path} {facts.st_rdev:x}" for path, facts in nodes if facts.st_rdev]


def mounts():
    """Each mount's restrictions. Of two at one place, the later is the one in sight."""
    found = {}
    for line in read("/proc/self/mountinfo").splitlines():
        fields = line.split()
        restrictions = {"ro", "nosuid", "nodev", "noexec"} & set(fields[5].split(","))
        found[fields[4]] = sorted(restrictions)
    return found


def is_masked(path):
    if os.path.isdir(path):
        return not os.listdir(path)
    return os.path.samefile(path, "/dev/null")


def is_writable(path):
    return not os.path.islink(path) and os.path.isfile(path) and os.access(path, os.W_OK)


def files_held(process):
    """Sockets and pipes are the guest's own. A file would have come from the host."""
    folder = f"/proc/{process}/fd"
    links = (os.path.realpath(f"{folder}/{it}") for it in os.listdir(folder))
    return sorted({it for it in links if not it.startswith(("/proc/", "/sys/fs/cgroup/"))})


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
report = {
    "status": {process: status(process) for process in ("1", "self")},
    "filtered": filtered(),
    "disputed": DISPUTED,
    "errors": {it: call(it, disarmed=False) for it in NUMBERS if it not in NEVER_MADE},
    "devices": devices(),
    "mknod": attempt(lambda: os.mknod("/tmp/null", stat.S_IFCHR, os.makedev(1, 3))),
    "mounts": mounts(),
    "masked": [it for it in mounts() if it.startswith(("/proc/", "/sys/")) and is_masked(it)],
    "writable": [path for top in ("/proc", "/sys") for path in paths(top) if is_writable(path)],
    "descriptors": {process: files_held(process) for process in ("1", "self")},
    "terminal": {
        "open": attempt(lambda: os.open("/dev/tty", os.O_RDONLY)),
        "of PID 1": read("/proc/1/stat").rsplit(")", 1)[1].split()[4],
    },
    "keys": read("/proc/keys") if os.path.exists("/proc/keys") else "",
    "namespaces": {it: os.readlink(f"/proc/self/ns/{it}") for it in os.listdir("/proc/self/ns")},
}
print(json.dumps(report))
