//! Mounts: opened while the host is in sight, and attached once it no longer is.
//!
//! A mount whose target lies beneath another's is placed from that mount's descriptor. So a
//! read-only mount stays inside the writable one that it guards, whatever symlinks there are.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::target::{self, Parent};
use crate::api::failure::Context;
use crate::api::{Failure, FailureKind, Mount, Result, Source};
use crate::program::sys::mount::{self, NO_DEVICES, NO_EXEC, NO_SUID, READ_ONLY};

/// A mount that is in no tree yet.
pub struct Planned {
    pub target: PathBuf,
    pub mount: OwnedFd,
    /// Whether it becomes read-only once the mounts in it have their places.
    pub seal: bool,
}

impl Planned {
    pub fn new(target: impl Into<PathBuf>, mount: OwnedFd) -> Self {
        Self { target: target.into(), mount, seal: false }
    }
}

/// Opens a mount that the configuration asks for.
pub fn open(Mount { source, target, read_only }: &Mount) -> Result<Planned> {
    let is_plain = target.is_absolute() && target.components().all(|it| it != Component::ParentDir);
    let is_ours = ["/", "/dev", "/sys"].iter().any(|it| target == Path::new(it));
    if !is_plain || is_ours || target.starts_with("/proc") {
        let message = format!("nothing can be mounted at {target:?}");
        return Err(Failure::new(FailureKind::Invalid, message));
    }
    match source {
        Source::Host(path) | Source::Volume(path) => {
            let attributes = NO_DEVICES | if *read_only { READ_ONLY } else { 0 };
            let mount = bind(path, attributes).map_err(|error| {
                explain(format!("cannot mount {path:?}"), &error, "on the host")
            })?;
            Ok(Planned::new(target, mount))
        }
        Source::Tmpfs(text) => {
            let (options, attributes, seal) = tmpfs_options(text);
            let mount = mount::create(c"tmpfs", &options, attributes)
                .or_fail(FailureKind::Invalid, format_args!("make a tmpfs with {text:?}"))?;
            Ok(Planned { seal: seal || *read_only, ..Planned::new(target, mount) })
        }
    }
}

/// Binds a canonical path of the host's.
pub fn bind(path: &Path, attributes: u32) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    mount::bind(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?, attributes)
}

/// The file system's own options, the mount's attributes, and whether it is read-only.
fn tmpfs_options(text: &str) -> (Vec<&str>, u32, bool) {
    let (mut options, mut attributes, mut read_only) =
        (vec![], NO_DEVICES | NO_EXEC | NO_SUID, false);
    for option in text.split(',') {
        match option {
            "" | "defaults" | "nodev" => {}
            "ro" | "rw" => read_only = option == "ro",
            "exec" => attributes &= !NO_EXEC,
            "noexec" => attributes |= NO_EXEC,
            "suid" => attributes &= !NO_SUID,
            "nosuid" => attributes |= NO_SUID,
            _ => options.push(option),
        }
    }
    (options, attributes, read_only)
}

/// The sandbox's mounts, by target.
pub struct Tree {
    root: OwnedFd,
    mounts: BTreeMap<PathBuf, Planned>,
}

/// Attaches each mount after those that it lies in. Of two with one target, the later is used.
pub fn attach(root: OwnedFd, plan: Vec<Planned>) -> Result<Tree> {
    let mut mounts = BTreeMap::new();
    mounts.extend(plan.into_iter().map(|planned| (planned.target.clone(), planned)));
    let tree = Tree { root, mounts };
    for (target, planned) in &tree.mounts {
        tree.attach(planned).map_err(|error| {
            explain(format!("cannot mount at {target:?}"), &error, "in the sandbox")
        })?;
    }
    Ok(tree)
}

impl Tree {
    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    pub fn get(&self, target: impl AsRef<Path>) -> Option<BorrowedFd<'_>> {
        self.mounts.get(target.as_ref()).map(|planned| planned.mount.as_fd())
    }

    fn attach(&self, Planned { target, mount, .. }: &Planned) -> io::Result<()> {
        let mut above = target.ancestors().skip(1);
        let nearest = above.find_map(|path| Some((path, Parent::Mount(self.get(path)?))));
        let (top, parent) = nearest.unwrap_or((Path::new("/"), Parent::Root(self.root.as_fd())));
        let rest = target.strip_prefix(top).map_err(io::Error::other)?;
        mount::attach(mount, parent.make(rest, target::is_folder(mount)?)?)
    }

    pub fn seal(&self) -> Result<()> {
        let mut sealed = self.mounts.values().filter(|it| it.seal).map(|it| &it.mount);
        sealed.try_for_each(mount::seal).context("make a mount read-only")
    }
}

fn explain(what: String, error: &io::Error, side: &str) -> Failure {
    let cause = match error.raw_os_error() {
        Some(libc::ELOOP) => format!("that path has a symlink {side}"),
        Some(libc::EXDEV) => format!("that path leads into another mount {side}"),
        Some(libc::ENOTDIR) => format!("that path has a file {side}, where a folder is needed"),
        Some(libc::EISDIR) => {
            format!("that path is a folder {side}, and the source is not a directory")
        }
        _ => return Failure::new(FailureKind::Invalid, format!("{what}: {error}")),
    };
    Failure::new(FailureKind::Invalid, format!("{what}: {cause}"))
        .with_hint("remove what is in the way, or mount by another path")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tmpfs_has_dockers_defaults_and_the_last_option_wins() {
        assert_eq!(tmpfs_options(""), (vec![], NO_DEVICES | NO_EXEC | NO_SUID, false));
        let asked = tmpfs_options("noexec,size=1g,exec,ro,mode=700");
        assert_eq!(asked, (vec!["size=1g", "mode=700"], NO_DEVICES | NO_SUID, true));
    }
}
