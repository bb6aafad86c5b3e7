//! From files to batches.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, Dir, FileType, OFlags};

use super::entry::{is_procfs, not_a_file, open_directory, open_file};
use super::record::{MAX_DEPTH, Record, Tally, TreeError, path_from_root, too_deep};
use crate::flow::CHUNK;
use crate::message::Attributes;

/// Room for the largest record: a link, with its name and its target.
const RECORD_ROOM: usize = 8 << 10;
/// Keeps a batch of tiny files to a few milliseconds of work, for the guest has other clients.
const STEPS_PER_BATCH: usize = 512;

/// Reads a tree, in memory that does not grow with it. It follows no link.
pub struct Walker {
    root: Option<Entry>,
    directories: Vec<(Vec<u8>, Dir)>,
    file: Option<(Vec<u8>, File)>,
    tally: Tally,
}

enum Entry {
    Directory(Dir, Attributes),
    File(File, Attributes),
    Symlink(Vec<u8>, Attributes),
    Special,
}

impl Walker {
    /// Opens the tree at `path`, which is relative to `directory`.
    pub fn new(directory: impl AsFd, path: &[u8]) -> io::Result<Self> {
        match Entry::open(directory.as_fd(), path, FileType::Unknown)? {
            Entry::Special => Err(not_a_file()),
            root => Ok(Self::at(root)),
        }
    }

    /// A tree of one file, which holds all that can be read from `source`. That may be a pipe.
    pub fn of_stream(source: File) -> io::Result<Self> {
        let stat = rustix::fs::fstat(&source)?;
        let mut attributes = Attributes::from(&stat);
        if !FileType::from_raw_mode(stat.st_mode).is_file() {
            attributes.mode = 0o644;
        }
        Ok(Self::at(Entry::File(source, attributes)))
    }

    fn at(root: Entry) -> Self {
        Self { root: Some(root), directories: Vec::new(), file: None, tally: Tally::default() }
    }

    /// How much has been read.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// The next batch, of at most a [`CHUNK`], or `None` after the last.
    pub fn next_batch(&mut self) -> Result<Option<Vec<u8>>, TreeError> {
        let mut batch = Vec::with_capacity(CHUNK);
        if let Some(root) = self.root.take() {
            self.add(b"", root, &mut batch);
        }
        for _ in 0..STEPS_PER_BATCH {
            if batch.len() + RECORD_ROOM > CHUNK {
                break;
            } else if let Some((name, file)) = self.file.take() {
                let length = append_content(&file, &mut batch)
                    .map_err(|cause| TreeError::Entry(self.path(Some(&name)), cause))?;
                self.tally.bytes += length as u64;
                if batch.len() < CHUNK {
                    Record::Close.append_to(&mut batch);
                } else {
                    self.file = Some((name, file));
                }
            } else if !self.next_entry(&mut batch)? {
                break;
            }
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    }

    /// Takes one step through the open directory, if there is one.
    fn next_entry(&mut self, batch: &mut Vec<u8>) -> Result<bool, TreeError> {
        let depth = self.directories.len();
        let Some((_, directory)) = self.directories.last_mut() else { return Ok(false) };
        let listed = match directory.read() {
            Some(Ok(listed)) => listed,
            Some(Err(cause)) => return Err(TreeError::Entry(self.path(None), cause.into())),
            None => {
                self.directories.pop();
                Record::Close.append_to(batch);
                return Ok(true);
            }
        };
        let name = listed.file_name().to_bytes();
        if matches!(name, b"." | b"..") {
            return Ok(true);
        }
        let directory = directory.fd().map_err(io::Error::from);
        match directory.and_then(|directory| Entry::open(directory, name, listed.file_type())) {
            Ok(Entry::Directory(..)) if depth >= MAX_DEPTH => {
                return Err(TreeError::Entry(PathBuf::new(), too_deep()));
            }
            Ok(entry) => self.add(name, entry, batch),
            // It was deleted after it was listed.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(TreeError::Entry(self.path(Some(name)), cause)),
        }
        Ok(true)
    }

    fn add(&mut self, name: &[u8], entry: Entry, batch: &mut Vec<u8>) {
        match entry {
            Entry::Directory(directory, attributes) => {
                Record::Directory(name, attributes).append_to(batch);
                self.directories.push((name.to_vec(), directory));
            }
            Entry::File(file, attributes) => {
                Record::File(name, attributes).append_to(batch);
                self.file = Some((name.to_vec(), file));
                self.tally.files += 1;
            }
            Entry::Symlink(target, attributes) => {
                Record::Symlink(name, &target, attributes).append_to(batch);
                self.tally.files += 1;
            }
            Entry::Special => {
                Record::Skipped(name).append_to(batch);
                let path = self.path(Some(name));
                self.tally.skip(path);
            }
        }
    }

    fn path(&self, name: Option<&[u8]>) -> PathBuf {
        path_from_root(self.directories.iter().map(|(name, _)| &name[..]).chain(name))
    }
}

impl Entry {
    fn open(parent: BorrowedFd, name: &[u8], listed_as: FileType) -> io::Result<Self> {
        let stat = || rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
        let kind = match listed_as {
            FileType::Unknown => FileType::from_raw_mode(stat()?.st_mode),
            known => known,
        };
        Ok(match kind {
            FileType::Directory => {
                let directory = open_directory(parent, name)?;
                if is_procfs(&directory) {
                    return Ok(Self::Special);
                }
                let attributes = (&rustix::fs::fstat(&directory)?).into();
                Self::Directory(Dir::new(directory)?, attributes)
            }
            FileType::RegularFile => match open_file(parent, name, OFlags::RDONLY)? {
                Some((file, stat)) => Self::File(file, (&stat).into()),
                None => Self::Special,
            },
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(parent, name, Vec::new())?;
                Self::Symlink(target.into_bytes(), (&stat()?).into())
            }
            _ => Self::Special,
        })
    }
}

/// Reads until the file ends or the batch is full. Sizes are not believed: in `/proc` they are 0.
fn append_content(file: &File, batch: &mut Vec<u8>) -> io::Result<usize> {
    Record::Content([0; 4]).append_to(batch);
    let start = batch.len();
    while batch.len() < CHUNK && rustix::io::read(file, spare_capacity(batch))? > 0 {}
    let length = batch.len() - start;
    batch[start - 4..start].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(length)
}
