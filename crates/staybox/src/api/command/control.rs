//! What other tasks can do to a running command: signal it, and write to it.

use std::{fmt, io};

use staybox_protocol::{Channel, Control, Sender, TerminalSize};
use tokio::runtime::Handle;

use crate::base::error::{Error, Result};

/// Signals a running command. Each call returns at once, and does nothing after the command's end.
#[derive(Clone)]
pub struct Controller(pub(super) Sender);

impl Controller {
    /// Ends it as Ctrl-C would: [`terminate`](Self::terminate) with `SIGINT`.
    pub fn interrupt(&self) {
        self.terminate(libc::SIGINT);
    }

    /// Sends a signal, by Linux's numbering, to its process group. Whatever is left of its whole
    /// process tree is killed within two seconds.
    pub fn terminate(&self, signal: i32) {
        self.0.control(Control::Interrupt(signal));
    }

    /// Kills its whole process tree now. Its output so far and its end can still be read.
    pub fn kill(&self) {
        self.0.control(Control::Kill);
    }

    /// Resizes its [terminal](crate::Command::terminal).
    pub fn resize(&self, rows: u16, columns: u16) {
        self.0.control(Control::Resize(TerminalSize { rows, columns }));
    }
}

/// A running command's stdin. Dropping it ends the input.
pub struct Stdin {
    sender: Sender,
    /// It may be dropped on a thread that has no runtime.
    runtime: Handle,
}

impl Stdin {
    pub(crate) fn new(sender: Sender) -> Self {
        Self { sender, runtime: Handle::current() }
    }

    /// Sends bytes, waiting while the command is behind with reading.
    ///
    /// # Errors
    ///
    /// If the command is over. The error's source is then a broken pipe.
    pub async fn write(&mut self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        self.sender.data(Channel::Main, bytes.into()).await.map_err(|_| {
            Error::io("cannot write to a command that is over", io::ErrorKind::BrokenPipe.into())
        })
    }

    /// Ends the input, as dropping it does.
    pub fn close(self) {}
}

impl Drop for Stdin {
    fn drop(&mut self) {
        let sender = self.sender.clone();
        self.runtime.spawn(async move { sender.eof().await });
    }
}

impl fmt::Debug for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").finish_non_exhaustive()
    }
}

impl fmt::Debug for Stdin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stdin").finish_non_exhaustive()
    }
}
