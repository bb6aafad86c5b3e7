//! A terminal of the command's own, relayed to the caller's.
//!
//! The command is in another session, which cannot share the caller's controlling terminal. Without
//! one it would have no `/dev/tty` for a prompt, and no job control.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{
    OptionalActions, Termios, isatty, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use staybox_protocol::TerminalSize;

use crate::command::open_terminal;

const PIECE: usize = 4096;
/// More pieces than a terminal holds.
const BACKLOG: usize = 64;

pub struct Relay {
    pub master: OwnedFd,
    /// Kept open, or the master would report an end whenever the command has closed its own.
    slave: OwnedFd,
    /// What the caller's terminal goes back to.
    modes: Termios,
    /// Keys that the command has yet to take. `None` once the keyboard has gone.
    typed: Option<Vec<u8>>,
}

impl Relay {
    /// `None` unless the terminal is ours alone. In a pipeline, or in the background, others use
    /// it too, and it must stay as they have set it.
    pub fn open() -> io::Result<Option<Self>> {
        if !isatty(stdout()) || tcgetpgrp(stdin()) != Ok(rustix::process::getpgrp()) {
            return Ok(None);
        }
        let (master, slave) = open_terminal(TerminalSize { rows: 0, columns: 0 })?;
        let modes = tcgetattr(stdin())?;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        ioctl_fionbio(&master, true)?;
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
        let relay = Self { master, slave, modes, typed: Some(Vec::new()) };
        relay.resize();
        Ok(Some(relay))
    }

    /// What the command gets in place of one of the caller's descriptors.
    pub fn stand_in<'a>(&'a self, own: BorrowedFd<'a>) -> BorrowedFd<'a> {
        if isatty(own) { self.slave.as_fd() } else { own }
    }

    pub fn resize(&self) {
        let _ = tcgetwinsize(stdin()).and_then(|size| tcsetwinsize(&self.master, size));
    }

    /// The command's output, and then the keys or the room for them.
    pub fn awaited(&self) -> impl Iterator<Item = PollFd<'_>> {
        let keys = self.typed.as_ref().map(|typed| match typed.is_empty() {
            true => PollFd::from_borrowed_fd(stdin(), PollFlags::IN),
            false => PollFd::new(&self.master, PollFlags::OUT),
        });
        [PollFd::new(&self.master, PollFlags::IN)].into_iter().chain(keys)
    }

    /// Shows a piece of the output, and says whether there was one.
    pub fn show(&self) -> bool {
        let mut bytes = [0; PIECE];
        let Ok(length @ 1..) = read(&self.master, &mut bytes) else { return false };
        let mut screen = io::stdout();
        // A terminal that has hung up has also sent a signal, which is passed on.
        let _ = screen.write_all(&bytes[..length]).and_then(|()| screen.flush());
        true
    }

    pub fn pass_keys(&mut self) {
        let Some(typed) = &mut self.typed else { return };
        if typed.is_empty() {
            let mut bytes = [0; PIECE];
            match read(stdin(), &mut bytes) {
                Ok(length @ 1..) => typed.extend(&bytes[..length]),
                Err(Errno::AGAIN) => {}
                _ => return self.typed = None,
            }
        }
        typed.drain(..write(&self.master, typed).unwrap_or(0));
    }

    /// Shows the last of the output, and gives the caller's terminal back.
    pub fn finish(&self) {
        (0..BACKLOG).take_while(|_| self.show()).for_each(drop);
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.modes);
    }
}
