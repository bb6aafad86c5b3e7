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
    if user.uid == 0 {
        return from_image.or(user.home.as_deref()).unwrap_or("/root").to_owned();
    }
    let found = candidates(user, from_image).into_iter().find(|path| provide(user, path));
    found.unwrap_or_else(|| "/tmp".to_owned())
}

/// Every place in which the user's home may be.
pub fn candidates(user: &User, from_image: Option<&str>) -> Vec<String> {
    let known = from_image.into_iter().chain(user.home.as_deref()).filter(|&it| it != NO_HOME);
    known.map(str::to_owned).chain([format!("/home/{}", user.uid)]).collect()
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
