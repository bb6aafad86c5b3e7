//! A job's output: a ring in its file, which keeps the newest bytes under their first offsets.
//!
//! The ring is written in laps. One ends at the capacity, or sooner if the disk is full.

use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use staybox_protocol::{CHUNK, LogRange};

/// Where in the file each lap begins.
pub const BEGINNING: u64 = 4096;

/// Which offsets a file holds, and where.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Log<const CAPACITY: u64 = { 16 << 20 }> {
    start: u64,
    /// The offset with which the previous lap began.
    previous_lap: u64,
    /// The same for this one.
    lap: u64,
    end: u64,
}

impl<const CAPACITY: u64> Log<CAPACITY> {
    /// The offset of the oldest byte.
    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn is_sound(&self) -> bool {
        [self.start, self.lap].iter().all(|it| (self.previous_lap..=self.end).contains(it))
            && self.end - self.previous_lap <= 2 * CAPACITY
    }

    /// Gives up the bytes that so many new ones will replace, and says whether there were any.
    pub fn make_room(&mut self, length: u64) -> bool {
        let oldest = (self.end + length).saturating_sub(CAPACITY).clamp(self.start, self.end);
        std::mem::replace(&mut self.start, oldest) != oldest
    }

    /// What cannot be written at all is counted, and reads as a gap.
    pub fn append(&mut self, file: &impl FileExt, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let position = self.end - self.lap;
            let part = &bytes[..bytes.len().min((CAPACITY - position) as usize)];
            match file.write_at(part, BEGINNING + position) {
                Ok(written @ 1..) => {
                    self.end += written as u64;
                    bytes = &bytes[written..];
                }
                _ if position > 0 => (self.previous_lap, self.lap) = (self.lap, self.end),
                _ => {
                    let end = self.end + bytes.len() as u64;
                    *self = Self { start: end, previous_lap: end, lap: end, end };
                    return;
                }
            }
            let overwritten = self.previous_lap + (self.end - self.lap);
            self.start = self.start.max(overwritten.min(self.lap));
        }
    }

    /// From one to `most` bytes at an offset that the log has.
    pub fn read(&self, file: &impl FileExt, offset: u64, most: u64) -> io::Result<Vec<u8>> {
        let (lap, lap_end) =
            if offset < self.lap { (self.previous_lap, self.lap) } else { (self.lap, self.end) };
        let mut bytes = vec![0; most.min(lap_end - offset) as usize];
        file.read_exact_at(&mut bytes, BEGINNING + offset - lap)?;
        Ok(bytes)
    }

    /// The offset at which a range begins. It is before the start if dropped bytes belong to it.
    pub fn locate(&self, file: &impl FileExt, range: LogRange) -> io::Result<u64> {
        let by_bytes = range.last_bytes.map_or(0, |it| self.end.saturating_sub(it));
        let by_lines = range.last_lines.map_or(Ok(0), |it| self.last_lines(file, it))?;
        Ok(range.offset.max(by_bytes).max(by_lines))
    }

    fn last_lines(&self, file: &impl FileExt, count: u64) -> io::Result<u64> {
        let Some(mut to_skip) = count.checked_sub(1) else { return Ok(self.end) };
        // A newline at the very end begins no line.
        let mut before = self.end.saturating_sub(1);
        while before > self.start {
            let lap = if before > self.lap { self.lap } else { self.previous_lap };
            let offset = before.saturating_sub(CHUNK as u64).max(lap).max(self.start);
            let bytes = self.read(file, offset, before - offset)?;
            for (index, _) in bytes.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                if to_skip == 0 {
                    return Ok(offset + index as u64 + 1);
                }
                to_skip -= 1;
            }
            before = offset;
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const CAPACITY: u64 = 32;

    /// A file on a disk that has room for so many bytes of log.
    #[derive(Default)]
    struct Disk {
        bytes: RefCell<Vec<u8>>,
        room: Cell<usize>,
    }

    impl FileExt for Disk {
        fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
            io::Read::read(&mut &self.bytes.borrow()[(at - BEGINNING) as usize..], buffer)
        }

        fn write_at(&self, new: &[u8], at: u64) -> io::Result<usize> {
            let (mut bytes, at) = (self.bytes.borrow_mut(), (at - BEGINNING) as usize);
            let size = (at + new.len()).min(self.room.get()).max(bytes.len());
            bytes.resize(size, 0);
            match io::Write::write(&mut &mut bytes[at..], new)? {
                0 if !new.is_empty() => Err(io::ErrorKind::StorageFull.into()),
                written => Ok(written),
            }
        }
    }

    fn written(writes: &[(Vec<u8>, usize)]) -> (Log<CAPACITY>, Disk, Vec<u8>) {
        let (mut log, disk) = (Log::default(), Disk::default());
        for (bytes, room) in writes {
            disk.room.set(*room);
            log.make_room(bytes.len() as u64);
            log.append(&disk, bytes);
        }
        (log, disk, writes.iter().flat_map(|(bytes, _)| bytes.clone()).collect())
    }

    fn contents(log: Log<CAPACITY>, disk: &Disk) -> Vec<u8> {
        let mut all = Vec::new();
        while log.start() + (all.len() as u64) < log.end() {
            all.extend(log.read(disk, log.start() + all.len() as u64, 5).unwrap());
        }
        all
    }

    #[test]
    fn a_full_disk_keeps_the_newest_and_the_log_grows_again_afterwards() {
        let (log, disk, _) = written(&[(b"0123456789".into(), 4)]);
        assert_eq!(contents(log, &disk), b"6789");
        let (log, disk, _) = written(&[(b"0123456789".into(), 4), (b"abcdefgh".into(), 99)]);
        assert_eq!(contents(log, &disk), b"89abcdefgh");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn offsets_mean_the_same_bytes_however_full_the_disk(
            writes in vec((vec(any::<u8>(), 0..50), 0..50_usize), 0..8),
        ) {
            let (log, disk, all) = written(&writes);
            prop_assert!(log.is_sound() && disk.bytes.borrow().len() as u64 <= CAPACITY);
            prop_assert_eq!(contents(log, &disk), &all[log.start() as usize..]);
        }

        #[test]
        fn the_newest_bytes_are_kept_and_their_last_lines_found(
            writes in vec((vec(9..13_u8, 0..50), Just(usize::MAX)), 0..6),
            count in 0..12_usize,
        ) {
            let (log, disk, all) = written(&writes);
            prop_assert_eq!(log.start(), (all.len() as u64).saturating_sub(CAPACITY));
            let lines = all.split_inclusive(|&byte| byte == b'\n');
            let length: usize = lines.rev().take(count).map(<[u8]>::len).sum();
            let expected = (all.len() - length) as u64;
            let range = LogRange { last_lines: Some(count as u64), ..LogRange::default() };
            let found = log.locate(&disk, range).unwrap();
            prop_assert_eq!(found, if expected > log.start() { expected } else { 0 });
        }
    }
}
