//! Writes to standard output or error without ever blocking the thread that hears signals.
//!
//! Both are shared with other processes, so they cannot be made non-blocking. What might block is
//! left to another thread; a short command's few lines need none.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

/// What a pipe that is ready takes without blocking: `PIPE_BUF`.
const SMALL: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(super) struct Sink {
    descriptor: BorrowedFd<'static>,
    has_reader: Option<bool>,
}

impl Sink {
    pub(super) fn stdout() -> Self {
        Self { descriptor: rustix::stdio::stdout(), has_reader: None }
    }

    pub(super) fn stderr() -> Self {
        Self { descriptor: rustix::stdio::stderr(), has_reader: None }
    }

    pub(super) async fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let descriptor = self.descriptor;
        if bytes.is_empty()
            || (bytes.len() <= SMALL && is_ready(descriptor, PollFlags::OUT))
            || !*self.has_reader.get_or_insert_with(|| has_reader(descriptor))
        {
            return write_all(descriptor, &bytes);
        }
        tokio::task::spawn_blocking(move || write_all(descriptor, &bytes)).await?
    }
}

pub(super) fn is_ready(descriptor: BorrowedFd, what: PollFlags) -> bool {
    poll(&mut [PollFd::new(&descriptor, what)], Some(&Timespec::default())) == Ok(1)
}

/// Whether a write may have to wait for somebody, unlike one to a file or to `/dev/null`.
fn has_reader(descriptor: BorrowedFd) -> bool {
    match fstat(descriptor).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::RegularFile) => false,
        Ok(FileType::CharacterDevice) => rustix::termios::isatty(descriptor),
        _ => true,
    }
}

fn write_all(descriptor: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(descriptor, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            // Another process has made it non-blocking.
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&descriptor, PollFlags::OUT)], None)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
