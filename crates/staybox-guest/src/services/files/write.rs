//! Replacing a file's content.
//!
//! The new content is staged in a file of its own, and takes the old one's place by a rename.
//! Where the user may write to the file but no rename can stand in for that (the directory is
//! not theirs, the file is a mount, or its owner could not be kept), the content is copied over
//! once all of it has come. Either way, a write that is cancelled changes nothing.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;
use staybox_protocol::layout::WORKSPACE;
use staybox_protocol::tree::{create_file, is_procfs, open_directory, temporary_name};
use staybox_protocol::{CHUNK, Inbox, Reply, Sender};

use super::place::{Lookup, MadeDirectories, Place};
use super::stop::{Stop, next_data};

pub async fn write(path: Lookup<'_>, sender: &Sender, inbox: &mut Inbox) -> Result<(), Stop> {
    let mut parents = MadeDirectories::default();
    let place = path.find_or_make(&mut parents)?;
    // What is written there is judged by the guest's capabilities, not by its ids for files.
    if path.plain_user && is_procfs(&place.directory) {
        return Err(io::Error::from(Errno::ACCESS).into());
    }
    // A rename would not ask whether the user may write to the file. Opening it does.
    let old = match place.open_file(OFlags::WRONLY) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
        // A program that is running cannot be opened so, but can be replaced.
        Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => {
            Some((None, place.stat()?))
        }
        opened => opened.map(|(file, stat)| Some((Some(file), stat)))?,
    };
    let mut staged = match &old {
        None => Staged::new(place.directory.try_clone()?, 0o666)?,
        Some(_) => Staged::anywhere(&place)?,
    };
    sender.reply(Reply::Started).await?;
    while let Some(bytes) = next_data(inbox).await? {
        staged.file.write_all(&bytes)?;
    }
    match old {
        None => staged.rename_to(&place)?,
        Some((file, stat)) => match (staged.replace(&place, &stat), file) {
            (Err(why), Some(file)) if !is_full(why) => staged.copy_over(file).await?,
            (replaced, _) => replaced?,
        },
    }
    parents.keep();
    Ok(())
}

/// On a full disk, a copy over the old content could stop halfway.
fn is_full(error: Errno) -> bool {
    matches!(error, Errno::NOSPC | Errno::DQUOT)
}

/// A temporary file, which goes unless it is renamed.
struct Staged {
    place: Place,
    file: File,
}

impl Staged {
    fn new(directory: OwnedFd, mode: u32) -> rustix::io::Result<Self> {
        let name = temporary_name();
        let file = create_file(&directory, &name, Mode::from_raw_mode(mode))?;
        Ok(Self { place: Place { directory, name }, file })
    }

    /// A private file, beside `place` if possible.
    fn anywhere(place: &Place) -> io::Result<Self> {
        let elsewhere = |path: &str| Self::new(open_directory(fs::CWD, path.as_bytes())?, 0o600);
        Ok(match Self::new(place.directory.try_clone()?, 0o600) {
            Err(why) if !is_full(why) => {
                elsewhere("/tmp").or_else(|_| elsewhere(WORKSPACE)).or(Err(why))?
            }
            beside => beside?,
        })
    }

    /// Takes the place of the file that `old` describes, with its owner and mode.
    fn replace(&self, place: &Place, old: &Stat) -> rustix::io::Result<()> {
        let identity = |directory| fs::fstat(directory).map(|it| (it.st_dev, it.st_ino));
        if identity(&self.place.directory)? != identity(&place.directory)? {
            return Err(Errno::ACCESS);
        }
        let owner = (Uid::from_raw_unchecked(old.st_uid), Gid::from_raw_unchecked(old.st_gid));
        fs::fchown(&self.file, Some(owner.0), Some(owner.1))?;
        // After the owner, a change of which clears the setuid bit.
        fs::fchmod(&self.file, Mode::from_raw_mode(old.st_mode))?;
        self.rename_to(place)
    }

    fn rename_to(&self, place: &Place) -> rustix::io::Result<()> {
        fs::renameat(&self.place.directory, &self.place.name, &place.directory, &place.name)
    }

    async fn copy_over(&mut self, mut file: File) -> io::Result<()> {
        self.file.rewind()?;
        let length = self.file.metadata()?.len();
        while io::copy(&mut (&self.file).take(CHUNK as u64), &mut file)? > 0 {
            tokio::task::yield_now().await;
        }
        if file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::unlinkat(&self.place.directory, &self.place.name, AtFlags::empty());
    }
}
