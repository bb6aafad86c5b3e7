//! Jobs: commands that run in the background, for any process to look at.

mod detach;
mod input;
mod logs;
mod search;
mod status;
mod wait;

use std::time::Duration;

pub use detach::Detached;
pub use input::JobInput;
pub use logs::{Log, LogChunk, LogReader, Logs};
pub use status::{JobState, JobStatus};
use staybox_protocol::{Item, JobAction, JobReply, JobRequest};
use staybox_protocol::{Reply, Request};
use tokio::time::timeout;
pub use wait::TextWait;

use crate::api::command::Command;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wait::DEADLINE;
use crate::transport::call::{self, Call};

/// A listing is refused beyond this. The default limit on processes is 1,024.
const MAX_LISTED: usize = 32_768;

impl Sandbox {
    /// The job with this id, whoever started it. Whether it exists shows when it is used.
    pub fn job(&self, id: u64) -> Job {
        Job { sandbox: self.clone(), id }
    }

    /// The running jobs and the last 200 finished ones, oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobStatus>> {
        let mut call = self.call(&Request::Job(JobRequest::List)).await?;
        let gather = async {
            let mut jobs = Vec::new();
            loop {
                match call.reply().await? {
                    Reply::Done => return Ok(jobs),
                    _ if jobs.len() == MAX_LISTED => return Err(call.unexpected()),
                    reply => jobs.push(status_in(Item::Reply(reply), &call)?),
                }
            }
        };
        timeout(DEADLINE, gather).await.map_err(|_| call::silent())?
    }
}

/// A command in the background, begun by [`Command::start_job`](crate::Command::start_job).
///
/// This is only a name for it: the job runs on when the handle and its process are gone. Its log
/// and its status last through sleep, and go with the container.
///
/// ```no_run
/// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
/// let id = sandbox.shell("npm run dev").start_job().await?.id();
///
/// // Later, in any process:
/// let job = sandbox.job(id);
/// let log = job.logs().tail(20).read().await?;
/// println!("{}", log.text());
/// job.kill().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Job {
    sandbox: Sandbox,
    id: u64,
}

impl Command {
    /// Starts it in the background, as a [`Job`] that outlives this handle and this process.
    ///
    /// Its stdout and stderr go to one log. The configured timeout does not apply to it; one given
    /// to [`timeout`](Self::timeout) does. A [piped stdin](Self::piped_stdin) is written through
    /// [`Job::write_stdin`]. Bytes given to [`stdin`](Self::stdin) count toward the 8 MiB that a
    /// command may take.
    pub async fn start_job(self) -> Result<Job> {
        let (sandbox, command, input) = self.into_job()?;
        let mut call = sandbox.call(&Request::Job(JobRequest::Start { command, input })).await?;
        let id = status_in(Item::Reply(call.reply().await?), &call)?.id;
        Ok(Job { sandbox, id })
    }
}

impl Job {
    /// Its number. They count from 1, and a container never uses one twice.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// How it is now.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if there is no such job, as from every other method.
    pub async fn status(&self) -> Result<JobStatus> {
        self.promptly(JobAction::Status).await
    }

    /// Waits until its main process has ended, or for as long as `limit`. If that passes first,
    /// the job runs on, and the status says so.
    pub async fn wait(&self, limit: impl Into<Option<Duration>>) -> Result<JobStatus> {
        let limit = limit.into().unwrap_or(Duration::MAX);
        let mut call = self.ask(JobAction::Wait).await?;
        match timeout(limit, call.next()).await {
            Ok(item) => status_in(item.map_err(with_hint)?, &call),
            Err(_) => self.status().await,
        }
    }

    /// Kills its whole process tree, with whatever a main process that has ended left running.
    /// When this returns they are gone, and their ports are free.
    pub async fn kill(&self) -> Result<JobStatus> {
        self.promptly(JobAction::Kill).await
    }

    /// Its stdout and stderr, in the order in which they were written.
    pub fn logs(&self) -> Logs {
        Logs::new(self.clone())
    }

    async fn ask(&self, action: JobAction) -> Result<Call> {
        self.sandbox.call(&Request::Job(JobRequest::Act(self.id, action))).await
    }

    async fn promptly(&self, action: JobAction) -> Result<JobStatus> {
        let mut call = self.ask(action).await?;
        status_in(Item::Reply(call.reply().await.map_err(with_hint)?), &call)
    }
}

fn status_in(item: Item, call: &Call) -> Result<JobStatus> {
    match item {
        Item::Reply(Reply::Job(JobReply::Status(info))) => JobStatus::from_guest(info),
        _ => None,
    }
    .ok_or_else(|| call.unexpected())
}

fn with_hint(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => error.with_hint(
            "`staybox job ls` lists the jobs; a container keeps the last 200 that have finished, \
             and they go with it",
        ),
        _ => error,
    }
}
