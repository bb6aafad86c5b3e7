//! What is known of one path. This is a stored format.
//!
//! A path leads from the top of its tree, whose own is empty. Its names are separated by NUL, so
//! that in the order of bytes each directory comes just before all that it holds.

use std::io;

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

pub const SEPARATOR: u8 = 0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub path: Vec<u8>,
    pub facts: Facts,
    pub modified: Time,
    /// The earliest path of the same file, if that is another.
    pub same_as: Option<Vec<u8>>,
    /// Where a vault has its content. An empty file has none.
    pub blob: Option<Blob>,
    /// Only in an index.
    pub stamp: Option<Stamp>,
}

/// All that makes a difference, but for content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// With its kind.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Of a regular file.
    pub size: u64,
    /// Of a symlink.
    pub target: Vec<u8>,
    /// The extended attributes, by name.
    pub attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Seconds and nanoseconds.
pub type Time = (i64, u32);

/// The id of the save that added it, and its number in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob(pub u64, pub u32);

/// While it stays the same, so does the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub changed: Time,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        Self { inode: stat.st_ino, changed: (stat.st_ctime, stat.st_ctime_nsec as u32) }
    }
}

impl Entry {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.facts.mode)
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn has_content(&self) -> bool {
        self.facts.size > 0
    }
}

/// Its parent's path, and its name. The top is its own parent.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|byte| *byte == SEPARATOR) {
        Some(at) => (&path[..at], &path[at + 1..]),
        None => (&[], b"."),
    }
}

/// Whether `path` lies beneath `directory`.
pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.first() == Some(&SEPARATOR))
}

pub fn with_slashes(path: &[u8]) -> Vec<u8> {
    path.iter().map(|&byte| if byte == SEPARATOR { b'/' } else { byte }).collect()
}

/// Names the path in an error.
pub fn at(path: &[u8], cause: io::Error) -> io::Error {
    let shown = with_slashes(&path[..path.len().min(1000)]);
    io::Error::new(cause.kind(), format!(".{}: {cause}", String::from_utf8_lossy(&shown)))
}
