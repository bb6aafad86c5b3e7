//! A file of entries, in the order of their paths. This is a stored format: each is framed as a
//! message, and leaves out the start of its path that it shares with the one before.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::entry::Entry;
use crate::message::{frame, read};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct ListReader {
    /// Absent for a list of nothing.
    file: Option<BufReader<File>>,
    path: Vec<u8>,
    buffer: Vec<u8>,
}

impl ListReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        Ok(Self { file: Some(file), ..Self::default() })
    }

    pub fn next(&mut self) -> io::Result<Option<Entry>> {
        let Some(file) = &mut self.file else { return Ok(None) };
        let Some((shared, mut entry)): Option<(usize, Entry)> = read(file, &mut self.buffer)?
        else {
            return Ok(None);
        };
        self.path.truncate(shared);
        self.path.append(&mut entry.path);
        entry.path.clone_from(&self.path);
        Ok(Some(entry))
    }
}

/// It is written beside its place, and appears there whole.
pub struct ListWriter {
    file: BufWriter<File>,
    place: PathBuf,
    path: Vec<u8>,
}

impl ListWriter {
    pub fn create(place: PathBuf) -> io::Result<Self> {
        let file =
            BufWriter::with_capacity(BUFFER_BYTES, File::create(place.with_extension("new"))?);
        Ok(Self { file, place, path: Vec::new() })
    }

    pub fn push(&mut self, mut entry: Entry) -> io::Result<()> {
        let shared = self.path.iter().zip(&entry.path).take_while(|(a, b)| a == b).count();
        self.path.clone_from(&entry.path);
        entry.path.drain(..shared);
        self.file.write_all(&frame(&(shared, entry))?)
    }

    /// Puts them on their one disk, with all else that has been written there, and then in place.
    pub fn finish<const N: usize>(mut all: [&mut Self; N]) -> io::Result<()> {
        all.iter_mut().try_for_each(|it| it.file.flush())?;
        all.first().map_or(Ok(()), |it| rustix::fs::syncfs(it.file.get_ref()))?;
        all.iter().try_for_each(|it| fs::rename(it.place.with_extension("new"), &it.place))
    }
}

impl Drop for ListWriter {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.place.with_extension("new"));
    }
}
