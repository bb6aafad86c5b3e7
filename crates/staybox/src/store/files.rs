//! Private files, written whole or not at all.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    Cached,
    /// A power cut leaves the old contents or the new.
    Synced,
}

pub(super) fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Writes a file so that nobody can see, or run, half of it.
pub(super) fn replace(
    path: &Path,
    contents: &[u8],
    mode: u32,
    durability: Durability,
) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    make_private(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    if durability == Durability::Synced {
        file.as_file().sync_data()?;
    }
    Ok(file.into_temp_path().persist(path)?)
}
