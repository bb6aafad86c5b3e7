//! A command that is running.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use staybox_protocol::{Channel, Control, Item, Reply, Request, Sender, TerminalSize};
use tokio::runtime::Handle;

use super::backstop::Backstop;
use super::output::Capture;
use super::{Command, Exit, Output};
use crate::base::error::{Error, Result};
use crate::transport::call::Call;

/// What a running command does next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// It wrote these bytes to stdout. They may end in the middle of a line or a character.
    Stdout(Vec<u8>),
    /// It wrote these bytes to stderr.
    Stderr(Vec<u8>),
    /// It is over, and all of its output has been read.
    Exit(Exit),
}

/// A running command. Dropping it before the end kills the command's whole process tree.
///
/// A command whose output is not read is held up, as by a full pipe. So write a large stdin from
/// one task, and read from another.
#[must_use = "dropping it kills the command"]
pub struct Child {
    state: State,
    stdin: Option<Stdin>,
    controller: Controller,
    backstop: Backstop,
    output_limit: usize,
    directory: Option<PathBuf>,
}

enum State {
    Running(Call),
    Over(Result<Exit>),
}

impl Child {
    pub(super) async fn start(command: Command) -> Result<Self> {
        let Command { sandbox, request, input, output_limit, .. } = command;
        let (timeout, has_stdin) = (request.timeout_millis, request.stdin);
        let mut call = sandbox.call(&Request::Run(request)).await?;
        if call.reply().await? != Reply::Started {
            return Err(call.unexpected());
        }
        let mut stdin = has_stdin.then(|| Stdin::new(call.sender.clone()));
        if let Some(bytes) = input
            && let Some(mut stdin) = stdin.take()
        {
            // It fails only when the command is over, which the reader learns too.
            tokio::spawn(async move { stdin.write(bytes).await });
        }
        Ok(Self {
            stdin,
            controller: Controller(call.sender.clone()),
            state: State::Running(call),
            backstop: Backstop::new(timeout.map(Duration::from_millis)),
            output_limit,
            directory: None,
        })
    }

    /// Its stdin, if that is [piped](Command::piped_stdin) and has not been taken.
    pub fn take_stdin(&mut self) -> Option<Stdin> {
        self.stdin.take()
    }

    /// A way to signal it from any task.
    pub fn controller(&self) -> Controller {
        self.controller.clone()
    }

    /// Once it has ended in a [session](Command::session), where the next command there will start.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// Waits for its next output or its end. After the end, or an error, it repeats that.
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Event> {
        let call = match &mut self.state {
            State::Running(call) => call,
            State::Over(end) => return end.clone().map(Event::Exit),
        };
        let next = async {
            loop {
                match call.next().await? {
                    Item::Reply(Reply::Directory(path)) if self.directory.is_none() => {
                        self.directory = Some(OsString::from_vec(path).into());
                    }
                    item => return Ok(item),
                }
            }
        };
        let end = match self.backstop.wait(next).await {
            Ok(Item::Data(channel, bytes)) => match self.backstop.received(bytes.len()) {
                Ok(()) if channel == Channel::Main => return Ok(Event::Stdout(bytes)),
                Ok(()) => return Ok(Event::Stderr(bytes)),
                Err(error) => Err(error),
            },
            Ok(Item::Reply(Reply::Exited(exit))) => Ok(Exit::from_guest(exit)),
            Ok(_) => Err(call.unexpected()),
            Err(error) => Err(error),
        };
        call.sender.close();
        self.state = State::Over(end.clone());
        end.map(Event::Exit)
    }

    /// Waits for its end, and discards the output that has not been read. A stdin that has not
    /// been taken is closed first.
    pub async fn wait(&mut self) -> Result<Exit> {
        self.read_to_end(|_, _| {}).await
    }

    /// Like [`wait`](Self::wait), but collects that output.
    pub async fn output(mut self) -> Result<Output> {
        let [mut stdout, mut stderr] = [self.output_limit; 2].map(Capture::new);
        let keep = |channel, bytes: &[u8]| match channel {
            Channel::Main => stdout.push(bytes),
            Channel::Stderr => stderr.push(bytes),
        };
        let exit = self.read_to_end(keep).await?;
        let ((stdout, stdout_dropped), (stderr, stderr_dropped)) =
            (stdout.finish(), stderr.finish());
        let directory = self.directory.take();
        Ok(Output { exit, stdout, stderr, stdout_dropped, stderr_dropped, directory })
    }

    async fn read_to_end(&mut self, mut keep: impl FnMut(Channel, &[u8])) -> Result<Exit> {
        self.stdin = None;
        loop {
            match self.next().await? {
                Event::Stdout(bytes) => keep(Channel::Main, &bytes),
                Event::Stderr(bytes) => keep(Channel::Stderr, &bytes),
                Event::Exit(exit) => return Ok(exit),
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // A controller or a stdin that lives on would keep the stream open.
        self.controller.0.close();
    }
}

/// Signals a running command. Each call returns at once, and does nothing after the command's end.
#[derive(Clone)]
pub struct Controller(Sender);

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

    /// Resizes its [terminal](Command::terminal).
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

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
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
