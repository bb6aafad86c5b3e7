//! Reads a hostile tar in bounded memory.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};

use tar::{Archive, Entry};

use crate::error::{Error, Result};
use crate::limits;

/// Calls `visit` for each entry. An error names the entry. Content that `visit` leaves unread
/// counts as part of the next header.
pub(crate) fn for_each_entry<R: Read>(
    tar: R,
    max_entries: u64,
    mut visit: impl FnMut(&mut Entry<'_, &mut dyn Read>) -> io::Result<()>,
) -> Result<()> {
    let allowance = Cell::new(limits::HEADER_BYTES);
    let mut reader = Rationed { reader: tar, allowance: &allowance };
    let mut archive = Archive::new(&mut reader as &mut dyn Read);
    let malformed = |cause| Error::io("cannot read it as a tar archive", cause);
    for (count, entry) in (1..).zip(archive.entries().map_err(malformed)?) {
        let mut entry = entry.map_err(malformed)?;
        if count > max_entries {
            return Err(Error::invalid(format!("it has more than {max_entries} entries")));
        }
        allowance.set(u64::MAX);
        visit(&mut entry).map_err(|cause| {
            Error::io(format!("{:.256}", String::from_utf8_lossy(&entry.path_bytes())), cause)
        })?;
        allowance.set(limits::HEADER_BYTES);
    }
    Ok(())
}

pub(crate) fn copy_content(entry: &mut Entry<'_, impl Read>, file: File) -> io::Result<()> {
    let mut writer = io::BufWriter::with_capacity(entry.size().min(256 << 10) as usize, file);
    if io::copy(entry, &mut writer)? != entry.size() {
        return Err(io::Error::other("the archive ends in the middle of this file"));
    }
    writer.flush()
}

/// The `tar` crate reads long names and attributes into memory, however large they say they are.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(read as u64) else {
            let limit = limits::HEADER_BYTES >> 20;
            return Err(io::Error::other(format!("an entry's header is larger than {limit} MiB")));
        };
        self.allowance.set(left);
        Ok(read)
    }
}
