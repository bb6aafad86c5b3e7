//! Replaces a settings file in one step, one writer at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::text_file::TextFile;
use crate::base::error::{Error, Result, printable};

const LOCK_DEADLINE: Duration = Duration::from_secs(30);
const MAX_SYMLINKS: usize = 40;

/// Replaces the text of `path` with what `edit` makes of it, and returns whether that differs.
/// The file keeps its mode, owner and encoding, and a symlink to it stays one.
pub(super) fn rewrite(path: &Path, edit: impl Fn(&str) -> Result<String>) -> Result<bool> {
    let changed = || {
        let file = TextFile::read_if_present(path)?;
        let text = edit(&file.text)?;
        (text != file.text).then(|| file.encode(&text, path)).transpose()
    };
    // A first try without the lock, so that an edit that fails or does nothing creates nothing.
    if changed()?.is_none() {
        return Ok(false);
    }
    let failed = |error| {
        Error::io(printable(&format!("cannot write {}", path.display())), error)
            .with_hint("check that you may write both the file and its folder")
    };
    let target = follow_symlinks(path);
    let folder = target.parent().unwrap_or(Path::new("/"));
    let _lock = lock(folder).map_err(failed)?;
    let Some(bytes) = changed()? else { return Ok(false) };
    replace(&target, folder, &bytes).map_err(failed)?;
    Ok(true)
}

/// Unlike `canonicalize`, this follows a link to a file that is not there yet.
fn follow_symlinks(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    chain.take(MAX_SYMLINKS).last().unwrap_or_default()
}

/// The folder is locked, since the file is about to be replaced by another.
fn lock(folder: &Path) -> io::Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let handle = File::open(folder)?;
    let deadline = Instant::now() + LOCK_DEADLINE;
    // Some network file systems cannot lock a folder. The write is atomic there all the same.
    while let Err(TryLockError::WouldBlock) = handle.try_lock() {
        if Instant::now() > deadline {
            return Err(io::Error::other("another process has kept its folder locked for 30 s"));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(handle)
}

fn replace(target: &Path, folder: &Path, bytes: &[u8]) -> io::Result<()> {
    // It is private to begin with, as a new file should be: it may come to hold secrets.
    let mut new = tempfile::Builder::new().prefix(".staybox-").tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(target) {
        if !old.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // A rename would pay no heed to a file that was made read-only.
        rustix::fs::access(target, rustix::fs::Access::WRITE_OK)?;
        // Only root can give a file away, and only root needs to.
        let _ = std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    Ok(())
}
