//! Replacing a file's content.
//!
//! The new content is written to a draft, which takes the old one's place by a rename.
//! Where the user may write to the file but no rename can stand in for that (the directory is
//! not theirs, the file is a mount, or its owner could not be kept), the content is copied over
//! once all of it has come. Either way, a write that is cancelled changes nothing.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use rustix::fs::{self, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;
use staybox_protocol::layout::WORKSPACE;
use staybox_protocol::tree::{Draft, is_procfs, open_directory};
use staybox_protocol::{CHUNK, Inbox, Reply, Sender};

use super::place::{Lookup, MadeDirectories, Place};
use super::stop::{Stop, next_data};

/// Without a `mode`, a file that is there keeps its own.
pub async fn write(
    path: Lookup<'_>,
    mode: Option<Mode>,
    sender: &Sender,
    inbox: &mut Inbox,
) -> Result<(), Stop> {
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
    let mut draft = match &old {
        None => {
            Draft::new(place.directory.try_clone()?, mode.unwrap_or(Mode::from_raw_mode(0o666)))?
        }
        Some(_) => private_draft(&place)?,
    };
    sender.reply(Reply::Started).await?;
    while let Some(bytes) = next_data(inbox).await? {
        draft.file.write_all(&bytes)?;
    }
    let set_mode = |file: &File| mode.map_or(Ok(()), |mode| fs::fchmod(file, mode));
    match old {
        None => {
            set_mode(&draft.file)?;
            draft.publish(&place.name)?;
        }
        Some((file, mut stat)) => {
            stat.st_mode = mode.map_or(stat.st_mode, Mode::as_raw_mode);
            match (replace(&mut draft, &place, &stat), file) {
                (Err(why), Some(file)) if !is_full(&why) => {
                    // First, since only the owner may: a refusal must leave the content alone.
                    set_mode(&file)?;
                    copy_over(&draft.file, file).await?;
                }
                (replaced, _) => replaced?,
            }
        }
    }
    parents.keep();
    Ok(())
}

/// On a full disk, a copy over the old content could stop halfway.
fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// A draft that nobody else can read, beside `place` if possible.
fn private_draft(place: &Place) -> io::Result<Draft> {
    let draft_in = |directory| Draft::new(directory, Mode::RUSR | Mode::WUSR);
    let elsewhere = |path: &str| draft_in(open_directory(fs::CWD, path.as_bytes())?);
    match draft_in(place.directory.try_clone()?).map_err(io::Error::from) {
        Err(why) if !is_full(&why) => {
            elsewhere("/tmp").or_else(|_| elsewhere(WORKSPACE)).or(Err(why))
        }
        beside => beside,
    }
}

/// Takes the place of the file that `old` describes, with its owner and mode.
fn replace(draft: &mut Draft, place: &Place, old: &Stat) -> io::Result<()> {
    let identity = |directory| fs::fstat(directory).map(|it| (it.st_dev, it.st_ino));
    if identity(draft.directory())? != identity(&place.directory)? {
        return Err(Errno::ACCESS.into());
    }
    let owner = (Uid::from_raw_unchecked(old.st_uid), Gid::from_raw_unchecked(old.st_gid));
    fs::fchown(&draft.file, Some(owner.0), Some(owner.1))?;
    // After the owner, a change of which clears the setuid bit.
    fs::fchmod(&draft.file, Mode::from_raw_mode(old.st_mode))?;
    draft.publish(&place.name)
}

async fn copy_over(mut draft: &File, mut file: File) -> io::Result<()> {
    draft.rewind()?;
    let length = draft.metadata()?.len();
    while io::copy(&mut draft.take(CHUNK as u64), &mut file)? > 0 {
        tokio::task::yield_now().await;
    }
    if file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) }
}
