//! Directories for work in progress, which cannot outlive their maker for long.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::UserNamespace;

/// A directory that is deleted when this is dropped or, if its process is killed, by a sweep.
/// Its maker holds a lock on it, by which a sweep knows to leave it.
pub struct Scratch {
    path: PathBuf,
    lock: File,
    namespace: Arc<dyn UserNamespace>,
}

impl Scratch {
    /// Makes one in `parent`.
    pub fn new(parent: &Path, namespace: Arc<dyn UserNamespace>) -> io::Result<Self> {
        for _ in 0..100 {
            let path =
                tempfile::Builder::new().prefix("").rand_bytes(12).tempdir_in(parent)?.keep();
            // A sweep may take it before it is locked.
            if let Some(lock) = try_lock(&path)? {
                return Ok(Self { path, lock, namespace });
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes it last, as `destination`. Returns false if that is there already.
    pub fn publish(mut self, destination: &Path) -> io::Result<bool> {
        match fs::rename(&self.path, destination) {
            Ok(()) => self.path.clear(),
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Moves a directory into `parent` for a sweep to delete, and gives its new path. This takes
    /// no space, so it works on a full disk.
    pub fn discard(parent: &Path, directory: &Path) -> io::Result<PathBuf> {
        let doomed = parent.join(format!("discarded-{}", fs::metadata(directory)?.ino()));
        fs::rename(directory, &doomed)?;
        Ok(doomed)
    }

    /// Deletes all in `parent` that nobody is working on.
    pub fn sweep(parent: &Path, namespace: &dyn UserNamespace) -> io::Result<()> {
        let remove =
            |path: PathBuf| try_lock(&path)?.map_or(Ok(()), |_lock| namespace.remove(&path));
        // One that cannot be deleted does not keep the others.
        let outcomes = Vec::from_iter(fs::read_dir(parent)?.map(|entry| remove(entry?.path())));
        outcomes.into_iter().collect()
    }

    pub(crate) fn flush_to_disk(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.lock)?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.path.as_os_str().is_empty() {
            // What cannot be deleted now is left to a sweep, which reports it.
            let _ = self.namespace.remove(&self.path);
        }
        let _ = self.lock.unlock();
    }
}

/// `None` if it is locked, or no longer at that path.
fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let directory = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    Ok((directory.try_lock().is_ok() && path.exists()).then_some(directory))
}
