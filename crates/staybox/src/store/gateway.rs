//! What a gateway needs in the state directory.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use staybox_monitor::api::Gateway;

use super::files::{Durability, replace};
use super::locks::LockFile;
use super::state_directory::TaskDirectory;
use crate::base::monitor_binary;

/// Another build's monitor is deleted at this age. If it is still in use, it writes it again.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// Held while a sandbox's gateway is started, or its rules are changed.
pub(crate) fn lock(task: &TaskDirectory) -> LockFile {
    LockFile(task.path().join(Gateway::PROOF))
}

/// This build's monitor. All gateways run one file, and so share its memory.
pub(crate) fn program(state_directory: &Path) -> io::Result<PathBuf> {
    let directory = state_directory.join("programs");
    let path = directory.join(monitor_binary::NAME);
    if !path.exists() {
        for other in fs::read_dir(directory).into_iter().flatten().flatten() {
            if other
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > KEPT_FOR))
            {
                let _ = fs::remove_file(other.path());
            }
        }
        replace(&path, monitor_binary::BINARY, 0o755, Durability::Synced)?;
    }
    Ok(path)
}
