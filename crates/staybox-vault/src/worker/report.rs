//! Tells the client how a job goes, and ends the job if the client has gone.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::entry::with_slashes;
use crate::message::{Change, Event, frame};

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Report {
    input: OwnedFd,
    output: BufWriter<File>,
    copied: u64,
    told: Instant,
}

impl Report {
    pub fn new(input: BorrowedFd<'_>, output: BorrowedFd<'_>) -> io::Result<Self> {
        let output = BufWriter::new(output.try_clone_to_owned()?.into());
        Ok(Self { input: input.try_clone_to_owned()?, output, copied: 0, told: Instant::now() })
    }

    /// Notes that work goes on, and has copied this many bytes more.
    pub fn advance(&mut self, bytes: u64) -> io::Result<()> {
        self.copied += bytes;
        if self.told.elapsed() < INTERVAL {
            return Ok(());
        }
        self.told = Instant::now();
        // A client sends nothing during a job, so all that can come is its end.
        let mut watched = [PollFd::new(&self.input, PollFlags::IN)];
        if poll(&mut watched, Some(&Timespec::default())) == Ok(1) {
            return Err(io::Error::other("the client has gone"));
        }
        self.send(&Event::Progress(self.copied))
    }

    pub fn change(&mut self, change: Change, path: &[u8]) -> io::Result<()> {
        self.output.write_all(&frame(&Event::Changed(change, with_slashes(path)))?)
    }

    /// Sends this, and all before it.
    pub fn send(&mut self, event: &Event) -> io::Result<()> {
        self.output.write_all(&frame(event)?)?;
        self.output.flush()
    }
}
