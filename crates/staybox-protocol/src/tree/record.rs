//! The records that a tree travels as, and what can be said of one afterwards.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::message::Attributes;

/// How deep directories may nest. Each level holds a descriptor, and macOS allows 256.
pub const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record<'a> {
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
    pub fn append_to(&self, batch: &mut Vec<u8>) {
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
    pub(super) fn skip(&mut self, path: PathBuf) {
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

/// The error for a directory below [`MAX_DEPTH`].
pub fn too_deep() -> io::Error {
    let message = format!("directories are nested more than {MAX_DEPTH} deep");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// The path of an entry from the tree's root, given the names on the way, the root's own first.
pub fn path_from_root<'a>(names: impl Iterator<Item = &'a [u8]>) -> PathBuf {
    names.skip(1).map(OsStr::from_bytes).collect()
}
