//! Where the guest keeps what must last through sleep.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use staybox_protocol::layout::STATE_DIR;

/// For a guest that is not root, as in some adopted containers.
const UNPRIVILEGED_STATE_DIR: &str = "/tmp/.staybox-state";

/// The directory for one kind of record. It may not exist yet.
pub fn directory(kind: &str) -> PathBuf {
    let is_root = rustix::process::geteuid().is_root();
    Path::new(if is_root { STATE_DIR } else { UNPRIVILEGED_STATE_DIR }).join(kind)
}

/// Makes such a directory, for the guest's eyes alone.
pub fn create(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}
