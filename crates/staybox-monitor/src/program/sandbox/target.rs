//! Finds or makes the place for a mount, among files that the image or the sandbox has arranged.
//!
//! A path never crosses into another mount. In the root it may follow symlinks, which images are
//! full of, and which can then only lead to another place in the root. In any other mount it may not.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, mknodat, openat2};
use rustix::io::{Errno, Result};

/// A mount that another is to go in.
#[derive(Clone, Copy)]
pub enum Parent<'a> {
    /// It must be the process's root too.
    Root(BorrowedFd<'a>),
    Mount(BorrowedFd<'a>),
}

impl Parent<'_> {
    /// Opens `path`, which is relative and has no `..`, and makes whatever of it is missing.
    pub fn make(self, path: &Path, is_folder: bool) -> Result<OwnedFd> {
        let (Self::Root(top) | Self::Mount(top)) = self;
        let mut place = self.open(Path::new("."), true)?;
        let mut walked = PathBuf::new();
        for name in path {
            walked.push(name);
            let is_folder = is_folder || walked != path;
            place = match self.open(&walked, is_folder) {
                Err(Errno::NOENT) => {
                    let made = if is_folder {
                        mkdirat(&place, name, Mode::from_raw_mode(0o755))
                    } else {
                        mknodat(&place, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0)
                    };
                    // Another sandbox may be making it in a folder that both share.
                    made.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
                    self.open(&walked, is_folder)?
                }
                other => other?,
            };
        }
        let identity = |file: BorrowedFd<'_>| fstat(file).map(|it| (it.st_dev, it.st_ino));
        if is_folder && identity(place.as_fd())? == identity(top)? {
            Err(Errno::LOOP)
        } else if !is_folder && self::is_folder(&place)? {
            Err(Errno::ISDIR)
        } else {
            Ok(place)
        }
    }

    fn open(self, path: &Path, is_folder: bool) -> Result<OwnedFd> {
        // A file goes on top of a symlink, such as the `/etc/resolv.conf` of many images.
        let kind = if is_folder { OFlags::DIRECTORY } else { OFlags::NOFOLLOW };
        let (top, links) = match self {
            Self::Root(top) => (top, ResolveFlags::NO_MAGICLINKS),
            Self::Mount(top) => (top, ResolveFlags::NO_SYMLINKS),
        };
        // The kernel takes an absolute symlink for a crossing, unless the walk began at the root.
        let path =
            if matches!(self, Self::Root(_)) { Path::new("/").join(path) } else { path.into() };
        let flags = OFlags::PATH | OFlags::CLOEXEC | kind;
        openat2(top, path, flags, Mode::empty(), ResolveFlags::NO_XDEV | links)
    }
}

/// Opens what is at `path` in a mount, through no symlink and no other mount.
pub fn open_beneath(mount: BorrowedFd<'_>, path: &Path) -> Result<OwnedFd> {
    let resolve = ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS;
    openat2(mount, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)
}

pub fn is_folder(file: impl AsFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(fstat(file)?.st_mode).is_dir())
}
