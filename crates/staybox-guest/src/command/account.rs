//! Gives names to ids that the image lacks. `whoami`, `ssh` and Node's `os.userInfo()` need them.

use std::io;
use std::path::Path;

use crate::sys::mounts::MountPoints;
use crate::sys::regular;
use crate::sys::users::{Accounts, GROUP, PASSWD, User};

const LONGEST_NAME: usize = 32;

/// Adds the entries that `user` and its groups lack, and gives `user` the name that it then has.
/// That is `wished` if it is free, and else the number, as Podman and CRI-O do it.
pub fn add(accounts: &Accounts, user: &mut User, wished: Option<&str>, home: &str) {
    let wished = wished.filter(|name| is_portable(name));
    let name = |id: u32, wished: Option<&str>| match (id, wished) {
        (0, _) => "root".to_owned(),
        (_, Some(name)) => name.to_owned(),
        _ => id.to_string(),
    };
    // A sandbox whose files cannot be changed still runs commands, with numbers for names.
    for &gid in user.groups.iter().filter(|&&gid| !accounts.has_gid(gid)) {
        let wished = wished.filter(|it| gid == user.gid && !accounts.has_group_named(it));
        let _ = append(GROUP, &format!("{}:x:{gid}:\n", name(gid, wished)));
    }
    let (uid, gid) = (user.uid, user.gid);
    if !accounts.has_uid(uid) && !home.contains([':', '\n']) {
        let name = name(uid, wished.filter(|it| !accounts.has_user_named(it)));
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        // With an `x`, PAM would look for an entry in /etc/shadow too.
        if append(PASSWD, &format!("{name}:*:{uid}:{gid}::{home}:{shell}\n")).is_ok() {
            user.name = name;
        }
    }
}

/// A user may have mounted the host's own file, which is not ours to change.
fn append(path: &str, line: &str) -> io::Result<()> {
    if !MountPoints::read()?.leave_to_container(path.as_ref()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    regular::append_lines(path.as_ref(), line.as_bytes())
}

fn is_portable(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_fields_or_lines() {
        assert!(["ada", "_ci", "Ada.King-2"].into_iter().all(is_portable));
        let odd = ["", "1000", "-x", "a:b", "a\nb", r"CORP\ada", "ada king", &"a".repeat(33)];
        assert!(!odd.into_iter().any(is_portable));
    }
}
