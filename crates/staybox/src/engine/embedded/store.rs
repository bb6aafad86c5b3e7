//! The embedded engine's directory. This is a stored format.
//!
//! ```text
//! images-1/                   see the `staybox-image` crate
//! sandboxes-1/
//!     lock                    held for the moment in which a name or a workspace changes hands
//!     programs/               each build's monitor and guest
//!     containers/<id>/        the monitor's files, and:
//!         container.json      its name and labels
//!         workspace/          if it has no lasting one
//!     names/<name>            a symlink that holds the id of the container with that name
//!     workspaces/<name>/
//!         labels.json
//!         files/
//!     notes/<name>            what a task must keep, even for a client with another data directory
//!     notes/built-<hash>      see `build`
//!     snapshots/, layers/, workers/    see `snapshots`
//!     scratch/                what is being made or deleted
//! ```
//!
//! A container comes and goes by one rename, from and to `scratch`, so a kill leaves it whole or
//! absent. Whatever a killed process leaves in `scratch`, the next listing deletes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use staybox_monitor::api::{Directory, Ids};

use super::failure::AtPath;
use crate::base::error::Result;
use crate::base::wait::DEADLINE;

const PARTS: [&str; 6] = ["programs", "containers", "names", "workspaces", "notes", "scratch"];

pub(super) struct Store {
    pub root: PathBuf,
    ids: OnceLock<Ids>,
}

/// Held until it is dropped, or its process dies.
pub(super) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough if a forked child has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ids: OnceLock::new() }
    }

    pub fn ids(&self) -> Ids {
        *self.ids.get_or_init(Ids::available)
    }

    /// One of the directories in `sandboxes-1`.
    pub fn part(&self, name: &str) -> PathBuf {
        self.root.join("sandboxes-1").join(name)
    }

    pub fn directory(&self, id: &str) -> Directory {
        Directory::new(self.part("containers").join(id))
    }

    /// The names in one of the parts.
    pub fn entries(&self, part: &str) -> Result<Vec<String>> {
        let directory = self.part(part);
        let Some(listing) = if_present(fs::read_dir(&directory)).at("list", &directory)? else {
            return Ok(Vec::new());
        };
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        listing.map(name).collect::<io::Result<_>>().at("list", &directory)
    }

    /// Makes the store, unless it is there.
    pub fn prepare(&self) -> Result<()> {
        let lock = self.part("lock");
        if !lock.exists() {
            for directory in PARTS.map(|name| self.part(name)) {
                make_private(&directory)?;
            }
            File::create(&lock).at("make", &lock)?;
        }
        Ok(())
    }

    pub fn lock(&self) -> Result<Lock> {
        let path = self.part("lock");
        let (file, began) = (File::open(&path).at("open", &path)?, Instant::now());
        loop {
            // A blocking call would wait for ever on a holder that has been suspended.
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::WouldBlock) if began.elapsed() < DEADLINE => {
                    std::thread::sleep(Duration::from_micros(100) + began.elapsed() / 8);
                }
                Err(cause) => return Err(io::Error::from(cause)).at("lock", &path),
            }
        }
    }
}

/// A sandbox's set-id programs must be out of every other user's reach.
pub(super) fn make_private(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).at("make", directory)
}

pub(super) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// `None` if it is absent, or if a power cut came before it reached the disk.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = if_present(fs::read(path)).at("read", path)?.unwrap_or_default();
    if bytes.iter().all(|byte| *byte == 0) {
        return Ok(None);
    }
    serde_json::from_slice(&bytes).map_err(io::Error::other).at("read", path)
}

/// Writes a file so that nobody can see half of it, and a power cut cannot lose what it replaces.
pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        if path.exists() {
            file.sync_all()?;
        }
        fs::rename(draft, path)
    };
    write().at("write", path)
}

/// Puts a whole file on the disk, unless there is one of that name.
pub(super) fn write_once(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path().persist_noclobber(path)?)
    };
    if path.exists() {
        return Ok(());
    }
    write().or_else(|cause| if path.exists() { Ok(()) } else { Err(cause) }).at("write", path)
}
