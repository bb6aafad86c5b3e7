//! The root file system: an overlay of the image's layers, which replaces the host's.

use std::ffi::CString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::process::{chdir, fchdir, pivot_root};

use crate::api::failure::Context;
use crate::api::{Config, Failure, FailureKind, Result};
use crate::program::sys::mount;
use crate::program::userns;

/// The kernel's own limit.
const MAX_LAYERS: usize = 500;

/// From here on, no mount passes between the sandbox and the host.
pub fn isolate() -> Result<()> {
    mount::make_all_private().map_err(|error| userns::refused("mount in a user namespace", &error))
}

/// Mounts the overlay in the container's directory, and gives its top.
pub fn mount(config: &Config, directory: &Path) -> Result<OwnedFd> {
    if !(1..=MAX_LAYERS).contains(&config.layers.len()) {
        let message = format!("an image must have 1 to {MAX_LAYERS} layers");
        return Err(Failure::new(FailureKind::Invalid, message));
    }
    let [upper, work, root] = ["upper", "work", "rootfs"].map(|name| directory.join(name));
    for folder in [&upper, &work, &root] {
        match fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => other.context(format_args!("make {}", folder.display()))?,
        }
    }
    let folders = [&upper, &work].into_iter().chain(config.layers.iter().rev());
    let open = |path: &std::path::PathBuf| {
        open_folder(path).or_fail(FailureKind::Broken, format_args!("open {}", path.display()))
    };
    let folders = folders.map(open).collect::<Result<Vec<_>>>()?;
    overlay(&folders, &root, config.trash.is_some()).map_err(|error| explain(&error, directory))?;
    open_folder(&root).context("open the sandbox's root")
}

/// Makes it the root, and lets go of all of the host's mounts.
pub fn enter(root: BorrowedFd<'_>) -> Result<()> {
    // The old root ends up on top of the new one, and is then detached.
    fchdir(root).and_then(|()| pivot_root(".", ".")).context("change to the sandbox's root")?;
    mount::detach(c".").context("let go of the host's root")?;
    chdir("/").context("change to the sandbox's root")
}

/// `folders` are the upper, the work, and the lower ones from the top down. They are named by
/// their descriptors, so no path needs quoting, many fit, and the sandbox learns none of them.
fn overlay(folders: &[OwnedFd], target: &Path, is_ephemeral: bool) -> io::Result<()> {
    let names: Vec<_> = folders.iter().map(|folder| folder.as_raw_fd().to_string()).collect();
    let (upper, work, lower) = (&names[0], &names[1], names[2..].join(":"));
    // Otherwise unmounting it would first sync the host's whole file system.
    let volatile = if is_ephemeral { ",volatile" } else { "" };
    let options = format!("userxattr,upperdir={upper},workdir={work},lowerdir={lower}{volatile}");
    chdir("/proc/self/fd")?;
    mount::overlay(&CString::new(target.as_os_str().as_bytes())?, &CString::new(options)?)
}

fn explain(error: &io::Error, directory: &Path) -> Failure {
    let message = format!("cannot mount an overlay in {}: {error}", directory.display());
    match error.raw_os_error() {
        Some(libc::EINVAL) => Failure::new(FailureKind::Unsupported, message).with_hint(
            "set STAYBOX_HOME to a folder on ext4, XFS or Btrfs: an overlay cannot write on NFS, \
             or on another overlay",
        ),
        Some(libc::ENODEV) => {
            Failure::new(FailureKind::Unsupported, message).with_hint("run `sudo modprobe overlay`")
        }
        _ => Failure::new(FailureKind::Other, message),
    }
}

fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}
