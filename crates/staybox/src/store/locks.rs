//! Locks for long work: a build, or a sandbox's set-up. Where none can be had, the work goes on.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::files::make_private;
use crate::base::wait::Backoff;

pub(crate) struct LockFile(pub(super) PathBuf);

/// Held until it is dropped, or its process dies.
pub(crate) struct Lock(Option<File>);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough if a forked child has a copy of the descriptor.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

impl LockFile {
    /// `None` if someone else holds it.
    pub fn try_take(&self) -> Option<Lock> {
        let _ = self.0.parent().map(make_private);
        let Ok(file) = File::options().create(true).append(true).open(&self.0) else {
            return Some(Lock(None));
        };
        match file.try_lock() {
            // Its last holder may have deleted it.
            Ok(()) => file.metadata().is_ok_and(|it| it.nlink() > 0).then_some(Lock(Some(file))),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(_)) => Some(Lock(None)),
        }
    }

    pub async fn take(&self, limit: Duration) -> Lock {
        let backoff = Backoff::new(limit);
        let lock = loop {
            match self.try_take() {
                None if backoff.pause().await => {}
                lock => break lock.unwrap_or(Lock(None)),
            }
        };
        let _ = lock.0.as_ref().map(|file| file.set_modified(SystemTime::now()));
        lock
    }

    /// The time since it was last waited for and taken.
    pub fn age(&self) -> Option<Duration> {
        fs::metadata(&self.0).ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn delete(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
