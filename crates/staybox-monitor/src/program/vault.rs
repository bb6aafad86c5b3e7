//! Does the file work of snapshots, for one client at a time for each task.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use crate::api::failure::Context;
use crate::api::{Result, wire};

/// Answers whether `lock` was free, and then holds it until the client has gone and its work has
/// stopped. `rights` is the outcome of gaining those to a sandbox's files.
pub fn serve(rights: Result<()>, lock: Option<&Path>, client: &UnixStream) {
    let held = rights.and_then(|()| lock.map(take).transpose().context("lock a task's snapshots"));
    let is_ours = held.as_ref().map(|it| !matches!(it, Some(None))).map_err(Clone::clone);
    if wire::send(client, &is_ours, &[]).is_ok() && is_ours == Ok(true) {
        let _ = staybox_vault::serve_with_layers(client.as_fd(), client.as_fd());
    }
}

fn take(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().create(true).append(true).open(path)?;
    match file.try_lock() {
        // Its last holder may have deleted it.
        Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
