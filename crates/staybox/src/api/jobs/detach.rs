//! A command that goes on as a job.

use tokio::time::timeout;

use super::Job;
use crate::api::command::{Child, Detaching, Event};
use crate::base::error::Result;
use crate::base::wait::DEADLINE;
use crate::transport::call;

/// Far more than a command's pipes and its stream's window hold.
const MOST_UNREAD: usize = 16 << 20;

/// What came of [`Child::detach`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Detached {
    /// What it had written that had not been read, stdout and stderr together.
    pub output: Vec<u8>,
    /// The job, whose log begins after that output. If there is none, go on reading the child.
    pub job: Option<Job>,
}

impl Child {
    /// Lets it go on as a [`Job`], which dropping the child no longer kills.
    ///
    /// As for any job, only a timeout given to [`Command::timeout`](crate::Command::timeout) still
    /// applies. When it ends it changes its [session](crate::Command::session) as it would have,
    /// unless another command has changed that meanwhile.
    ///
    /// It stays in the foreground if it ends first, if it has a stdin, if the sandbox's disk is
    /// full, or if an older staybox started the sandbox.
    pub async fn detach(&mut self) -> Result<Detached> {
        let sandbox = self.origin.sandbox.clone();
        self.ask_to_detach(0);
        let mut output = Vec::new();
        let answer = async {
            while self.detaching() == Detaching::Asked && output.len() < MOST_UNREAD {
                match self.step().await? {
                    Some(Event::Stdout(bytes) | Event::Stderr(bytes)) => output.extend(bytes),
                    Some(Event::Exit(_)) | None => break,
                }
            }
            Result::<()>::Ok(())
        };
        timeout(DEADLINE, answer).await.map_err(|_| call::silent())??;
        let job = match self.detaching() {
            Detaching::Done(id) => Some(sandbox.job(id)),
            _ => None,
        };
        Ok(Detached { output, job })
    }
}
