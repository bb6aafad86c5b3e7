//! The guest's ends of a command's pipes, or of its terminal.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;

use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ioctl_fionread, read, write};
use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{
    InputModes, OptionalActions, SpecialCodeIndex, Winsize, tcgetattr, tcsetattr, tcsetwinsize,
};
use staybox_protocol::{CHUNK, Command, TerminalSize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tokio::task::spawn_local;

use crate::sys::descriptors::register;
use crate::sys::users::User;

/// A read this large shows a bulk transfer, which is worth a larger pipe.
const BULK: usize = 32 << 10;
const BULK_PIPE: usize = 4 * CHUNK;
/// More than a terminal holds. Unlike a pipe, it cannot say how much that is.
const TERMINAL_BACKLOG: usize = 128 << 10;

pub struct Stdio {
    pub stdin: Option<Input>,
    pub stdout: Output,
    /// Absent if it is merged into stdout.
    pub stderr: Option<Output>,
}

impl Stdio {
    /// Also returns the command's descriptors 0, 1 and 2.
    pub(super) fn open(command: &Command, user: &User) -> io::Result<(Self, Vec<OwnedFd>)> {
        // Opening /dev/stdout opens the pipe anew, which takes its owner's rights.
        let give = |end: OwnedFd| {
            if !user.is_the_guests() {
                let _ = fchown(&end, Some(user.uid), Some(user.gid));
            }
            end
        };
        let pipe = || pipe_with(PipeFlags::CLOEXEC);
        let is_terminal = command.terminal.is_some();

        let (out, their_out) = match command.terminal {
            Some(size) => open_terminal(size)?,
            None => pipe()?,
        };
        let their_out = give(their_out);
        let (stdin, their_in) = if !command.stdin {
            (None, File::open("/dev/null")?.into())
        } else if is_terminal {
            (Some(Input::new(out.try_clone()?, true)?), their_out.try_clone()?)
        } else {
            let (theirs, ours) = pipe()?;
            (Some(Input::new(ours, false)?), give(theirs))
        };
        let (stderr, their_err) = if is_terminal || command.merge_stderr {
            (None, their_out.try_clone()?)
        } else {
            let (ours, theirs) = pipe()?;
            (Some(Output::new(ours, false)?), give(theirs))
        };
        let stdout = Output::new(out, is_terminal)?;
        Ok((Self { stdin, stdout, stderr }, vec![their_in, their_out, their_err]))
    }

    pub(super) fn resize(&self, size: TerminalSize) {
        // A pipe has no size.
        let _ = tcsetwinsize(&self.stdout.source, window(size));
    }

    /// Ends the outputs at what has been written so far.
    pub fn seal(&self) {
        self.stdout.seal();
        self.stderr.iter().for_each(Output::seal);
    }

    /// Lets them go on with what is written afterwards.
    pub fn unseal(&self) {
        self.stdout.unseal();
        self.stderr.iter().for_each(Output::unseal);
    }

    pub fn is_terminal(&self) -> bool {
        self.stdout.is_terminal
    }

    /// Discards further output, so that processes left in the background can go on writing.
    pub fn drain_in_background(self) {
        for output in self.stderr.into_iter().chain([self.stdout]) {
            if !output.at_end.get() {
                output.unseal();
                spawn_local(async move { while output.next().await.is_some() {} });
            }
        }
    }
}

/// The master and the slave.
pub fn open_terminal(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&master, window(size))?;
    let mut modes = tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

fn window(size: TerminalSize) -> Winsize {
    Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 }
}

/// A command's stdin.
pub struct Input {
    sink: AsyncFd<OwnedFd>,
    is_terminal: bool,
    in_mid_line: bool,
}

impl Input {
    fn new(sink: OwnedFd, is_terminal: bool) -> io::Result<Self> {
        Ok(Self { sink: register(sink, Interest::WRITABLE)?, is_terminal, in_mid_line: false })
    }

    /// Waits for the command to make room. Fails once nothing is left to read it.
    pub async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.in_mid_line = bytes.last() != Some(&b'\n');
        while !bytes.is_empty() {
            let mut ready = self.sink.writable().await?;
            match write(&self.sink, bytes) {
                Ok(written) => bytes = &bytes[written..],
                // A full terminal that has hung up would be "ready" for ever.
                Err(Errno::AGAIN) if !ready.ready().is_write_closed() => ready.clear_ready(),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Ends the input. On a terminal that is a keystroke, after another to finish the line.
    pub async fn close(mut self) {
        if self.is_terminal
            && let Ok(modes) = tcgetattr(&self.sink)
        {
            let keys = [modes.special_codes[SpecialCodeIndex::VEOF]; 2];
            let _ = self.write(&keys[..1 + usize::from(self.in_mid_line)]).await;
        }
    }
}

/// A command's stdout or stderr.
pub struct Output {
    source: AsyncFd<OwnedFd>,
    is_terminal: bool,
    is_enlarged: Cell<bool>,
    at_end: Cell<bool>,
    /// Once sealed, how much is still to be delivered.
    left: Cell<Option<usize>>,
    sealed: Notify,
}

impl Output {
    fn new(source: OwnedFd, is_terminal: bool) -> io::Result<Self> {
        Ok(Self {
            source: register(source, Interest::READABLE)?,
            is_terminal,
            is_enlarged: false.into(),
            at_end: false.into(),
            left: None.into(),
            sealed: Notify::new(),
        })
    }

    /// Lets [`next`](Self::next) go on with what is written after the command's end.
    fn unseal(&self) {
        self.left.set(None);
    }

    /// Ends the output at what has been written so far.
    fn seal(&self) {
        let left = match (self.at_end.get(), self.is_terminal) {
            (true, _) => 0,
            (_, true) => TERMINAL_BACKLOG,
            _ => ioctl_fionread(&self.source).unwrap_or(0) as usize,
        };
        self.left.set(Some(left));
        self.sealed.notify_waiters();
    }

    /// The next bytes, or `None` after the last that were written before the command ended.
    /// Cancel safe.
    pub async fn next(&self) -> Option<Vec<u8>> {
        // Reading what is ready never yields, and one busy command must not starve the rest.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(left) = self.left.get() {
                let mut bytes = (left > 0).then(|| self.read(left.min(CHUNK)).ok()).flatten()?;
                bytes.truncate(left);
                self.left.set(Some(left - bytes.len()));
                return Some(bytes);
            }
            let mut ready = tokio::select! {
                biased;
                () = self.sealed.notified() => continue,
                ready = self.source.readable() => ready.ok()?,
            };
            match self.read(CHUNK) {
                Ok(bytes) => return Some(bytes),
                Err(Errno::AGAIN) if !ready.ready().is_read_closed() => ready.clear_ready(),
                Err(_) => return None,
            }
        }
    }

    /// The end of the output is an error too.
    fn read(&self, most: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::with_capacity(most);
        match read(&self.source, spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN) => return Err(Errno::AGAIN),
            Ok(0) | Err(_) => {
                self.at_end.set(true);
                return Err(Errno::PIPE);
            }
            Ok(..BULK) => bytes.shrink_to_fit(),
            Ok(_) if self.is_enlarged.replace(true) => {}
            Ok(_) => drop(fcntl_setpipe_size(&self.source, BULK_PIPE)),
        }
        Ok(bytes)
    }
}
