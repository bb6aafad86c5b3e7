//! Unpacks one layer into a directory of its own, in the form that a `userxattr` overlay reads.
//!
//! The kernel resolves each entry's parent as if that directory were the root, and the last
//! component is never followed. So no name and no link reaches outside it.

mod entries;
mod finish;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, XattrFlags};
use rustix::io::Errno;
use tar::{Entry, EntryType};

pub(crate) use self::entries::{copy_content, for_each_entry};
use self::finish::Attributes;
pub use self::finish::Owner;
use crate::error::{AtPath, Result};
use crate::limits;

const WHITEOUT_PREFIX: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
const OPAQUE_ATTRIBUTE: &str = "user.overlay.opaque";
const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub(crate) struct Unpacked {
    /// What is not root's. All of it belongs to the caller until these are applied.
    pub owners: Vec<Owner>,
    /// The size of its files.
    pub bytes: u64,
}

/// Unpacks a plain tar into `root`, an empty directory that nobody else can reach. Directories that
/// a later entry replaces are moved into `trash`, since they may be too deep to delete here.
pub(crate) fn unpack(tar: impl Read, root: &Path, trash: &Path) -> Result<Unpacked> {
    let opened = fs::open(root, DIRECTORY, Mode::empty()).at(root)?;
    let deferred = HashMap::from([(fs::fstat(&opened).at(root)?.st_ino, Attributes::IMPLIED)]);
    let mut layer = Layer { root: opened, trash, deferred, made: 0, bytes: 0 };
    for_each_entry(tar, limits::LAYER_ENTRIES, |entry| layer.add(entry))?;
    Ok(Unpacked { owners: finish::apply(root, &layer.deferred)?, bytes: layer.bytes })
}

/// Whether this directory of a layer hides all that the layers below have in it.
pub(crate) fn is_opaque(directory: &Path) -> bool {
    fs::getxattr(directory, OPAQUE_ATTRIBUTE, &mut [0; 1]).is_ok()
}

struct Layer<'a> {
    root: OwnedFd,
    trash: &'a Path,
    /// What can be set only at the end. It is kept by inode, since a later entry may replace a path.
    deferred: HashMap<u64, Attributes>,
    /// How many files and directories it has made.
    made: u64,
    bytes: u64,
}

impl Layer<'_> {
    fn add(&mut self, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let path = beneath_root(&entry.path()?)?;
        let attributes = Attributes::of(entry.header())?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            // Tools that write the root's entry often get its mode wrong.
            return Ok(());
        };
        let parent = self.make_directories(parent)?;
        match name.as_bytes().strip_prefix(WHITEOUT_PREFIX) {
            Some(_) if name.as_bytes() == OPAQUE_MARKER => return make_opaque(&parent),
            Some(hidden) => return white_out(&parent, hidden),
            None => {}
        }
        // Old archives mark a directory with a slash alone.
        if kind.is_dir() || kind.is_file() && entry.path_bytes().ends_with(b"/") {
            let directory = self.make_directory(&parent, name)?;
            copy_user_attributes(entry, &directory)?;
            return self.defer(&parent, name, attributes);
        }
        self.clear(&parent, name)?;
        let link = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Link => return self.hard_link(&link, &parent, name),
            EntryType::Symlink => fs::symlinkat(&link, &parent, name)?,
            EntryType::Fifo => fs::mknodat(&parent, name, FileType::Fifo, Mode::RUSR, 0)?,
            // A sandbox could not open them.
            EntryType::Char | EntryType::Block => return Ok(()),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                self.write_file(entry, &parent, name)?;
            }
            _ => return Err(io::Error::other("it is no kind of file that a layer can hold")),
        }
        if kind != EntryType::Symlink {
            fs::chmodat(&parent, name, Mode::from_raw_mode(attributes.mode), AtFlags::empty())?;
        }
        fs::utimensat(&parent, name, &attributes.times(), AtFlags::SYMLINK_NOFOLLOW)?;
        self.defer(&parent, name, attributes)
    }

    fn write_file(
        &mut self,
        entry: &mut Entry<'_, impl Read>,
        parent: &OwnedFd,
        name: &OsStr,
    ) -> io::Result<()> {
        self.bytes = self.bytes.saturating_add(entry.size());
        if self.bytes > limits::LAYER_BYTES {
            let limit = limits::LAYER_BYTES >> 30;
            return Err(io::Error::other(format!("the layer is larger than {limit} GiB")));
        }
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(parent, name, new, Mode::RUSR | Mode::WUSR)?);
        copy_user_attributes(entry, &file)?;
        copy_content(entry, file)
    }

    fn hard_link(&self, target: &Path, parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
        let target = beneath_root(target)?;
        let (Some(its_parent), Some(its_name)) = (target.parent(), target.file_name()) else {
            return Err(io::Error::other("it is a hard link to the root"));
        };
        Ok(fs::linkat(self.open(its_parent)?, its_name, parent, name, AtFlags::empty())?)
    }

    fn open(&self, directory: &Path) -> rustix::io::Result<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let path = Path::new(".").join(directory);
        let open = || fs::openat2(&self.root, &path, DIRECTORY, Mode::empty(), confined);
        // A rename anywhere on the machine makes the kernel give up on a `..` in a link.
        let mut attempts = std::iter::repeat_with(open).take(128);
        attempts.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
    }

    /// Opens a directory, making whatever part of its path the layer has not listed.
    fn make_directories(&mut self, path: &Path) -> io::Result<OwnedFd> {
        let mut missing = Vec::new();
        let mut existing = path;
        let mut directory = loop {
            match (self.open(existing), existing.parent().zip(existing.file_name())) {
                (Err(Errno::NOENT | Errno::NOTDIR), Some((parent, name))) => {
                    missing.push(name);
                    existing = parent;
                }
                (opened, _) => break opened?,
            }
        };
        for name in missing.into_iter().rev() {
            let child = self.make_directory(&directory, name)?;
            self.defer(&directory, name, Attributes::IMPLIED)?;
            directory = child;
        }
        Ok(directory)
    }

    fn make_directory(&mut self, parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
        let before = kind_of(parent, name)?;
        if before != Some(FileType::Directory) {
            self.clear(parent, name)?;
            fs::mkdirat(parent, name, Mode::RWXU)?;
        }
        let directory = fs::openat(parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?;
        // It takes the place of a whiteout, and must go on hiding what that hid.
        if before == Some(FileType::CharacterDevice) {
            make_opaque(&directory)?;
        }
        Ok(directory)
    }

    /// Removes what an earlier entry put there.
    fn clear(&mut self, parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
        match fs::unlinkat(parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) => {
                self.made += 1;
                Ok(fs::renameat(parent, name, fs::CWD, self.trash.join(self.made.to_string()))?)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn defer(&mut self, parent: &OwnedFd, name: &OsStr, attributes: Attributes) -> io::Result<()> {
        self.made += 1;
        if self.made > limits::LAYER_ENTRIES {
            let limit = limits::LAYER_ENTRIES;
            return Err(io::Error::other(format!("the layer has more than {limit} files")));
        }
        let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if FileType::from_raw_mode(stat.st_mode).is_dir() || !attributes.is_roots() {
            self.deferred.insert(stat.st_ino, attributes);
        } else {
            // The number may have been a replaced file's.
            self.deferred.remove(&stat.st_ino);
        }
        Ok(())
    }
}

/// The path with no leading slash and no dots.
pub(crate) fn beneath_root(path: &Path) -> io::Result<PathBuf> {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir if !clean.pop() => {
                return Err(io::Error::other("the path leads out of the archive"));
            }
            _ => {}
        }
    }
    Ok(clean)
}

fn kind_of(parent: &OwnedFd, name: &OsStr) -> io::Result<Option<FileType>> {
    match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(FileType::from_raw_mode(stat.st_mode))),
        Err(Errno::NOENT) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Hides a name in the layers below. What this layer has put there stays.
fn white_out(parent: &OwnedFd, name: &[u8]) -> io::Result<()> {
    if matches!(name, b"" | b"." | b"..") {
        return Err(io::Error::other("the whiteout names no file"));
    }
    let name = OsStr::from_bytes(name);
    match kind_of(parent, name)? {
        None => Ok(fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0)?),
        Some(FileType::Directory) => {
            make_opaque(&fs::openat(parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?)
        }
        Some(_) => Ok(()),
    }
}

fn make_opaque(directory: &OwnedFd) -> io::Result<()> {
    Ok(fs::fsetxattr(directory, OPAQUE_ATTRIBUTE, b"y", XattrFlags::empty())?)
}

/// Keeps `user.*`, but for the overlay's own, with which a layer could steer the kernel.
fn copy_user_attributes(entry: &mut Entry<'_, impl Read>, file: impl AsFd) -> io::Result<()> {
    for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
        if let Some(name) = extension.key_bytes().strip_prefix(b"SCHILY.xattr.")
            && name.starts_with(b"user.")
            && !name.starts_with(b"user.overlay.")
        {
            fs::fsetxattr(&file, name, extension.value_bytes(), XattrFlags::empty())?;
        }
    }
    Ok(())
}
