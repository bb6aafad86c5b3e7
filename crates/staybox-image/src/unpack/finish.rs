//! What is set once a layer's entries are all there: a directory may be closed to its own owner,
//! and each new entry changes its time.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use crate::error::{AtPath, Error, Result};
use crate::limits;

/// A file that is not root's. Only root of the sandboxes' user namespace can give it away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Relative to the layer, with no symlink among its parents.
    pub path: PathBuf,
    /// The user, as a sandbox sees it.
    pub uid: u32,
    /// The group, as a sandbox sees it.
    pub gid: u32,
    /// To be set again, since a change of owner clears the set-id bits. Absent for a symlink.
    pub mode: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Attributes {
    uid: u32,
    gid: u32,
    pub mode: u32,
    modified: i64,
}

impl Attributes {
    /// Of a directory that has no entry of its own.
    pub const IMPLIED: Self = Self { uid: 0, gid: 0, mode: 0o755, modified: 0 };

    pub fn of(header: &tar::Header) -> io::Result<Self> {
        // Some tools leave a field blank for zero.
        let id = |field: io::Result<u64>| {
            u32::try_from(field.unwrap_or(0)).map_err(|_| io::Error::other("no such owner can be"))
        };
        Ok(Self {
            uid: id(header.uid())?,
            gid: id(header.gid())?,
            mode: header.mode().unwrap_or(0) & 0o7777,
            modified: header.mtime().unwrap_or(0).try_into().unwrap_or(0),
        })
    }

    pub fn is_roots(&self) -> bool {
        (self.uid, self.gid) == (0, 0)
    }

    pub fn times(&self) -> Timestamps {
        let time = Timespec { tv_sec: self.modified, tv_nsec: 0 };
        Timestamps { last_access: time, last_modification: time }
    }
}

/// Sets the directories' modes and times, and lists the owners. It follows no symlink.
pub(super) fn apply(root: &Path, deferred: &HashMap<u64, Attributes>) -> Result<Vec<Owner>> {
    let (mut owners, mut directories) = (Vec::new(), Vec::new());
    let (mut pending, mut path_bytes) = (vec![PathBuf::new()], 0);
    while let Some(relative) = pending.pop() {
        let path = root.join(&relative);
        let metadata = fs::symlink_metadata(&path).at(&path)?;
        if metadata.is_dir() {
            for child in fs::read_dir(&path).at(&path)? {
                let child = relative.join(child.at(&path)?.file_name());
                path_bytes += child.as_os_str().len();
                if path_bytes > limits::LAYER_PATH_BYTES {
                    let limit = limits::LAYER_PATH_BYTES >> 20;
                    return Err(Error::invalid(format!("its paths take more than {limit} MiB")));
                }
                pending.push(child);
            }
        }
        let Some(attributes) = deferred.get(&metadata.ino()) else { continue };
        if metadata.is_dir() {
            directories.push((path, attributes));
        }
        // A whiteout may have the number of a file that was replaced.
        if !attributes.is_roots() && metadata.mode() != WHITEOUT_MODE {
            let mode = (!metadata.is_symlink()).then_some(attributes.mode);
            owners.push(Owner { path: relative, uid: attributes.uid, gid: attributes.gid, mode });
        }
    }
    // Children come before their parents.
    for (path, attributes) in directories.into_iter().rev() {
        utimensat(CWD, &path, &attributes.times(), AtFlags::empty()).at(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(attributes.mode)).at(&path)?;
    }
    owners.reverse();
    Ok(owners)
}

const WHITEOUT_MODE: u32 = rustix::fs::FileType::CharacterDevice.as_raw_mode();
