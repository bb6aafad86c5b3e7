//! Forwards standard input. It is read only when it has something, so no thread waits on it.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::fs::{FileType, fstat, stat};
use rustix::io::Errno;
use rustix::stdio::stdin;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::sink::is_ready;
use crate::output;

const READ_SIZE: usize = 128 << 10;
const FOREGROUND_POLL: Duration = Duration::from_millis(200);

/// False for `/dev/null`, which the sandbox has too.
pub(super) fn can_have_data() -> bool {
    let Ok(input) = fstat(stdin()) else { return false };
    FileType::from_raw_mode(input.st_mode) != FileType::CharacterDevice
        || !stat("/dev/null").is_ok_and(|null| null.st_rdev == input.st_rdev)
}

/// Returns at the end of the input, or of the command.
pub(super) async fn forward(mut command: staybox::Stdin) {
    // SAFETY: standard input stays open, and the same, for the life of the process.
    let watched = unsafe { AsyncFd::register_with_interest(stdin(), Interest::READABLE) }.ok();
    loop {
        let bytes = match &watched {
            Some(watched) => read_when_ready(watched).await,
            // A file, or a device that cannot be waited for.
            None => tokio::task::spawn_blocking(read).await.unwrap_or_else(|it| Err(it.into())),
        };
        match bytes {
            Ok(bytes) if bytes.is_empty() => return,
            Ok(bytes) => {
                if command.write(bytes).await.is_err() {
                    return;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // What `nohup` leaves as standard input cannot be read, on purpose.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::BADF) => return,
            Err(error) => return output::warn(format_args!("cannot read standard input: {error}")),
        }
    }
}

async fn read_when_ready(watched: &AsyncFd<BorrowedFd<'static>>) -> io::Result<Vec<u8>> {
    loop {
        let mut ready = watched.readable().await?;
        if !is_ready(stdin(), PollFlags::IN) {
            ready.clear_ready();
        } else if is_in_background() {
            // What was typed is for the foreground job, and reading it would suspend this one.
            tokio::time::sleep(FOREGROUND_POLL).await;
        } else {
            return read();
        }
    }
}

fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

fn read() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(READ_SIZE);
    rustix::io::retry_on_intr(|| rustix::io::read(stdin(), spare_capacity(&mut bytes)))?;
    Ok(bytes)
}
