//! Fills a new volume with what the image has in its place, as Docker does.
//!
//! The image is hostile, but at rest: no process of the sandbox's runs yet. Each entry is made
//! anew under a folder that this module made, so no symlink is ever written through.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps, mknodat, openat2,
    utimensat,
};
use rustix::io::Errno;

use super::mounts::{self, Planned};
use crate::api::failure::Context;
use crate::api::wait::{DEADLINE, wait_for};
use crate::api::{Mount, Result, SEEDED, Source, wire};
use crate::program::files;

/// Only at a container's first start, or a workspace that was emptied would fill again at a wake.
/// `opened` has an entry for each of `asked`.
pub fn seed_once(
    asked: &[Mount],
    opened: &mut [Planned],
    root: BorrowedFd<'_>,
    directory: &Path,
) -> Result<()> {
    let marker = directory.join(SEEDED);
    if marker.exists() {
        return Ok(());
    }
    for (mount, opened) in asked.iter().zip(opened) {
        if let Source::Volume(volume) = &mount.source {
            seed_if_unused(volume, &mount.target, root)?;
            // The folder that was opened may have been replaced.
            *opened = mounts::open(mount)?;
        }
    }
    fs::write(&marker, "").context(format_args!("write {}", marker.display()))
}

/// Seeding replaces the folder, which would leave a sandbox that has it mounted with a deleted one.
fn seed_if_unused(volume: &Path, target: &Path, root: BorrowedFd<'_>) -> Result<()> {
    let action = format_args!("note the use of {volume:?}");
    let path = volume.with_added_extension("used");
    let marker = File::options().create(true).append(true).open(path).context(action)?;
    wait_for("another sandbox to fill a volume", DEADLINE, || Ok(marker.try_lock().ok()))?;
    if marker.metadata().context(action)?.len() == 0 {
        seed(volume, target, root)?;
    }
    marker.set_len(1).context(action)
}

/// It is all or nothing, even if the monitor is killed.
fn seed(volume: &Path, target: &Path, root: BorrowedFd<'_>) -> Result<()> {
    let is_empty = |path: &Path| fs::read_dir(path).is_ok_and(|mut it| it.next().is_none());
    if !is_empty(volume) {
        return Ok(());
    }
    let action = format_args!("copy the image's {target:?} to {volume:?}");
    let original = wait_for("the image's files", DEADLINE, || {
        let (flags, resolve) =
            (OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, ResolveFlags::IN_ROOT);
        match openat2(root, target, flags, Mode::empty(), resolve) {
            // Something was renamed, anywhere on the machine, while a `..` was followed.
            Err(Errno::AGAIN) => Ok(None),
            other => Ok(Some(other.ok())),
        }
    })?;
    // The slash makes the descriptor's name stand for the folder, rather than for a symlink to it.
    let Some(top) = original.as_ref().map(|it| wire::path_of(it).join("")) else { return Ok(()) };
    if is_empty(&top) {
        return Ok(());
    }
    let draft = volume.with_added_extension("seed");
    files::delete(&draft)?;
    let seeded = copy_tree(top, draft.clone()).and_then(|()| fs::rename(&draft, volume));
    files::delete(&draft)?;
    seeded.context(action)
}

fn copy_tree(from: PathBuf, to: PathBuf) -> io::Result<()> {
    let (mut left, mut folders) = (vec![(from, to)], Vec::new());
    let mut linked: HashMap<_, PathBuf> = HashMap::new();
    while let Some((from, to)) = left.pop() {
        let facts = fs::symlink_metadata(&from)?;
        let (kind, identity) = (facts.file_type(), (facts.dev(), facts.ino()));
        if kind.is_dir() {
            fs::create_dir(&to)?;
            for entry in fs::read_dir(&from)? {
                let name = entry?.file_name();
                left.push((from.join(&name), to.join(name)));
            }
            // Filling it would change its time.
            folders.push((to, facts));
            continue;
        }
        if let Some(first) = linked.get(&identity) {
            fs::hard_link(first, to)?;
            continue;
        }
        if kind.is_file() {
            io::copy(&mut File::open(from)?, &mut File::create_new(&to)?)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(from)?, &to)?;
        } else if kind.is_fifo() {
            mknodat(CWD, &to, FileType::Fifo, Mode::empty(), 0)?;
        } else {
            continue;
        }
        copy_facts(&to, &facts)?;
        if facts.nlink() > 1 {
            linked.insert(identity, to);
        }
    }
    folders.iter().try_for_each(|(folder, facts)| copy_facts(folder, facts))
}

fn copy_facts(to: &Path, facts: &Metadata) -> io::Result<()> {
    lchown(to, Some(facts.uid()), Some(facts.gid()))?;
    if !facts.is_symlink() {
        fs::set_permissions(to, Permissions::from_mode(facts.mode()))?;
    }
    let time = Timespec { tv_sec: facts.mtime(), tv_nsec: facts.mtime_nsec() };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(utimensat(CWD, to, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
