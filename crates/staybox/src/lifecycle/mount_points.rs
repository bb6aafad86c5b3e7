//! Makes the place for a mount that lies within a host folder, before the engine makes it as root.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Gid, Mode, OFlags, Uid, fchown, fstat, mkdirat, open, openat};
use rustix::io::{Errno, Result};

use crate::model::spec::Mount;

/// The sandbox can write in such a folder, so no link in it is followed.
const FOLDER: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Each mount within a writable host folder, with that folder and the way from it.
pub(super) fn nested(mounts: &[Mount]) -> impl Iterator<Item = (&Mount, &Path, &Path)> {
    mounts.iter().filter_map(|inner| {
        let way = |outer: &Mount| Path::new(&inner.target).strip_prefix(&outer.target).ok();
        let around = mounts.iter().filter(|it| it.target != inner.target && way(it).is_some());
        let outer = around.max_by_key(|it| it.target.len())?;
        let is_writable = outer.is_host_path() && !outer.read_only;
        Some((inner, Path::new(&outer.source), way(outer).filter(|_| is_writable)?))
    })
}

pub(super) fn make(mounts: &[Mount]) {
    for (inner, folder, way) in nested(mounts) {
        let is_file = inner.is_host_path() && !Path::new(&inner.source).is_dir();
        if let Err(cause) = make_one(folder, way, is_file) {
            tracing::debug!("{} is left for the engine to make: {cause}", inner.target);
        }
    }
}

fn make_one(folder: &Path, way: &Path, is_file: bool) -> Result<()> {
    let mut parent = open(folder, FOLDER, Mode::empty())?;
    let mut names = way.iter().peekable();
    while let Some(name) = names.next() {
        if name == ".." {
            return Err(Errno::INVAL);
        }
        parent = match make_entry(&parent, name, is_file && names.peek().is_none()) {
            Err(Errno::EXIST) if names.peek().is_none() => break,
            Err(Errno::EXIST) => openat(&parent, name, FOLDER, Mode::empty())?,
            made => made?,
        };
    }
    Ok(())
}

fn make_entry(parent: &OwnedFd, name: &OsStr, is_file: bool) -> Result<OwnedFd> {
    let made = if is_file {
        let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        openat(parent, name, flags, Mode::from_raw_mode(0o666))?
    } else {
        mkdirat(parent, name, Mode::from_raw_mode(0o777))?;
        openat(parent, name, FOLDER, Mode::empty())?
    };
    // Root may be working in somebody else's project.
    if rustix::process::geteuid().is_root() {
        let owner = fstat(parent)?;
        fchown(&made, Some(Uid::from_raw(owner.st_uid)), Some(Gid::from_raw(owner.st_gid)))?;
    }
    Ok(made)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn places_are_made_in_the_nearest_writable_folder_and_never_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        ["app", "data", "fixed", "outside"].iter().for_each(|it| fs::create_dir(path(it)).unwrap());
        fs::write(path("file"), "").unwrap();
        std::os::unix::fs::symlink("../outside", path("app/link")).unwrap();
        let mounts = [
            ("app", "/w"),
            ("data", "/w/a/b"),
            ("file", "/w/a/b/c/file"),
            ("data", "/w/link/x"),
            ("data", "/w/../outside/x"),
            ("fixed", "/wide"),
            ("data", "/wide/x"),
        ];
        make(&mounts.map(|(name, target)| Mount {
            source: path(name).to_str().unwrap().into(),
            target: target.into(),
            read_only: name == "fixed",
            ..Mount::default()
        }));
        assert!(path("app/a/b").is_dir() && path("data/c/file").is_file());
        let count = |name| fs::read_dir(path(name)).unwrap().count();
        assert_eq!(["app", "app/a/b", "fixed", "outside"].map(count), [2, 0, 0, 0]);
    }
}
