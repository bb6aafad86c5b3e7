//! Mounts as descriptors: made apart from any tree, and then attached to an open place.

use std::ffi::{CStr, CString, c_int, c_uint, c_ulong};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::null;

use super::{checked, descriptor};

pub const READ_ONLY: u64 = 0x1;
pub const NO_SUID: u64 = 0x2;
pub const NO_DEVICES: u64 = 0x4;
pub const NO_EXEC: u64 = 0x8;
pub const NO_ATIME: u64 = 0x10;
pub const STRICT_ATIME: u64 = 0x20;
pub const NO_DIRECTORY_ATIME: u64 = 0x80;

const FSOPEN_CLOEXEC: c_uint = 1;
const FSCONFIG_SET_FLAG: c_uint = 0;
const FSCONFIG_SET_STRING: c_uint = 1;
const FSCONFIG_CMD_CREATE: c_uint = 6;
const FSMOUNT_CLOEXEC: c_uint = 1;
const OPEN_TREE_CLONE: c_int = 1;
const MOVE_MOUNT_BOTH_EMPTY_PATHS: c_uint = 0x4 | 0x40;
const WHOLE_TREE: c_int = libc::AT_EMPTY_PATH | 0x8000;

/// A new file system. An option is `KEY` or `KEY=VALUE`.
pub fn create(kind: &CStr, options: &[&str], attributes: u64) -> io::Result<OwnedFd> {
    // SAFETY: it reads one string, and gives a new descriptor.
    let context =
        unsafe { descriptor(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), FSOPEN_CLOEXEC)) }?;
    let configure = |command: c_uint, key: Option<&CStr>, value: Option<&CStr>| {
        let [key, value] = [key, value].map(|it| it.map_or(null(), CStr::as_ptr));
        // SAFETY: with these commands it reads two strings at most.
        checked(unsafe {
            libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), command, key, value, 0)
        })
    };
    configure(FSCONFIG_SET_STRING, Some(c"source"), Some(kind))?;
    for option in options {
        match option.split_once('=') {
            Some((key, value)) => configure(
                FSCONFIG_SET_STRING,
                Some(&CString::new(key)?),
                Some(&CString::new(value)?),
            ),
            None => configure(FSCONFIG_SET_FLAG, Some(&CString::new(*option)?), None),
        }?;
    }
    configure(FSCONFIG_CMD_CREATE, None, None)?;
    let context = context.as_raw_fd();
    // SAFETY: it touches no memory, and gives a new descriptor.
    unsafe { descriptor(libc::syscall(libc::SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes)) }
}

/// A bind mount of an open file or folder, with all that is mounted beneath it.
pub fn bind(source: impl AsFd, attributes: u64) -> io::Result<OwnedFd> {
    let (source, flags) =
        (source.as_fd().as_raw_fd(), OPEN_TREE_CLONE | libc::O_CLOEXEC | WHOLE_TREE);
    // SAFETY: it reads one string, and gives a new descriptor.
    let tree =
        unsafe { descriptor(libc::syscall(libc::SYS_open_tree, source, c"".as_ptr(), flags)) }?;
    set_attributes(tree.as_fd(), attributes, WHOLE_TREE)?;
    Ok(tree)
}

/// Makes one mount read-only, and leaves those beneath it as they are.
pub fn seal(mount: impl AsFd) -> io::Result<()> {
    set_attributes(mount.as_fd(), READ_ONLY, libc::AT_EMPTY_PATH)
}

fn set_attributes(mount: BorrowedFd<'_>, attributes: u64, flags: c_int) -> io::Result<()> {
    // The kernel's `mount_attr`, which begins with the attributes to set.
    let change = [attributes, 0, 0, 0];
    let (mount, path, size) = (mount.as_raw_fd(), c"".as_ptr(), size_of_val(&change));
    // SAFETY: it reads one string, and `size` bytes.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, path, flags, change.as_ptr(), size)
    })
    .map(drop)
}

pub fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let (mount, place) = (mount.as_fd().as_raw_fd(), place.as_fd().as_raw_fd());
    let (path, flags) = (c"".as_ptr(), MOVE_MOUNT_BOTH_EMPTY_PATHS);
    // SAFETY: it reads two strings.
    checked(unsafe { libc::syscall(libc::SYS_move_mount, mount, path, place, path, flags) })
        .map(drop)
}

/// Mounts by the older call, whose options may be as long as a page rather than 256 bytes.
pub fn overlay(target: &CStr, options: &CStr) -> io::Result<()> {
    by_path(target, Some((c"overlay", options)), libc::MS_NODEV)
}

/// Keeps mounts from spreading between this namespace and the one that it was copied from.
pub fn make_all_private() -> io::Result<()> {
    by_path(c"/", None, libc::MS_REC | libc::MS_PRIVATE)
}

fn by_path(target: &CStr, what: Option<(&CStr, &CStr)>, flags: c_ulong) -> io::Result<()> {
    let (kind, options) = what.map_or((null(), null()), |it| (it.0.as_ptr(), it.1.as_ptr()));
    // SAFETY: each pointer is null or a string.
    checked(unsafe { libc::mount(kind, target.as_ptr(), kind, flags, options.cast()) }).map(drop)
}

pub fn detach(target: &CStr) -> io::Result<()> {
    // SAFETY: it reads one string.
    checked(unsafe { libc::umount2(target.as_ptr(), libc::MNT_DETACH) }).map(drop)
}
