//! Puts `sudo` where commands find it, at each start.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use super::message::SOCKET;
use crate::sys::mounts::MountPoints;
use crate::sys::{regular, socket};

const OWN_DIRECTORY: &str = "/.staybox/bin";
const PROGRAM: &str = "/.staybox/bin/sudo";
/// It precedes `/usr/bin` in any usual `PATH`, also in one that `/etc/profile` has replaced.
const USUAL_DIRECTORY: &str = "/usr/local/bin";
const USUAL_PLACE: &str = "/usr/local/bin/sudo";
/// The link in the usual place leads through this one, which each start makes anew. So that link
/// leads nowhere, and hides nothing, in a committed image or under an older guest.
const STEPPING_STONE: &str = "/dev/staybox-sudo";
const IMAGES_OWN: &str = "/usr/bin/sudo";

/// Returns the socket to serve, and the directory that `PATH` must hold. Root can use `sudo` in any
/// case, and others if it `is_allowed`. `None` where the image's own is better left to it.
pub fn install(is_allowed: bool) -> io::Result<Option<(UnixListener, &'static str)>> {
    let may_gain_rights = rustix::thread::no_new_privs() == Ok(false);
    if !is_allowed && may_gain_rights && Path::new(IMAGES_OWN).exists() {
        return Ok(None);
    }
    let mounts = MountPoints::read()?;
    let listener = socket::bind_at(SOCKET)?;
    fs::create_dir_all(OWN_DIRECTORY)?;
    // An engine or an earlier guest may have made the parent for root alone.
    fs::set_permissions("/.staybox", Permissions::from_mode(0o755))?;
    let _ = fs::remove_file(PROGRAM);
    let mut program = regular::create(PROGRAM.as_ref())?;
    if is_allowed {
        // The guest's own file is in a directory that only its host's user may enter.
        io::copy(&mut fs::File::open("/proc/self/exe")?, &mut program)?;
        fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
    } else {
        program.write_all(stand_in().as_bytes())?;
    }
    program.set_permissions(Permissions::from_mode(0o755))?;
    let is_linked = mounts.leave_to_container(USUAL_DIRECTORY.as_ref()) && link().is_ok();
    Ok(Some((listener, if is_linked { USUAL_DIRECTORY } else { OWN_DIRECTORY })))
}

fn link() -> io::Result<()> {
    let _ = fs::remove_file(STEPPING_STONE);
    symlink(PROGRAM, STEPPING_STONE)?;
    if fs::read_link(USUAL_PLACE).is_ok_and(|it| it == Path::new(STEPPING_STONE)) {
        return Ok(());
    }
    fs::create_dir_all(USUAL_DIRECTORY)?;
    symlink(STEPPING_STONE, USUAL_PLACE)
}

/// A script saves each sandbox a copy of the guest. Root can run the original.
fn stand_in() -> String {
    let guest = std::env::current_exe().ok().filter(|it| it.starts_with("/.staybox"));
    let guest = guest.filter(|it| it.exists()).unwrap_or("/proc/1/exe".into());
    format!(
        r#"#!/bin/sh
if [ -w {SOCKET} ]; then
    [ -x {IMAGES_OWN} ] && exec {IMAGES_OWN} "$@"
    exec {} sudo "$@"
fi
echo 'sudo: this sandbox was made without `--sudo`, so a plain user cannot become root in it
hint: `staybox reset --sudo` allows that; `staybox run --user root` runs one command as root' >&2
exit 1
"#,
        guest.display()
    )
}
