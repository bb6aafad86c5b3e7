//! Finds what a path leads to, one name at a time.
//!
//! The kernel lets a process into its own `/proc` entry whatever its ids, and follows the links
//! there to pipes and memory files. A plain user could reach other commands' secrets that way. So
//! links are followed here, as text, and the kernel is never given more than one name.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use staybox_protocol::tree::{self, is_procfs, not_a_file};

const MAX_PATH: usize = 4096;
const MAX_LINKS: usize = 40;
/// What any user may see of any process. `/proc/mounts` and `/proc/net` lead here.
const PUBLIC_PROCESS_ENTRIES: &[&str] =
    &["cgroup", "cmdline", "comm", "limits", "mountinfo", "mounts", "net", "stat", "status"];

/// A path, and who asks for it.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub path: &'a [u8],
    /// Where a relative path begins.
    pub start: &'a [u8],
    pub plain_user: bool,
}

/// A name in a directory. Nothing need be there. It is `.` for a path that ends in a slash.
pub struct Place {
    pub directory: OwnedFd,
    pub name: Vec<u8>,
}

/// Directories that were made on the way to a place. They go again unless they are kept.
#[derive(Default)]
pub struct MadeDirectories(Vec<Place>);

impl Lookup<'_> {
    /// Where the path leads. If it ends in a link, `follow` says whether to go on.
    pub fn find(self, follow: bool) -> io::Result<Place> {
        self.walk(follow, None)
    }

    /// Where the path leads once its missing parents have been made.
    pub fn find_or_make(self, made: &mut MadeDirectories) -> io::Result<Place> {
        self.walk(true, Some(made))
    }

    pub fn without_slashes(self) -> Self {
        Self { path: tree::trim_slashes(self.path), ..self }
    }

    fn walk(self, follow: bool, mut made: Option<&mut MadeDirectories>) -> io::Result<Place> {
        if self.path.len() > MAX_PATH {
            return Err(Errno::NAMETOOLONG.into());
        }
        let mut names = Vec::new();
        push_names(&mut names, self.path);
        if !self.path.starts_with(b"/") {
            push_names(&mut names, self.start);
        }
        let mut directory = enter(CWD, b"/")?;
        let own_pid = std::process::id().to_string();
        let (mut links, mut in_own_entry) = (0, false);
        while let Some(name) = names.pop() {
            let last = names.is_empty();
            if in_own_entry && !PUBLIC_PROCESS_ENTRIES.iter().any(|it| it.as_bytes() == name) {
                return Err(Errno::ACCESS.into());
            }
            if (follow || !last)
                && let Ok(target) = fs::readlinkat(&directory, &name, Vec::new())
            {
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                if !self.plain_user && is_planted(&directory, &name)? {
                    return Err(Errno::ACCESS.into());
                }
                if target.as_bytes().starts_with(b"/") {
                    directory = enter(CWD, b"/")?;
                }
                push_names(&mut names, target.as_bytes());
                continue;
            }
            in_own_entry = self.plain_user
                && (name == own_pid.as_bytes() || name == b"..")
                && is_own_entry(&directory, &name);
            match (last, in_own_entry) {
                (true, true) => return Err(Errno::ACCESS.into()),
                (true, false) => return Ok(Place { directory, name }),
                (false, _) => {}
            }
            directory = match (enter(&directory, &name), made.as_deref_mut()) {
                (Err(Errno::NOENT), Some(made)) => made.make(directory, name)?,
                (entered, _) => entered?,
            };
        }
        Err(Errno::NOENT.into())
    }
}

impl Place {
    pub fn stat(&self) -> rustix::io::Result<Stat> {
        fs::statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// Opens the regular file that is here. Merely to open a device or a FIFO has effects.
    pub fn open_file(&self, access: OFlags) -> io::Result<(File, Stat)> {
        match FileType::from_raw_mode(self.stat()?.st_mode) {
            FileType::RegularFile => {
                tree::open_file(&self.directory, &self.name, access)?.ok_or_else(not_a_file)
            }
            FileType::Directory => Err(Errno::ISDIR.into()),
            _ => Err(not_a_file()),
        }
    }

    /// The directory that is here, to reach its entries by.
    pub fn enter(&self) -> rustix::io::Result<OwnedFd> {
        enter(&self.directory, &self.name)
    }
}

impl MadeDirectories {
    pub fn keep(&mut self) {
        self.0.clear();
    }

    fn make(&mut self, directory: OwnedFd, name: Vec<u8>) -> io::Result<OwnedFd> {
        let place = Place { directory, name };
        match fs::mkdirat(&place.directory, &place.name, Mode::from_raw_mode(0o777)) {
            Err(Errno::EXIST) => Ok(place.enter()?),
            made => {
                made?;
                let entered = place.enter();
                self.0.push(place);
                Ok(entered?)
            }
        }
    }
}

impl Drop for MadeDirectories {
    fn drop(&mut self) {
        for Place { directory, name } in self.0.iter().rev() {
            // It fails, as it should, if someone else has put something there.
            let _ = fs::unlinkat(directory, name, AtFlags::REMOVEDIR);
        }
    }
}

/// Puts a path's names on a stack, so that the first is on top.
fn push_names(stack: &mut Vec<Vec<u8>>, path: &[u8]) {
    if path.is_empty() || path.ends_with(b"/") {
        stack.push(b".".into());
    }
    stack.extend(path.rsplit(|&byte| byte == b'/').filter(|it| !it.is_empty()).map(Vec::from));
}

fn enter(parent: impl std::os::fd::AsFd, name: &[u8]) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

/// Whether this is a plain user's link in a folder like `/tmp`, which the kernel keeps root from.
fn is_planted(directory: &OwnedFd, link: &[u8]) -> rustix::io::Result<bool> {
    let folder = fs::fstat(directory)?;
    let owner = fs::statat(directory, link, AtFlags::SYMLINK_NOFOLLOW)?.st_uid;
    let is_shared = Mode::from_raw_mode(folder.st_mode).contains(Mode::SVTX | Mode::WOTH);
    Ok(is_shared && ![0, folder.st_uid].contains(&owner))
}

/// Whether this name leads to the guest's entry in `/proc`: down by its id, or back up to it.
fn is_own_entry(directory: &OwnedFd, name: &[u8]) -> bool {
    let inode = |stat: Stat| stat.st_ino;
    is_procfs(directory)
        && (name != b".."
            || fs::statat(directory, name, AtFlags::empty()).map(inode)
                == fs::stat("/proc/self").map(inode))
}
