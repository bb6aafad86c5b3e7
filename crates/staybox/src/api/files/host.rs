//! What the host's path in a copy stands for.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use staybox_protocol::tree::{self, Destination, Walker};

/// Whether the path is a name for one of this process's descriptors, as `<(…)` is in a shell.
pub(super) fn is_descriptor(path: &Path) -> bool {
    let is_among = |path: &Path, names: &[&str]| names.iter().any(|it| path == Path::new(it));
    is_among(path, &["/dev/stdin", "/dev/stdout", "/dev/stderr"])
        || path.parent().is_some_and(|parent| is_among(parent, &["/dev/fd", "/proc/self/fd"]))
}

/// Opens the source of a copy.
pub(super) fn walker(path: &Path, follow_link: bool) -> io::Result<Walker> {
    if is_descriptor(path) {
        Walker::of_stream(File::open(path)?)
    } else if follow_link {
        Walker::new(CWD, bytes(&path.canonicalize()?))
    } else {
        Walker::new(CWD, bytes(path))
    }
}

/// What a path on the host leads to. A link to a directory stands for it, as `/tmp` does on
/// macOS. Any other link is replaced, since an earlier copy may have put it there.
pub(super) fn destination(path: &Path) -> io::Result<Destination> {
    match open_to_enter(path) {
        Err(missing @ (Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
            let name = tree::source_name(bytes(path)).ok_or(missing)?;
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            Ok(Destination::Entry {
                parent: open_to_enter(parent.unwrap_or(Path::new(".")))?,
                name: name.to_vec(),
                slash: bytes(path).ends_with(b"/"),
            })
        }
        opened => Ok(Destination::Directory(opened?)),
    }
}

fn open_to_enter(directory: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(directory, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

pub(super) fn bytes(path: &Path) -> &[u8] {
    OsStr::as_bytes(path.as_os_str())
}
