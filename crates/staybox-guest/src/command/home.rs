//! Gives a plain user a home to write to.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, lchown};

use rustix::fs::{Access, AtFlags, CWD, accessat};

use crate::sys::users::User;

/// What Debian gives the accounts that must have no home.
const NO_HOME: &str = "/nonexistent";

/// The user's `HOME`: the image's, the account's, or one made for the purpose, whichever is the
/// first that the user can write to.
pub fn home(user: &User, from_image: Option<&str>) -> String {
    let mut known = from_image.into_iter().chain(user.home.as_deref());
    if user.uid == 0 {
        return known.next().unwrap_or("/root").to_owned();
    }
    let spare = format!("/home/{}", user.uid);
    let mut candidates = known.filter(|&it| it != NO_HOME).chain([spare.as_str()]);
    candidates.find(|path| provide(user, path)).unwrap_or("/tmp").to_owned()
}

/// Makes the directory if it is missing, and says whether the user can write to it.
fn provide(user: &User, path: &str) -> bool {
    match fs::metadata(path) {
        Ok(found) if !found.is_dir() => false,
        Ok(found) if found.uid() == user.uid => true,
        Ok(_) => {
            let writable = || accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
            user.with_file_rights(writable).unwrap_or(false)
        }
        Err(error) => {
            error.kind() == ErrorKind::NotFound
                && fs::create_dir_all(path).is_ok()
                && lchown(path, Some(user.uid), Some(user.gid)).is_ok()
        }
    }
}
