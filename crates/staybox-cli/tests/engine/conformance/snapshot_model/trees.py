"""Runs in a sandbox. With a seed it makes random changes. It then prints all that is in the trees.

usage: trees.py exact|archived|gvisor|absent [SEED]

That is how the engine saves a system. One that archives it keeps whole seconds, and neither holes
nor attributes. gVisor also keeps FIFOs in its memory, and shows stale sizes for hard links.
"""

import contextlib
import hashlib
import mmap
import os
import random
import shutil
import stat
import sys

WORKSPACE, OF_THE_IMAGE = b"/workspace", b"/usr/share/git-core"
NAMES = [
    b"a",
    b"b",
    b"c",
    b"a.b",
    b"a b",
    b"-",
    b"new\nline",
    b"\xff\xfe",
    "é".encode(),
    b"x" * 200,
]


def paths(top):
    yield top
    if stat.S_ISDIR(os.lstat(top).st_mode):
        for name in sorted(os.listdir(top)):
            yield from paths(top + b"/" + name)


def change(top, rng):
    everything = list(paths(top))
    folders = [it for it in everything if stat.S_ISDIR(os.lstat(it).st_mode)]
    files = [it for it in everything if stat.S_ISREG(os.lstat(it).st_mode)]
    new, old = rng.choice(folders) + b"/" + rng.choice(NAMES), rng.choice(everything[1:] or [b""])
    file, folder = rng.choice(files or [b""]), rng.choice(folders[1:] or [b""])

    def write(path, offset, data):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK)
        os.pwrite(descriptor, data, offset)
        os.close(descriptor)

    def through_a_mapping():
        with open(file, "r+b") as opened, mmap.mmap(opened.fileno(), 0) as mapped:
            mapped[0] ^= 1

    def keeping_size_and_time():
        before = os.stat(file)
        write(file, 0, rng.randbytes(min(1, before.st_size)))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def in_a_folders_place(make):
        shutil.rmtree(folder)
        make(folder)

    rng.choice(
        [
            *[lambda: write(new, 0, rng.randbytes(rng.choice([0, 1, 5000, 200_000])))] * 4,
            *[lambda: os.mkdir(new)] * 3,
            lambda: write(new, 3 << 20, b"after a hole"),
            lambda: write(file, 1, b"edited"),
            lambda: os.truncate(file, rng.choice([0, 3, 2 << 20])),
            through_a_mapping,
            *[keeping_size_and_time] * (top == WORKSPACE),
            lambda: os.rename(old, new),
            lambda: os.rename(folder, new),
            lambda: os.unlink(old),
            lambda: shutil.rmtree(folder),
            lambda: in_a_folders_place(os.mkdir),
            lambda: in_a_folders_place(lambda path: os.symlink(b"/etc", path)),
            *[lambda: os.link(file, new), lambda: os.mkfifo(new)] * (sys.argv[1] != "gvisor"),
            lambda: os.symlink(rng.choice([b"..", b"/nowhere", old]), new),
            lambda: os.chmod(rng.choice(files + folders), rng.choice([0, 0o644, 0o4755, 0o3770])),
            lambda: os.lchown(old, rng.choice([0, 1000]), rng.choice([0, 42])),
            lambda: os.setxattr(rng.choice(files + folders), "user.note", rng.randbytes(9)),
            lambda: os.utime(old, (1, rng.randrange(10**9)), follow_symlinks=False),
        ]
    )()


def show(top, is_exact):
    first_names = {}
    for path in paths(top):
        it = os.lstat(path)
        facts = [path, oct(it.st_mode), it.st_uid, it.st_gid]
        if stat.S_ISLNK(it.st_mode):
            facts.append(os.readlink(path))
        if stat.S_ISREG(it.st_mode):
            with open(path, "rb") as opened:
                facts += [hashlib.md5(opened.read()).hexdigest(), it.st_size]
        if is_exact:
            names = sorted(os.listxattr(path, follow_symlinks=False))
            facts += [(name, os.getxattr(path, name)) for name in names if name.startswith("user.")]
            facts += [it.st_mtime_ns, it.st_size > 1 << 20 and it.st_blocks < 1024]
        # An overlay parts the names of a file that it copies up.
        if top == WORKSPACE:
            facts.append(first_names.setdefault(it.st_ino, path))
        print(*facts)


if sys.argv[2:]:
    rng = random.Random(sys.argv[2])
    for top in [WORKSPACE, OF_THE_IMAGE] * 30:
        # Many are impossible, as a rename onto a folder that holds something is.
        with contextlib.suppress(OSError, ValueError):
            change(top, rng)
show(WORKSPACE, is_exact=True)
if sys.argv[1] != "absent":
    show(OF_THE_IMAGE, is_exact=sys.argv[1] == "exact")
