//! Removing a file or a tree. No link is followed.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, AtFlags, Dir};
use rustix::io::Errno;
use staybox_protocol::tree::{MAX_DEPTH, is_name, open_directory, too_deep};

use super::place::Lookup;
use super::stop::Stop;

const STEPS_BETWEEN_YIELDS: usize = 256;

pub async fn remove(path: Lookup<'_>, recursive: bool) -> Result<(), Stop> {
    let place = path.without_slashes().find(false)?;
    if !is_name(&place.name) {
        let why = "the path must end in the name of what is to go";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, why).into());
    }
    let base = place.directory.as_fd();
    match remove_entry(base, &place.name) {
        Err(Errno::NOTEMPTY) if recursive => {}
        removed => return Ok(removed?),
    }
    let mut open = vec![enter(base, &place.name)?];
    while !open.is_empty() {
        for _ in 0..STEPS_BETWEEN_YIELDS {
            let mut name = Vec::new();
            step(base, &mut open, &mut name).map_err(|cause| {
                let names = open.iter().map(|(name, _)| name).chain([&name]).skip(1);
                Stop::Failed(names.map(|name| OsStr::from_bytes(name)).collect(), cause)
            })?;
        }
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Removes or enters the next entry of the innermost open directory, or removes that directory
/// once it is empty. It leaves the entry's name in `name`.
fn step(base: BorrowedFd, open: &mut Vec<(Vec<u8>, Dir)>, name: &mut Vec<u8>) -> io::Result<()> {
    let depth = open.len();
    let Some((own_name, directory)) = open.last_mut() else { return Ok(()) };
    let Some(entry) = directory.read().transpose()? else {
        *name = std::mem::take(own_name);
        open.pop();
        let parent = open.last().map_or(Ok(base), |(_, parent)| parent.fd())?;
        return Ok(remove_entry(parent, name)?);
    };
    name.extend(entry.file_name().to_bytes());
    if !is_name(name) {
        return Ok(());
    }
    match remove_entry(directory.fd()?, name) {
        Ok(()) | Err(Errno::NOENT) => {}
        Err(Errno::NOTEMPTY) if depth >= MAX_DEPTH => return Err(too_deep()),
        Err(Errno::NOTEMPTY) => {
            let entered = enter(directory.fd()?, name)?;
            open.push(entered);
        }
        Err(cause) => return Err(cause.into()),
    }
    Ok(())
}

/// Removes a file, a link or an empty directory. A mount point is refused as busy, so nothing in
/// a mount goes with the directory above it.
fn remove_entry(parent: BorrowedFd, name: &[u8]) -> rustix::io::Result<()> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => fs::unlinkat(parent, name, AtFlags::REMOVEDIR),
        removed => removed,
    }
}

fn enter(parent: BorrowedFd, name: &[u8]) -> rustix::io::Result<(Vec<u8>, Dir)> {
    Ok((name.to_vec(), Dir::new(open_directory(parent, name)?)?))
}
