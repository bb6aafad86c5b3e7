//! Writes to standard output or error without ever blocking the thread that hears signals.
//!
//! Both are shared with other processes, so they cannot be made non-blocking. Where the kernel
//! cannot be told not to wait in one call, what might block is left to another thread.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// What a pipe that is ready takes without blocking: `PIPE_BUF`.
const SMALL: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(super) struct Sink {
    descriptor: BorrowedFd<'static>,
    /// Chosen at the first write that might block. A short command's few lines need none.
    way: Option<Way>,
}

enum Way {
    /// Nobody is waited for, as with a file or `/dev/null`.
    Direct,
    WhenReady(AsyncFd<BorrowedFd<'static>>),
    ByThread,
}

impl Sink {
    pub(super) fn stdout() -> Self {
        Self { descriptor: rustix::stdio::stdout(), way: None }
    }

    pub(super) fn stderr() -> Self {
        Self { descriptor: rustix::stdio::stderr(), way: None }
    }

    pub(super) async fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let descriptor = self.descriptor;
        if bytes.is_empty() || (bytes.len() <= SMALL && is_ready(descriptor, PollFlags::OUT)) {
            return write_all(descriptor, &bytes);
        }
        let written = match self.way.get_or_insert_with(|| Way::to(descriptor)) {
            Way::Direct => return write_all(descriptor, &bytes),
            Way::WhenReady(watched) => write_when_ready(watched, &bytes).await,
            Way::ByThread => 0,
        };
        if written == bytes.len() {
            return Ok(());
        }
        // If the descriptor is at fault, and not the kernel's age, a plain write will say so.
        self.way = Some(Way::ByThread);
        tokio::task::spawn_blocking(move || write_all(descriptor, &bytes[written..])).await?
    }
}

impl Way {
    fn to(descriptor: BorrowedFd<'static>) -> Self {
        match fstat(descriptor).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::RegularFile) => Self::Direct,
            Ok(FileType::CharacterDevice) if !rustix::termios::isatty(descriptor) => Self::Direct,
            Ok(FileType::Fifo | FileType::Socket) => {
                pipe::enlarge(descriptor);
                // SAFETY: both outputs stay open, and the same, for the life of the process.
                let watched =
                    unsafe { AsyncFd::register_with_interest(descriptor, Interest::WRITABLE) };
                watched.map_or(Self::ByThread, Self::WhenReady)
            }
            _ => Self::ByThread,
        }
    }
}

/// Returns how much was written before any error.
async fn write_when_ready(watched: &AsyncFd<BorrowedFd<'static>>, bytes: &[u8]) -> usize {
    let mut written = 0;
    while written < bytes.len()
        && let Ok(mut ready) = watched.writable().await
    {
        match pipe::write_now(*watched.get_ref(), &bytes[written..]) {
            Ok(count) => written += count,
            Err(Errno::AGAIN) if !ready.ready().is_write_closed() => ready.clear_ready(),
            Err(_) => break,
        }
    }
    written
}

#[cfg(target_os = "linux")]
mod pipe {
    use rustix::io::{ReadWriteFlags, pwritev2};
    use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};

    use super::*;

    const BULK_PIPE: usize = 512 << 10;
    const CURRENT_OFFSET: u64 = u64::MAX;

    /// A larger pipe wakes its reader less often.
    pub(super) fn enlarge(descriptor: BorrowedFd) {
        if fcntl_getpipe_size(descriptor).is_ok_and(|size| size < BULK_PIPE) {
            let _ = fcntl_setpipe_size(descriptor, BULK_PIPE);
        }
    }

    pub(super) fn write_now(descriptor: BorrowedFd, bytes: &[u8]) -> Result<usize, Errno> {
        pwritev2(descriptor, &[io::IoSlice::new(bytes)], CURRENT_OFFSET, ReadWriteFlags::NOWAIT)
    }
}

#[cfg(not(target_os = "linux"))]
mod pipe {
    use super::*;

    pub(super) fn enlarge(_: BorrowedFd) {}

    pub(super) fn write_now(_: BorrowedFd, _: &[u8]) -> Result<usize, Errno> {
        Err(Errno::NOTSUP)
    }
}

pub(super) fn is_ready(descriptor: BorrowedFd, what: PollFlags) -> bool {
    poll(&mut [PollFd::new(&descriptor, what)], Some(&Timespec::default())) == Ok(1)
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
