//! What was done for a sandbox since it last started, so that a warm command need not ask.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::files::{self, Durability};
use super::locks::LockFile;
use super::state_directory::TaskDirectory;

const VERSION: u32 = 1;

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provisioned {
    version: u32,
    /// The guest's boot number.
    boot: u64,
    pub sources: Vec<Source>,
    pub is_complete: bool,
    /// The key of the set-up command that failed.
    pub failed: Option<String>,
}

/// The very folder or file that is mounted. Its inode cannot be reused while it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub path: String,
    /// The device and the inode. Absent if there is no such path.
    pub inode: Option<(u64, u64)>,
}

impl Source {
    /// What is at `path` now; absent if that cannot be told.
    pub fn at(path: &str) -> Option<Self> {
        let inode = match fs::symlink_metadata(path) {
            Ok(found) => Some((found.dev(), found.ino())),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
            Err(_) => None,
        };
        Some(Self { path: path.to_owned(), inode })
    }

    pub fn is_stale(&self) -> bool {
        Self::at(&self.path).is_some_and(|now| now.inode.is_none() || now != *self)
    }
}

impl Provisioned {
    pub fn new(boot: u64, sources: Vec<Source>) -> Self {
        Self { version: VERSION, boot, sources, is_complete: false, failed: None }
    }

    pub fn read(directory: &TaskDirectory, boot: u64) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(file(directory)).ok()?).ok()?;
        (record.version == VERSION && record.boot == boot).then_some(record)
    }

    pub fn save(&self, directory: &TaskDirectory) {
        let path = file(directory);
        let write = || files::replace(&path, &serde_json::to_vec(self)?, 0o600, Durability::Cached);
        if let Err(error) = write() {
            tracing::debug!("cannot write {}: {error}", path.display());
        }
    }

    pub fn lock(directory: &TaskDirectory) -> LockFile {
        LockFile(directory.path().join("provision.lock"))
    }
}

fn file(directory: &TaskDirectory) -> PathBuf {
    directory.path().join("provisioned.json")
}
