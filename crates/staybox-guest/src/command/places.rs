//! Hands a plain user the directories that an engine has made for it as root.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use crate::sys::mounts::MountPoints;
use crate::sys::users::User;

/// Gives `user` each directory that was made only to lead to a mount, if it lies in one of the
/// user's own or is one of `homes`.
pub fn give_mount_parents(user: &User, homes: &[String], mounts: &MountPoints) {
    let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|it| it.uid());
    for point in mounts.iter() {
        let from_the_top = Vec::from_iter(point.ancestors().skip(1)).into_iter().rev();
        for directory in from_the_top.filter(|it| !mounts.contains(it)) {
            let is_due = directory.parent().and_then(owner) == Some(user.uid)
                || homes.iter().any(|home| directory == Path::new(home));
            if is_due && owner(directory) == Some(0) && holds_only_mounts(directory, mounts) {
                // If this fails, the first command that writes there says why.
                let _ = lchown(directory, Some(user.uid), Some(user.gid));
            }
        }
    }
}

fn holds_only_mounts(directory: &Path, mounts: &MountPoints) -> bool {
    let leads_to_mount = |path: &Path| mounts.iter().any(|point| point.starts_with(path));
    fs::read_dir(directory).is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|it| leads_to_mount(&it.path())))
    })
}

/// Makes the directory that commands start in, if the image and the mounts have none.
pub fn make_workdir(user: &User, path: &Path, mounts: &MountPoints) {
    // If both fail, the first command says that it cannot start there.
    let made = user.with_file_rights(|| fs::create_dir_all(path));
    if !matches!(made, Ok(Ok(())))
        && fs::symlink_metadata(path).is_err()
        && mounts.leave_to_container(path)
        && fs::create_dir_all(path).is_ok()
    {
        let _ = lchown(path, Some(user.uid), Some(user.gid));
    }
}
