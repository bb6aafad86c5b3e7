//! A project's set-up commands, once for a container, and its start commands, once for a start.
//! The sandbox keeps the count, so it holds for every client.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use staybox_protocol::layout::STATE_DIR;
use staybox_protocol::{
    Channel, Command, FileAction, FileRequest, Item, JobRequest, Program, Reply, Request,
};
use tokio::time::timeout;

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::notice::Notice;
use crate::base::progress::Progress;
use crate::base::wait::DEADLINE;
use crate::lifecycle::caller::Caller;
use crate::model::spec::project::{Step, Taken, fill};
use crate::transport::call::{self, Call};
use crate::transport::connection::Connection;

/// How long one command may take.
pub(super) const LIMIT: Duration = Duration::from_secs(3600);
const MAX_COUNT_BYTES: usize = 1024;

/// How far they have come. This is a stored format, and its version is in its file's name.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Count {
    /// The set-up commands that have succeeded.
    done: usize,
    /// Whether the next has failed, and was not merely cut short.
    failed: bool,
    /// The boot number for which the start commands have run.
    started: Option<u64>,
}

pub(super) struct Setup<'a> {
    pub caller: Caller<'a>,
    pub connection: &'a Connection,
    pub variables: Vec<(OsString, OsString)>,
}

impl Setup<'_> {
    /// A command that fails now is an error. One that failed before is named, and left at that,
    /// so that the sandbox can be used to find out why.
    pub async fn run(&self, taken: &Taken) -> Result<Option<String>> {
        if taken.setup.is_empty() && taken.start.is_empty() {
            return Ok(None);
        }
        let mut count =
            timeout(DEADLINE, self.read_count()).await.map_err(|_| call::silent())??;
        while let Some(step) = taken.setup.get(count.done) {
            if count.failed {
                return Ok(Some(step.key.clone()));
            }
            let failure = self.set_up(step, taken).await?;
            (count.done, count.failed) =
                (count.done + usize::from(failure.is_none()), failure.is_some());
            self.write_count(&count).await?;
            failure.map_or(Ok(()), Err)?;
        }
        if count.started.replace(self.connection.boot) != count.started {
            self.write_count(&count).await?;
            for step in &taken.start {
                if let Err(error) = self.start(step, taken).await {
                    self.caller
                        .context
                        .notifier
                        .warn(format!("cannot start the project's `{}`: {error}", step.key));
                }
            }
        }
        Ok(None)
    }

    /// Gives the command's own failure. One that was cut short is an `Err`, and runs again.
    async fn set_up(&self, step: &Step, taken: &Taken) -> Result<Option<Error>> {
        let (key, notifier) = (printable(&step.key), &self.caller.context.notifier);
        let command =
            Command { timeout_millis: Some(LIMIT.as_secs() * 1000), ..self.command(step, taken)? };
        notifier.send(Notice::Progress(format!("running the project's `{key}`")));
        let mut output = Progress::new(notifier);
        let request = Request::Run(command);
        let request = self.caller.for_guest(&request, self.connection.version)?;
        let running = timeout(LIMIT + DEADLINE, super::run(self.connection, &request, &mut output));
        let (what, cause) = match running.await.map_err(|_| call::silent())? {
            Ok(exit) if exit.code == 0 => {
                output.finish();
                return Ok(None);
            }
            Ok(exit) if exit.timed_out => ("took an hour".to_owned(), output.finish()),
            Ok(exit) if exit.out_of_memory => ("ran out of memory".to_owned(), output.finish()),
            Ok(exit)
                if matches!(exit.signal, Some(libc::SIGKILL | libc::SIGTERM | libc::SIGHUP)) =>
            {
                return Err(Error::new(
                    ErrorKind::Lost,
                    format!("the project's `{key}` was killed"),
                )
                .with_hint("the next command runs it again"));
            }
            Ok(exit) => (format!("failed with status {}", exit.code), output.finish()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ("cannot run".to_owned(), error.to_string())
            }
            Err(error) => return Err(error),
        };
        let mut hint = format!(
            "the sandbox can be used without it; `staybox reset` runs the set-up again, \
             and `--from-skip {key}` leaves this out"
        );
        if self.caller.spec.mounts.is_empty() {
            hint.push_str("; if it needs the project's files, add --here");
        }
        let error =
            Error::new(ErrorKind::Image, format!("the project's `{key}` {what}")).with_hint(hint);
        Ok(Some(if cause.is_empty() { error } else { error.caused_by(cause) }))
    }

    async fn start(&self, step: &Step, taken: &Taken) -> Result<()> {
        let request =
            Request::Job(JobRequest::Start { command: self.command(step, taken)?, input: None });
        let request = self.caller.for_guest(&request, self.connection.version)?;
        Call::start(self.connection, &request, None)?.reply().await.map(drop)
    }

    fn command(&self, step: &Step, taken: &Taken) -> Result<Command> {
        let words = step
            .argv
            .iter()
            .map(|word| fill(word, &self.caller.context.settings.env).map(Vec::from));
        let argv = words.collect::<Result<_, _>>().map_err(|name| {
            let message = format!("the project's `{}` needs the variable `{name}`", step.key);
            Error::new(ErrorKind::InvalidInput, printable(&message)).with_hint("give it with -e")
        })?;
        let pair = |(name, value): &(OsString, OsString)| {
            (name.as_bytes().into(), value.as_bytes().into())
        };
        Ok(Command {
            directory: taken.directory.clone().map(Vec::from),
            env: self.variables.iter().map(pair).collect(),
            merge_stderr: true,
            ..Command::new(Program::Argv(argv))
        })
    }

    fn count_file(&self, action: FileAction) -> Result<Call> {
        let path = format!("{STATE_DIR}/setup-1.json").into();
        let request = FileRequest { user: Some("0:0".to_owned()), path, action };
        Call::start(self.connection, &Request::File(request), None)
    }

    async fn read_count(&self) -> Result<Count> {
        let mut call =
            self.count_file(FileAction::Read { offset: 0, length: MAX_COUNT_BYTES as u64 })?;
        let mut json = Vec::new();
        while json.len() < MAX_COUNT_BYTES {
            match call.next().await {
                Ok(Item::Data(_, bytes)) => json.extend(bytes),
                Ok(Item::Reply(Reply::Done)) => break,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(error) => return Err(error),
            }
        }
        Ok(serde_json::from_slice(&json).unwrap_or_default())
    }

    async fn write_count(&self, count: &Count) -> Result<()> {
        let mut call = self.count_file(FileAction::Write)?;
        call.reply().await?;
        // If the guest stops listening, its answer says why.
        let send = async {
            call.sender.data(Channel::Main, serde_json::to_vec(count).unwrap_or_default()).await?;
            call.sender.eof().await
        };
        let _ = timeout(DEADLINE, send).await;
        call.reply().await.map(drop)
    }
}
