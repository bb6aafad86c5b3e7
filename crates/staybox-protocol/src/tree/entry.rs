//! One entry of a directory: its name, and opening it without following a link.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags, Stat};

/// The longest name of an entry, in bytes: 255 characters, on file systems that count those.
pub const MAX_NAME: usize = 1024;

/// The name that the tree at `source` takes inside a directory. It has none if the path stands
/// for a directory's contents, as `SRC/.` does.
pub fn source_name(source: &[u8]) -> Option<&[u8]> {
    source.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).filter(|name| is_name(name))
}

/// Whether this names one entry of a directory, and nothing beyond it.
pub fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
        && name.len() <= MAX_NAME
        && !name.iter().any(|byte| matches!(byte, b'/' | 0))
}

/// The path without the slashes at its end. The root directory keeps one.
pub fn trim_slashes(mut path: &[u8]) -> &[u8] {
    while let [rest @ .., b'/'] = path
        && !rest.is_empty()
    {
        path = rest;
    }
    path
}

/// A name for a file that is about to take another's place.
pub fn temporary_name() -> Vec<u8> {
    format!(".staybox-{:016x}.tmp", RandomState::new().hash_one(())).into_bytes()
}

/// Opens a directory, and not a link to one.
pub fn open_directory(parent: impl AsFd, name: &[u8]) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

/// Opens what was a regular file when it was last looked at, if it still is one. It does not wait
/// for a FIFO that has taken the file's place.
pub fn open_file(
    parent: impl AsFd,
    name: &[u8],
    access: OFlags,
) -> io::Result<Option<(File, Stat)>> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    let stat = rustix::fs::fstat(&file)?;
    Ok(FileType::from_raw_mode(stat.st_mode).is_file().then(|| (file.into(), stat)))
}

/// The error for a device, a FIFO or a socket where a file is needed.
pub fn not_a_file() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")
}

/// Whether this is in `/proc`, which is no tree to copy and shows its reader's own descriptors.
#[cfg(target_os = "linux")]
pub fn is_procfs(directory: &OwnedFd) -> bool {
    rustix::fs::fstatfs(directory).is_ok_and(|it| it.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

/// Only Linux has one.
#[cfg(not(target_os = "linux"))]
pub fn is_procfs(_: &OwnedFd) -> bool {
    false
}
