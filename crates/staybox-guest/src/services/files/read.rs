//! Reading a file, a directory, or what is known of either.

use std::io::{Seek, SeekFrom};
use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, AtFlags, Dir, FileType, OFlags, Stat};
use rustix::io::Errno;
use staybox_protocol::tree::open_directory;
use staybox_protocol::{CHUNK, Channel, FileKind, FileReply, FileStat, Reply, Sender};
use tokio::task::yield_now;

use super::place::Lookup;
use super::stop::Stop;

/// More than an entry takes on the wire, besides its name and its target.
const ENTRY_COST: usize = 64;

pub async fn read(
    path: Lookup<'_>,
    offset: u64,
    mut length: u64,
    sender: &Sender,
) -> Result<(), Stop> {
    let (mut file, stat) = path.find(true)?.open_file(OFlags::RDONLY)?;
    sender.reply(Reply::File(FileReply::Stat(file_stat(FileKind::File, &stat)))).await?;
    if offset > 0 {
        match file.seek(SeekFrom::Start(offset)) {
            // No file on this file system reaches so far.
            Err(cause) if cause.kind() == std::io::ErrorKind::InvalidInput => return Ok(()),
            sought => sought?,
        };
    }
    // Only the end of the file ends it: sizes in /proc are 0.
    while length > 0 {
        let mut chunk = Vec::with_capacity(length.min(CHUNK as u64) as usize);
        if rustix::io::read(&file, spare_capacity(&mut chunk))? == 0 {
            break;
        }
        length = length.saturating_sub(chunk.len() as u64);
        sender.data(Channel::Main, chunk).await?;
        yield_now().await;
    }
    Ok(())
}

pub async fn stat(path: Lookup<'_>, follow: bool, sender: &Sender) -> Result<(), Stop> {
    let place = path.find(follow)?;
    let stat = look_at(&place.directory, &place.name)?;
    Ok(sender.reply(Reply::File(FileReply::Stat(stat))).await?)
}

pub async fn list(path: Lookup<'_>, sender: &Sender) -> Result<(), Stop> {
    let place = path.find(true)?;
    let mut directory = Dir::new(open_directory(&place.directory, &place.name)?)?;
    sender.reply(Reply::Started).await?;
    loop {
        let entries = next_entries(&mut directory)?;
        if entries.is_empty() {
            return Ok(());
        }
        sender.reply(Reply::File(FileReply::Entries(entries))).await?;
        yield_now().await;
    }
}

/// As many entries as surely fit in one reply.
fn next_entries(directory: &mut Dir) -> rustix::io::Result<Vec<(Vec<u8>, FileStat)>> {
    let (mut entries, mut size) = (Vec::new(), 0);
    while size < CHUNK / 2
        && let Some(entry) = directory.read().transpose()?
    {
        let name = entry.file_name().to_bytes();
        if matches!(name, b"." | b"..") {
            continue;
        }
        let stat = match look_at(directory.fd()?, name) {
            // It was deleted after it was listed.
            Err(Errno::NOENT) => continue,
            stat => stat?,
        };
        let target = if let FileKind::Symlink(target) = &stat.kind { target.len() } else { 0 };
        size += ENTRY_COST + name.len() + target;
        entries.push((name.to_vec(), stat));
    }
    Ok(entries)
}

fn look_at(directory: impl AsFd, name: &[u8]) -> rustix::io::Result<FileStat> {
    let stat = fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => FileKind::File,
        FileType::Directory => FileKind::Directory,
        // Another user's links in /proc can be listed, but not read.
        FileType::Symlink => FileKind::Symlink(
            fs::readlinkat(&directory, name, Vec::new()).unwrap_or_default().into_bytes(),
        ),
        _ => FileKind::Special,
    };
    Ok(file_stat(kind, &stat))
}

fn file_stat(kind: FileKind, stat: &Stat) -> FileStat {
    let size = stat.st_size as u64;
    FileStat { kind, size, uid: stat.st_uid, gid: stat.st_gid, attributes: stat.into() }
}
