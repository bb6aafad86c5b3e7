//! Walks a tree, or the layers of an overlay as one, in the order of its paths.
//! It holds the listings of the directories on the way to one path, and no more.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::buffer::spare_capacity;
use rustix::fs::{
    AtFlags, Dir, FileType, Stat, fgetxattr, flistxattr, flistxattr_query, readlinkat, statat,
};
use rustix::io::Errno;

use super::cursor::Cursor;
use super::entry::{Entry, Facts, SEPARATOR, at};
use super::report::Report;

const MAX_DEPTH: usize = 2048;
/// Each entry holds its whole path, so long ones would let a small tree take all memory.
const MAX_PATH_BYTES: usize = 16 << 10;
/// The kernel's limit on a value, and on a list of names.
const ATTRIBUTE_BYTES: usize = 64 << 10;
pub const OPAQUE: &[u8] = b"user.overlay.opaque";

pub struct Found {
    pub path: Vec<u8>,
    pub stat: Stat,
    /// The topmost that has it.
    pub layer: usize,
    /// The lower ones in which it is a directory too, down to the first in which it is not.
    beneath: Vec<usize>,
    is_cut_off: bool,
}

impl Found {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// Its inode, if it has other names too. An overlay makes all of its whiteouts one file.
    pub fn shared_inode(&self) -> Option<u64> {
        let is_linkable = !matches!(self.kind(), FileType::Directory | FileType::CharacterDevice);
        (is_linkable && self.stat.st_nlink > 1).then_some(self.stat.st_ino)
    }

    pub fn is_whiteout(&self) -> bool {
        self.kind() == FileType::CharacterDevice && self.stat.st_rdev == 0
    }
}

pub struct Walk {
    layers: Vec<Cursor>,
    is_overlay: bool,
    /// The last comes next. Its path lacks its parent's, which is that many bytes of `latest`.
    waiting: Vec<(usize, Found)>,
    latest: Vec<u8>,
    /// The directory that was given last, and its layers. It is listed only when the next is asked for.
    entered: Option<(Vec<u8>, Vec<usize>)>,
}

impl Walk {
    pub fn of_tree(tree: &Path) -> io::Result<Self> {
        Ok(Self { is_overlay: false, ..Self::of_overlay(&[tree.to_owned()])? })
    }

    /// `layers` are from the top down.
    pub fn of_overlay(layers: &[PathBuf]) -> io::Result<Self> {
        let mut layers = layers.iter().map(|it| Cursor::new(it)).collect::<io::Result<Vec<_>>>()?;
        let stat = layers.first_mut().ok_or(io::ErrorKind::InvalidInput)?.stat(&[])?;
        let beneath = (1..layers.len()).collect();
        let top = Found { path: Vec::new(), stat, layer: 0, beneath, is_cut_off: false };
        Ok(Self {
            layers,
            is_overlay: true,
            waiting: vec![(0, top)],
            latest: Vec::new(),
            entered: None,
        })
    }

    /// Only this path, and what it holds.
    pub fn of_part(tree: &Path, path: &[u8]) -> io::Result<Self> {
        let mut walk = Self::of_tree(tree)?;
        let (_, top) = &mut walk.waiting[0];
        (top.stat, top.path) = (walk.layers[0].stat(path)?, path.to_vec());
        Ok(walk)
    }

    pub fn next(&mut self) -> io::Result<Option<Found>> {
        if let Some((path, layers)) = self.entered.take() {
            self.list(&path, &layers).map_err(|cause| at(&path, cause))?;
        }
        let next = self.waiting.pop().map(|(parent, found)| {
            self.latest.splice(parent.., found.path.iter().copied());
            Found { path: self.latest.clone(), ..found }
        });
        if let Some(found) = next.as_ref().filter(|it| it.kind() == FileType::Directory) {
            let layers = [found.layer].into_iter().chain(found.beneath.iter().copied());
            self.entered = Some((found.path.clone(), layers.collect()));
        }
        Ok(next)
    }

    fn list(&mut self, path: &[u8], layers: &[usize]) -> io::Result<()> {
        if path.iter().filter(|byte| **byte == SEPARATOR).count() > MAX_DEPTH {
            return Err(io::Error::other(format!("it is over {MAX_DEPTH} directories deep")));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(io::Error::other(format!("its path is over {MAX_PATH_BYTES} bytes long")));
        }
        let mut all: BTreeMap<Vec<u8>, Found> = BTreeMap::new();
        for &layer in layers {
            let directory = match self.layers[layer].directory(path) {
                Err(cause) if is_gone(&cause) => continue,
                other => other?,
            };
            for listed in Dir::read_from(directory)? {
                let listed = listed?;
                let name = listed.file_name().to_bytes();
                if name == b"." || name == b".." {
                    continue;
                }
                let stat = match statat(directory, listed.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                    Err(Errno::NOENT) => continue,
                    other => other?,
                };
                if let Some(above) = all.get_mut(name) {
                    above.is_cut_off |=
                        FileType::from_raw_mode(stat.st_mode) != FileType::Directory;
                    above.beneath.extend((!above.is_cut_off).then_some(layer));
                    continue;
                }
                let path = [&[SEPARATOR], name].concat();
                let found = Found { path, stat, layer, beneath: Vec::new(), is_cut_off: false };
                all.insert(name.to_vec(), found);
            }
            let mut value = [0; 1];
            let is_opaque = self.is_overlay && fgetxattr(directory, OPAQUE, &mut value).is_ok();
            if is_opaque && value == *b"y" && !path.is_empty() {
                break;
            }
        }
        // No sandbox can make a device, so none could be put back.
        let is_kept = |found: &Found| match found.kind() {
            FileType::CharacterDevice | FileType::BlockDevice => {
                found.is_whiteout() && !self.is_overlay
            }
            _ => true,
        };
        self.waiting.extend(all.into_values().rev().filter(is_kept).map(|it| (path.len(), it)));
        Ok(())
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Reads all that there is to know of it, but for its content and its other names.
pub fn describe(tree: &mut Cursor, found: &Found) -> io::Result<Entry> {
    let Found { path, stat, .. } = found;
    let mut facts =
        Facts { mode: stat.st_mode, uid: stat.st_uid, gid: stat.st_gid, ..Facts::default() };
    let mut read = || {
        match found.kind() {
            FileType::Symlink => {
                let (parent, name) = tree.place(path)?;
                facts.target = readlinkat(parent, name, Vec::new())?.into_bytes();
            }
            FileType::RegularFile => {
                facts.size = stat.st_size as u64;
                facts.attributes = attributes(&tree.open(path)?)?;
            }
            FileType::Directory => facts.attributes = attributes(&tree.open(path)?)?,
            _ => {}
        }
        Ok(())
    };
    read().map_err(|cause| at(path, cause))?;
    let modified = (stat.st_mtime, stat.st_mtime_nsec as u32);
    Ok(Entry { path: path.clone(), facts, modified, ..Entry::default() })
}

/// Those that a sandbox can set: its users' own, and access lists.
pub fn attributes(file: &File) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut names = match flistxattr_query(file) {
        Ok(0) | Err(Errno::OPNOTSUPP | Errno::NOSYS) => return Ok(Vec::new()),
        other => other.map(|_| Vec::with_capacity(ATTRIBUTE_BYTES))?,
    };
    flistxattr(file, spare_capacity(&mut names))?;
    let mut all = Vec::new();
    for name in names.split(|byte| *byte == 0) {
        if name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_") {
            let mut value = Vec::with_capacity(ATTRIBUTE_BYTES);
            fgetxattr(file, name, spare_capacity(&mut value))?;
            all.push((name.to_vec(), value.to_vec()));
        }
    }
    all.sort();
    Ok(all)
}

pub fn measure(tree: &Path, report: &mut Report) -> io::Result<u64> {
    let (mut walk, mut counted, mut bytes) = (Walk::of_tree(tree)?, HashSet::new(), 0_u64);
    while let Some(found) = walk.next()? {
        report.advance(0)?;
        if found.shared_inode().is_none_or(|inode| counted.insert(inode)) {
            bytes = bytes.saturating_add(found.stat.st_blocks as u64 * 512);
        }
    }
    Ok(bytes)
}
