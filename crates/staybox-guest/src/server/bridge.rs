//! The bridge: relays an engine exec's stdio to the guest's socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::stdio::{stdin, stdout};
use staybox_protocol::CHUNK;

use crate::sys::socket;

/// How long a guest that is starting may take to listen.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// Relays until either side ends. `prepare` runs before each attempt to connect.
pub fn run(prepare: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let socket = connect(prepare)?;
    relay(stdin(), stdout(), socket.as_fd())
}

fn connect(prepare: impl Fn() -> io::Result<()>) -> io::Result<UnixStream> {
    let start = Instant::now();
    loop {
        prepare()?;
        match UnixStream::connect(socket::path()) {
            Ok(socket) => return Ok(socket),
            Err(error) if start.elapsed() > CONNECT_DEADLINE => {
                let message = format!("cannot connect to {}: {error}", socket::path());
                return Err(io::Error::other(message));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 8),
        }
    }
}

fn relay(input: BorrowedFd, output: BorrowedFd, socket: BorrowedFd) -> io::Result<()> {
    for descriptor in [input, output, socket] {
        ioctl_fionbio(descriptor, true)?;
    }
    // Only a matter of speed, and the output may be no pipe.
    let _ = rustix::pipe::fcntl_setpipe_size(output, 2 * CHUNK);
    let mut directions = [Direction::new(input, socket), Direction::new(socket, output)];
    loop {
        let mut awaited = directions.each_ref().map(Direction::awaited);
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
        for (direction, awaited) in directions.iter_mut().zip(awaited) {
            if !awaited.revents().is_empty() && !direction.advance() {
                return Ok(());
            }
        }
    }
}

struct Direction<'a> {
    from: BorrowedFd<'a>,
    to: BorrowedFd<'a>,
    buffer: Vec<u8>,
    written: usize,
}

impl<'a> Direction<'a> {
    fn new(from: BorrowedFd<'a>, to: BorrowedFd<'a>) -> Self {
        Self { from, to, buffer: Vec::with_capacity(2 * CHUNK), written: 0 }
    }

    fn awaited(&self) -> PollFd<'a> {
        if self.written == self.buffer.len() {
            PollFd::from_borrowed_fd(self.from, PollFlags::IN)
        } else {
            PollFd::from_borrowed_fd(self.to, PollFlags::OUT)
        }
    }

    /// Moves what can be moved without waiting. False once either end has gone.
    fn advance(&mut self) -> bool {
        if self.written == self.buffer.len() {
            self.buffer.clear();
            self.written = 0;
            match read(self.from, spare_capacity(&mut self.buffer)) {
                Ok(1..) => {}
                other => return other == Err(Errno::AGAIN),
            }
        }
        match write(self.to, &self.buffer[self.written..]) {
            Ok(written) => self.written += written,
            Err(error) => return error == Errno::AGAIN,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_stalled_direction_does_not_hold_up_the_other() {
        let (input, mut host_writes) = io::pipe().unwrap();
        let (_host_never_reads, output) = io::pipe().unwrap();
        let (socket, mut guest) = UnixStream::pair().unwrap();
        let bridge =
            std::thread::spawn(move || relay(input.as_fd(), output.as_fd(), socket.as_fd()));

        guest.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        while guest.write(&[0; CHUNK]).is_ok() {}
        host_writes.write_all(b"cancel").unwrap();
        let mut heard = [0; 6];
        guest.read_exact(&mut heard).unwrap();
        assert_eq!(&heard, b"cancel");

        drop(host_writes);
        bridge.join().unwrap().unwrap();
    }
}
