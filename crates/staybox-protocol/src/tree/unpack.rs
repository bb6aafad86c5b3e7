//! From batches to files.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{self, AtFlags, FileType, Mode, Timespec, Timestamps};
use rustix::io::Errno;

use super::draft::{Draft, check_replaceable};
use super::entry::{is_name, not_a_file, open_directory, temporary_name};
use super::record::{MAX_DEPTH, Record, Tally, TreeError, path_from_root, too_deep};
use crate::message::Attributes;

/// What the path that a tree is copied to leads to.
pub enum Destination {
    /// A directory, which the tree goes into.
    Directory(OwnedFd),
    /// A file, or nothing yet. The tree takes this name.
    Entry {
        /// The directory that holds it.
        parent: OwnedFd,
        /// Its name there.
        name: Vec<u8>,
        /// Whether the path ended in a slash, which only a directory may take.
        slash: bool,
    },
}

/// Who sends the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The host: modes are kept whole.
    Host,
    /// A sandbox: setuid and setgid bits are dropped.
    Sandbox,
}

/// Writes a tree, where `docker cp` would. If it is dropped early, finished files stay, the
/// unfinished one goes, and whatever has its name is as it was.
pub struct Unpacker {
    /// The directory that the root goes into.
    base: OwnedFd,
    /// The root's name there, or `None` if the root's entries go straight in.
    root_name: Option<Vec<u8>>,
    root_must_be_directory: bool,
    root_is_destination: bool,
    trust: Trust,
    begun: bool,
    directories: Vec<OpenDirectory>,
    file: Option<OpenFile>,
    tally: Tally,
}

struct OpenDirectory {
    name: Vec<u8>,
    handle: OwnedFd,
    /// Applied last, or a read-only directory could not be filled. The destination keeps its own.
    attributes: Option<Attributes>,
}

struct OpenFile {
    name: Vec<u8>,
    draft: Draft,
    attributes: Attributes,
}

impl Unpacker {
    /// An unpacker for the tree whose [`source_name`](super::source_name) this is.
    pub fn new(destination: Destination, source_name: Option<&[u8]>, trust: Trust) -> Self {
        let root_is_destination = matches!(destination, Destination::Entry { .. });
        let (base, root_name, slash) = match destination {
            Destination::Directory(base) => (base, source_name.map(<[u8]>::to_vec), false),
            Destination::Entry { parent, name, slash } => (parent, Some(name), slash),
        };
        Self {
            base,
            root_name,
            root_must_be_directory: slash || source_name.is_none(),
            root_is_destination,
            trust,
            begun: false,
            directories: Vec::new(),
            file: None,
            tally: Tally::default(),
        }
    }

    /// How much has been written.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Writes one batch.
    pub fn feed(&mut self, mut batch: &[u8]) -> Result<(), TreeError> {
        loop {
            let record;
            (record, batch) = postcard::take_from_bytes(batch)
                .map_err(|_| TreeError::Malformed("a tree cannot be decoded"))?;
            match (record, &mut self.file) {
                (Record::Content(length), Some(file)) => {
                    let content;
                    (content, batch) = batch
                        .split_at_checked(u32::from_le_bytes(length) as usize)
                        .ok_or(TreeError::Malformed("a file's content is cut short"))?;
                    file.draft.file.write_all(content).map_err(|cause| self.failed(None, cause))?;
                    self.tally.bytes += content.len() as u64;
                }
                (Record::Close, Some(_)) => {
                    self.close_file().map_err(|cause| self.failed(None, cause))?;
                }
                (Record::Close, None) if !self.directories.is_empty() => {
                    self.close_directory().map_err(|cause| self.failed(None, cause))?;
                }
                (entry, None) => self.add(entry)?,
                (_, Some(_)) => return Err(TreeError::Malformed("an entry is inside a file")),
            }
            if batch.is_empty() {
                return Ok(());
            }
        }
    }

    /// Checks that the whole tree has come.
    pub fn finish(&self) -> Result<(), TreeError> {
        let whole = self.begun && self.directories.is_empty() && self.file.is_none();
        if whole { Ok(()) } else { Err(TreeError::Malformed("a tree is cut short")) }
    }

    fn add(&mut self, entry: Record) -> Result<(), TreeError> {
        let (Record::Directory(name, _)
        | Record::File(name, _)
        | Record::Symlink(name, ..)
        | Record::Skipped(name)) = entry
        else {
            return Err(TreeError::Malformed("a tree's records are out of order"));
        };
        if !std::mem::replace(&mut self.begun, true) {
            return self
                .add_root(entry)
                .map_err(|cause| self.failed(self.root_name.as_deref(), cause));
        } else if self.directories.is_empty() {
            return Err(TreeError::Malformed("a tree has a second root"));
        } else if !is_name(name) {
            return Err(TreeError::Malformed("a name in a tree leads out of its directory"));
        } else if matches!(entry, Record::Directory(..)) && self.directories.len() >= MAX_DEPTH {
            return Err(TreeError::Entry(PathBuf::new(), too_deep()));
        }
        self.create(name, entry).map_err(|cause| self.failed(Some(name), cause))
    }

    fn add_root(&mut self, root: Record) -> io::Result<()> {
        match (self.root_name.clone(), &root) {
            (None, Record::Directory(..)) => {
                let handle = self.base.try_clone()?;
                self.directories.push(OpenDirectory { name: Vec::new(), handle, attributes: None });
                Ok(())
            }
            (Some(name), Record::Directory(..)) => self.create(&name, root),
            (_, Record::Skipped(_)) => Err(not_a_file()),
            // The same copy, run again, would take that directory for its destination.
            (_, Record::Symlink(_, target, _))
                if self.trust == Trust::Sandbox
                    && self.root_is_destination
                    && is_directory(&self.base, target, AtFlags::empty()) =>
            {
                let why = "the source is a link that would lead to a directory of the host";
                Err(io::Error::new(io::ErrorKind::InvalidInput, why))
            }
            // Whoever names a link to a device or a pipe means that, and not the link.
            (Some(name), Record::File(..))
                if self.root_is_destination && leads_to_special(&self.base, &name) =>
            {
                Err(not_a_file())
            }
            (Some(name), _) if !self.root_must_be_directory => self.create(&name, root),
            _ => Err(io::Error::new(io::ErrorKind::NotADirectory, "no such directory")),
        }
    }

    fn create(&mut self, name: &[u8], entry: Record) -> io::Result<()> {
        let parent = self.parent();
        match entry {
            Record::Directory(_, attributes) => {
                let handle = make_directory(parent, name)?;
                let attributes = Some(attributes);
                self.directories.push(OpenDirectory { name: name.to_vec(), handle, attributes });
            }
            Record::File(_, attributes) => {
                check_replaceable(parent, name)?;
                let draft = Draft::new(parent.try_clone()?, Mode::RUSR | Mode::WUSR)?;
                self.file = Some(OpenFile { name: name.to_vec(), draft, attributes });
            }
            Record::Symlink(_, target, attributes) => {
                make_link(parent, name, target)?;
                let times = times(attributes);
                if_supported(fs::utimensat(parent, name, &times, AtFlags::SYMLINK_NOFOLLOW))?;
                self.tally.files += 1;
            }
            _ => self.tally.skip(self.path(Some(name))),
        }
        Ok(())
    }

    fn close_file(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            apply(&file.draft.file, file.attributes, self.trust)?;
            file.draft.publish(&file.name)?;
            self.file = None;
            self.tally.files += 1;
        }
        Ok(())
    }

    fn close_directory(&mut self) -> io::Result<()> {
        match self.directories.pop() {
            Some(OpenDirectory { handle, attributes: Some(attributes), .. }) => {
                apply(handle, attributes, self.trust)
            }
            _ => Ok(()),
        }
    }

    fn parent(&self) -> &OwnedFd {
        self.directories.last().map_or(&self.base, |directory| &directory.handle)
    }

    fn path(&self, name: Option<&[u8]>) -> PathBuf {
        let directories = self.directories.iter().map(|directory| &directory.name[..]);
        let file = self.file.as_ref().map(|file| &file.name[..]);
        path_from_root(directories.chain(file).chain(name))
    }

    fn failed(&self, name: Option<&[u8]>, cause: io::Error) -> TreeError {
        let root = self.root_name.as_deref().filter(|_| !self.root_is_destination);
        let mut path = PathBuf::from(OsStr::from_bytes(root.unwrap_or_default()));
        path.extend(&self.path(name));
        TreeError::Entry(path, cause)
    }
}

impl Drop for Unpacker {
    fn drop(&mut self) {
        // Before its directory can become read-only.
        self.file = None;
        while !self.directories.is_empty() {
            let _ = self.close_directory();
        }
    }
}

/// Makes a directory, or takes the one that is there, so that its owner can fill it.
fn make_directory(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    match fs::mkdirat(parent, name, Mode::RWXU) {
        Ok(()) => Ok(open_directory(parent, name)?),
        Err(Errno::EXIST) if is_directory(parent, name, AtFlags::SYMLINK_NOFOLLOW) => {
            let directory = open_directory(parent, name)?;
            let mode = Mode::from_raw_mode(fs::fstat(&directory)?.st_mode);
            if !mode.contains(Mode::RWXU) {
                if_supported(fs::fchmod(&directory, mode | Mode::RWXU))?;
            }
            Ok(directory)
        }
        Err(Errno::EXIST) => {
            let why = "a directory cannot replace a file or a link";
            Err(io::Error::new(io::ErrorKind::NotADirectory, why))
        }
        Err(cause) => Err(cause.into()),
    }
}

/// Makes a link, in place of any file or link of that name.
fn make_link(parent: &OwnedFd, name: &[u8], target: &[u8]) -> io::Result<()> {
    match fs::symlinkat(target, parent, name) {
        Err(Errno::EXIST) => check_replaceable(parent, name)?,
        made => return Ok(made?),
    }
    let temporary = temporary_name();
    fs::symlinkat(target, parent, &temporary)?;
    Ok(fs::renameat(parent, &temporary, parent, name).inspect_err(|_| {
        let _ = fs::unlinkat(parent, &temporary, AtFlags::empty());
    })?)
}

fn leads_to_special(parent: &OwnedFd, name: &[u8]) -> bool {
    let kind =
        fs::statat(parent, name, AtFlags::empty()).map(|it| FileType::from_raw_mode(it.st_mode));
    kind.is_ok_and(|it| !it.is_file() && !it.is_dir())
}

fn is_directory(parent: &OwnedFd, path: &[u8], flags: AtFlags) -> bool {
    fs::statat(parent, path, flags).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir())
}

fn apply(handle: impl AsFd, attributes: Attributes, trust: Trust) -> io::Result<()> {
    let kept = if trust == Trust::Host { 0o7777 } else { 0o1777 };
    if_supported(fs::fchmod(&handle, Mode::from_raw_mode((attributes.mode & kept) as _)))?;
    if_supported(fs::futimens(&handle, &times(attributes)))
}

fn times(attributes: Attributes) -> Timestamps {
    let nanos = attributes.nanos.min(999_999_999);
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
        last_modification: Timespec { tv_sec: attributes.seconds, tv_nsec: nanos as _ },
    }
}

/// Another user's directory, or a file system without modes or times, does not fail a copy.
fn if_supported(result: rustix::io::Result<()>) -> io::Result<()> {
    match result {
        Err(Errno::PERM | Errno::NOTSUP) => Ok(()),
        result => Ok(result?),
    }
}
