//! Work on files that a sandbox's users own. Their names, links and depth are hostile.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Uid, chmod, chownat, openat2,
    renameat_with, unlinkat,
};
use rustix::io::Errno;

use crate::api::failure::Context;
use crate::api::launch::Owner;
use crate::api::{Failure, FailureKind, Result, wire};

/// Folders below this depth are moved to the top, which bounds the stack and the descriptors.
const MAX_DEPTH: usize = 32;

/// Deletes a tree, but through no symlink or mount in it. Another process may be deleting it too.
pub fn delete(path: &Path) -> Result<()> {
    let deleted = match rustix::fs::unlink(path) {
        Err(Errno::ISDIR) => open_folder(CWD, path, ResolveFlags::empty()).and_then(|top| {
            let mut tree = Tree { top: top.as_fd(), moved: 0 };
            loop {
                let moved = tree.moved;
                tree.empty(top.as_fd(), 0)?;
                if tree.moved == moved {
                    return rustix::fs::rmdir(path);
                }
            }
        }),
        other => other,
    };
    unless_gone(deleted).context(format_args!("delete {}", path.display()))
}

struct Tree<'a> {
    top: BorrowedFd<'a>,
    moved: u64,
}

impl Tree<'_> {
    fn empty(&mut self, folder: BorrowedFd<'_>, depth: usize) -> rustix::io::Result<()> {
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            if ![c".", c".."].contains(&entry.file_name()) {
                unless_gone(self.remove(folder, entry.file_name(), depth))?;
            }
        }
        Ok(())
    }

    fn remove(
        &mut self,
        folder: BorrowedFd<'_>,
        name: &CStr,
        depth: usize,
    ) -> rustix::io::Result<()> {
        match unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) if depth < MAX_DEPTH => {
                let inner = open_folder(folder, name, ResolveFlags::NO_XDEV)?;
                self.empty(inner.as_fd(), depth + 1)?;
                unlinkat(folder, name, AtFlags::REMOVEDIR)
            }
            Err(Errno::ISDIR) => loop {
                self.moved += 1;
                let spare = self.moved.to_string();
                match renameat_with(folder, name, self.top, spare, RenameFlags::NOREPLACE) {
                    Err(Errno::EXIST) => {}
                    other => return other,
                }
            },
            other => other,
        }
    }
}

fn open_folder(
    parent: BorrowedFd<'_>,
    name: impl rustix::path::Arg,
    resolve: ResolveFlags,
) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat2(parent, name, flags, Mode::empty(), resolve)
}

fn unless_gone(outcome: rustix::io::Result<()>) -> rustix::io::Result<()> {
    outcome.or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) })
}

/// Applies each [`Owner`] that the client sends. `root` becomes this process's root, so that no
/// path or symlink leads out of it.
pub fn chown(root: &Path, client: &UnixStream) -> Result<()> {
    let confined = rustix::process::chdir(root).and_then(|()| rustix::process::chroot("."));
    confined.context(format_args!("enter {}", root.display()))?;
    loop {
        let (path, uid, gid, mode) = match wire::receive::<Option<Owner>>(client, "the client")? {
            Some((Some(owner), _)) => owner,
            Some((None, _)) => return Ok(()),
            None => {
                return Err(Failure::new(FailureKind::Other, "the list of owners was cut short"));
            }
        };
        let path = Path::new("/").join(OsStr::from_bytes(&path));
        set_owner(&path, uid, gid, mode).context(format_args!("set the owner of {path:?}"))?;
    }
}

fn set_owner(path: &Path, uid: u32, gid: u32, mode: Option<u32>) -> rustix::io::Result<()> {
    // The highest number means "as it is" to the kernel too.
    let uid = (uid != u32::MAX).then(|| Uid::from_raw(uid));
    let gid = (gid != u32::MAX).then(|| Gid::from_raw(gid));
    // One at a time, since either may be outside the map.
    for (uid, gid) in [(uid, None), (None, gid)] {
        match chownat(CWD, path, uid, gid, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(()) | Err(Errno::INVAL) => {}
            other => return other,
        }
    }
    mode.map_or(Ok(()), |mode| chmod(path, Mode::from_raw_mode(mode)))
}
