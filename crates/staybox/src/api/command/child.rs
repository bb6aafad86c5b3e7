//! A command that is running.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use staybox_protocol::{Channel, Control, Detach, Item, JobReply, Reply, Request};

use super::backstop::Backstop;
use super::control::{Controller, Stdin};
use super::output::Capture;
use super::{Command, Exit, Output};
use crate::api::network::Attempt;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::store::history;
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
    /// When it was started, until the gateway has been asked what it has blocked since.
    unasked_since: Option<SystemTime>,
    blocked: Vec<Attempt>,
    pub(in crate::api) origin: Origin,
    detaching: Detaching,
    noted: Option<history::Running>,
}

/// Where and how a command was started.
pub(in crate::api) struct Origin {
    pub sandbox: Sandbox,
    pub container: String,
    has_own_timeout: bool,
}

/// How far a command has come toward being a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::api) enum Detaching {
    /// Its guest is too old.
    Impossible,
    NotAsked,
    Asked,
    /// It is the job with this id.
    Done(u64),
}

enum State {
    Running(Call),
    Over(Result<Exit>),
}

impl Child {
    pub(super) async fn start(command: Command) -> Result<Self> {
        let Command { sandbox, request, input, output_limit, has_own_timeout, .. } = command;
        let (timeout, has_stdin) = (request.timeout_millis, request.stdin);
        let unasked_since = Some(SystemTime::now());
        let request = Request::Run(request);
        let (mut call, guest) = sandbox.call_if(&request, |_| Ok(())).await?;
        // This sends the request, so that the guest is at work while the history is written.
        tokio::task::yield_now().await;
        let noted = sandbox.note_start(&request);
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
            noted,
            unasked_since,
            blocked: Vec::new(),
            detaching: if guest.version < 2 { Detaching::Impossible } else { Detaching::NotAsked },
            origin: Origin { sandbox, container: guest.container, has_own_timeout },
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

    /// Once it has ended, as [`Output::blocked`].
    pub fn blocked(&self) -> &[Attempt] {
        &self.blocked
    }

    /// Waits for its next output or its end. After the end, or an error, it repeats that.
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            let Some(event) = self.step().await? else { continue };
            if let (Event::Exit(_), Some(since)) = (&event, self.unasked_since) {
                self.blocked = self.origin.sandbox.blocked_since(since).await;
                self.unasked_since = None;
            }
            return Ok(event);
        }
    }

    /// Asks the guest to make it a job, if that can be asked. `step` then brings the answer.
    pub(in crate::api) fn ask_to_detach(&mut self, last_id: u64) {
        if self.detaching == Detaching::NotAsked {
            let keeps_timeout = self.origin.has_own_timeout;
            self.controller.0.control(Control::Detach(Detach { last_id, keeps_timeout }));
            self.detaching = Detaching::Asked;
        }
    }

    pub(in crate::api) fn detaching(&self) -> Detaching {
        self.detaching
    }

    /// The next event, or `None` for the answer to a request to detach.
    pub(in crate::api) async fn step(&mut self) -> Result<Option<Event>> {
        let is_asked = self.detaching == Detaching::Asked;
        let call = match &mut self.state {
            State::Running(call) => call,
            State::Over(end) => return end.clone().map(Event::Exit).map(Some),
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
                Ok(()) if channel == Channel::Main => return Ok(Some(Event::Stdout(bytes))),
                Ok(()) => return Ok(Some(Event::Stderr(bytes))),
                Err(error) => Err(error),
            },
            Ok(Item::Reply(Reply::Exited(exit))) => Ok(Exit::from_guest(exit)),
            Ok(Item::Reply(Reply::Job(JobReply::NotDetached))) if is_asked => {
                self.detaching = Detaching::NotAsked;
                return Ok(None);
            }
            Ok(Item::Reply(Reply::Job(JobReply::Status(job)))) if is_asked => {
                let message = format!("the command goes on as job {}", job.id);
                self.state = State::Over(Err(Error::new(ErrorKind::Closed, message)));
                self.detaching = Detaching::Done(job.id);
                return Ok(None);
            }
            Ok(_) => Err(call.unexpected()),
            Err(error) => Err(error),
        };
        call.sender.close();
        if let Some(mut noted) = self.noted.take() {
            noted.exit_code = end.as_ref().ok().map(|exit| exit.code);
        }
        self.state = State::Over(end.clone());
        end.map(Event::Exit).map(Some)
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
        let (directory, blocked) = (self.directory.take(), std::mem::take(&mut self.blocked));
        Ok(Output { exit, stdout, stderr, stdout_dropped, stderr_dropped, directory, blocked })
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

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
    }
}
