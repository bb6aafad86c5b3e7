//! Trees of files on the wire. Host and guest share the [`Walker`] and the [`Unpacker`].
//!
//! A tree travels as batches, one to a data frame, each a run of whole records. The format has
//! no paths: a record names one entry of the directory that is open, and the receiver names the
//! root. The unpacker reaches every entry through its directory's descriptor and follows no
//! link, so no tree can write outside its destination.

#[cfg(test)]
mod tests;
mod unpack;
mod walk;

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{FileType, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};
pub use unpack::{Destination, Trust, Unpacker};
pub use walk::{Walker, is_procfs};

use crate::Attributes;

/// How deep directories may nest. Each level holds a descriptor, and macOS allows 256.
pub const MAX_DEPTH: usize = 200;
/// The longest name of an entry, in bytes: 255 characters, on file systems that count those.
const MAX_NAME: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Record<'a> {
    /// Opens a directory; its entries follow.
    Directory(&'a [u8], Attributes),
    /// Opens a file; its content follows.
    File(&'a [u8], Attributes),
    /// This many bytes of the open file follow the record. The count is little-endian and of a
    /// fixed width, so that it can be filled in after the bytes have been read into place.
    Content([u8; 4]),
    /// Closes the open file, or else the open directory.
    Close,
    /// A name and a target.
    Symlink(&'a [u8], &'a [u8], Attributes),
    /// Something that cannot be copied.
    Skipped(&'a [u8]),
}

impl Record<'_> {
    fn append_to(&self, batch: &mut Vec<u8>) {
        postcard::to_io(self, batch).expect("a vector takes every record");
    }
}

/// How much of a tree has been walked or unpacked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Files and links.
    pub files: u64,
    /// The bytes in those files.
    pub bytes: u64,
    /// Devices, FIFOs, sockets and `/proc`, which are left out.
    pub skipped: u64,
    /// The first of those, from the tree's root.
    pub first_skipped: Option<PathBuf>,
}

impl Tally {
    fn skip(&mut self, path: PathBuf) {
        self.skipped += 1;
        self.first_skipped.get_or_insert(path);
    }
}

/// Why a tree could not be walked or unpacked.
#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    /// The sender broke the format.
    #[error("protocol violation: {0}")]
    Malformed(&'static str),
    /// An entry could not be read or written. Its path is from the source or the destination,
    /// and so is empty for those themselves.
    #[error("{1}")]
    Entry(PathBuf, io::Error),
}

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

/// Creates a file under a name that nothing has, not even a link.
pub fn create_file(parent: impl AsFd, name: &[u8], mode: Mode) -> rustix::io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, mode).map(File::from)
}

/// The error for a directory below [`MAX_DEPTH`].
pub fn too_deep() -> io::Error {
    let message = format!("directories are nested more than {MAX_DEPTH} deep");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// The error for a device, a FIFO or a socket where a file is needed.
pub fn not_a_file() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")
}

/// The path of an entry from the tree's root, given the names on the way, the root's own first.
fn path_from_root<'a>(names: impl Iterator<Item = &'a [u8]>) -> PathBuf {
    names.skip(1).map(OsStr::from_bytes).collect()
}
