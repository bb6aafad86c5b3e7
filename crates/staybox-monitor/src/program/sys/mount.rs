//! Mounts as descriptors: made apart from any tree, and then attached to an open place.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount,
    fsopen, mount, mount_change, move_mount, open_tree, unmount,
};

use super::checked;

pub const READ_ONLY: u32 = MountAttrFlags::MOUNT_ATTR_RDONLY.bits();
pub const NO_SUID: u32 = MountAttrFlags::MOUNT_ATTR_NOSUID.bits();
pub const NO_DEVICES: u32 = MountAttrFlags::MOUNT_ATTR_NODEV.bits();
pub const NO_EXEC: u32 = MountAttrFlags::MOUNT_ATTR_NOEXEC.bits();
pub const NO_ATIME: u32 = MountAttrFlags::MOUNT_ATTR_NOATIME.bits();
pub const STRICT_ATIME: u32 = MountAttrFlags::MOUNT_ATTR_STRICTATIME.bits();
pub const NO_DIRECTORY_ATIME: u32 = MountAttrFlags::MOUNT_ATTR_NODIRATIME.bits();

const WHOLE_TREE: OpenTreeFlags = OpenTreeFlags::AT_EMPTY_PATH.union(OpenTreeFlags::AT_RECURSIVE);

/// A new file system. An option is `KEY` or `KEY=VALUE`.
pub fn create(kind: &CStr, options: &[&str], attributes: u32) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, c"source", kind)?;
    for option in options {
        match option.split_once('=') {
            Some((key, value)) => fsconfig_set_string(&context, key, value),
            None => fsconfig_set_flag(&context, *option),
        }?;
    }
    fsconfig_create(&context)?;
    let attributes = MountAttrFlags::from_bits_retain(attributes);
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// A bind mount of an open file or folder, with all that is mounted beneath it.
pub fn bind(source: impl AsFd, attributes: u32) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | WHOLE_TREE;
    let tree = open_tree(source, c"", flags)?;
    set_attributes(tree.as_fd(), attributes, WHOLE_TREE.bits() as c_int)?;
    Ok(tree)
}

/// Makes one mount read-only, and leaves those beneath it as they are.
pub fn seal(mount: impl AsFd) -> io::Result<()> {
    set_attributes(mount.as_fd(), READ_ONLY, libc::AT_EMPTY_PATH)
}

fn set_attributes(mount: BorrowedFd<'_>, attributes: u32, flags: c_int) -> io::Result<()> {
    // The kernel's `mount_attr`, which begins with the attributes to set.
    let change = [u64::from(attributes), 0, 0, 0];
    let (mount, path, size) = (mount.as_raw_fd(), c"".as_ptr(), size_of_val(&change));
    // SAFETY: it reads one string, and `size` bytes.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, path, flags, change.as_ptr(), size)
    })
    .map(drop)
}

pub fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, c"", place, c"", flags)?)
}

/// Mounts by the older call, whose options may be as long as a page rather than 256 bytes.
pub fn overlay(target: &CStr, options: &CStr) -> io::Result<()> {
    Ok(mount(c"overlay", target, c"overlay", MountFlags::NODEV, options)?)
}

/// Keeps mounts from spreading between this namespace and the one that it was copied from.
pub fn make_all_private() -> io::Result<()> {
    Ok(mount_change(c"/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?)
}

pub fn detach(target: &CStr) -> io::Result<()> {
    Ok(unmount(target, UnmountFlags::DETACH)?)
}
