//! Copies and compares what files hold. A hole costs nothing, however large it is.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, copy_file_range, seek};
use rustix::io::Errno;

use super::report::Report;

/// How much is copied between two reports.
const STRIDE: u64 = 16 << 20;
const BUFFER_BYTES: u64 = 128 << 10;
/// What a file takes at least, on most disks.
pub const BLOCK: u64 = 4096;

/// Fills an empty file with the first `size` bytes of another, and gives the space that they take.
/// The kernel shares the blocks where the file system can.
pub fn copy(from: &File, to: &File, size: u64, report: &mut Report) -> io::Result<u64> {
    let (mut at, mut copied) = (0, 0);
    while let Some(start) = next_data(from, at, size)? {
        let hole = seek(from, SeekFrom::Hole(start)).unwrap_or(size).max(start + 1);
        let length = copy_range(from, to, start, (hole.min(size) - start).min(STRIDE))?;
        if length == 0 {
            break;
        }
        (at, copied) = (start + length, copied + length);
        report.advance(length)?;
    }
    if at < size {
        to.set_len(size)?;
    }
    Ok(copied.next_multiple_of(BLOCK))
}

fn copy_range(from: &File, to: &File, start: u64, length: u64) -> io::Result<u64> {
    let (mut source, mut target) = (start, start);
    if let Ok(copied @ 1..) =
        copy_file_range(from, Some(&mut source), to, Some(&mut target), length as usize)
    {
        return Ok(copied as u64);
    }
    let mut buffer = vec![0; length.min(BUFFER_BYTES) as usize];
    let read = from.read_at(&mut buffer, start)?;
    to.write_all_at(&buffer[..read], start)?;
    Ok(read as u64)
}

/// Whether two files of this size hold the same.
pub fn is_same(a: &File, b: &File, size: u64, report: &mut Report) -> io::Result<bool> {
    let mut at = 0;
    let [mut of_a, mut of_b] = [(); 2].map(|()| vec![0; size.min(BUFFER_BYTES) as usize]);
    while let Some(start) = next_data(a, at, size)?.into_iter().chain(next_data(b, at, size)?).min()
    {
        let length = (size - start).min(BUFFER_BYTES) as usize;
        let (of_a, of_b) = (&mut of_a[..length], &mut of_b[..length]);
        match a.read_exact_at(of_a, start).and_then(|()| b.read_exact_at(of_b, start)) {
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => return Err(cause),
            Ok(()) if of_a == of_b => at = start + length as u64,
            _ => return Ok(false),
        }
        report.advance(0)?;
    }
    Ok(true)
}

fn next_data(file: &File, from: u64, size: u64) -> io::Result<Option<u64>> {
    if from >= size {
        return Ok(None);
    }
    match seek(file, SeekFrom::Data(from)) {
        Err(Errno::NXIO) => Ok(None),
        // Its file system knows nothing of holes.
        Err(Errno::INVAL | Errno::OPNOTSUPP) => Ok(Some(from)),
        other => Ok(Some(other?).filter(|start| *start < size)),
    }
}
