//! Reaches paths in a tree, one name at a time, and so through no symlink.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, openat, statat};

use super::entry::{SEPARATOR, is_within, split};

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Cursor {
    top: OwnedFd,
    /// The directory that was last asked for.
    last: Option<(Vec<u8>, OwnedFd)>,
}

impl Cursor {
    pub fn new(top: &Path) -> io::Result<Self> {
        let named = |cause| io::Error::other(format!("{}: {cause}", top.display()));
        Ok(Self {
            top: rustix::fs::open(top, DIRECTORY, Mode::empty()).map_err(named)?,
            last: None,
        })
    }

    pub fn top(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }

    pub fn directory(&mut self, path: &[u8]) -> io::Result<BorrowedFd<'_>> {
        if self.last.as_ref().is_none_or(|(last, _)| last != path) {
            let nearer = self.last.take().filter(|(last, _)| is_within(path, last));
            let (known, mut reached) = match nearer {
                Some((last, reached)) => (last.len(), reached),
                None => (0, self.top.try_clone()?),
            };
            for name in path[known..].split(|byte| *byte == SEPARATOR).skip(1) {
                reached = openat(&reached, name, DIRECTORY, Mode::empty())?;
            }
            self.last = Some((path.to_vec(), reached));
        }
        Ok(self.last.as_ref().map_or(self.top.as_fd(), |(_, it)| it.as_fd()))
    }

    /// The directory that holds it, and its name there.
    pub fn place<'a>(&mut self, path: &'a [u8]) -> io::Result<(BorrowedFd<'_>, &'a [u8])> {
        let (parent, name) = split(path);
        Ok((self.directory(parent)?, name))
    }

    pub fn stat(&mut self, path: &[u8]) -> io::Result<Stat> {
        let (parent, name) = self.place(path)?;
        Ok(statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Opens a regular file or a directory for reading, and nothing else that has taken its place.
    pub fn open(&mut self, path: &[u8]) -> io::Result<File> {
        let (parent, name) = self.place(path)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = openat(parent, name, flags, Mode::empty())?;
        match FileType::from_raw_mode(fstat(&file)?.st_mode) {
            FileType::RegularFile | FileType::Directory => Ok(file.into()),
            _ => Err(io::Error::other("it changed while it was read")),
        }
    }
}
