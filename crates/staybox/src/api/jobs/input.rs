//! A job's stdin and its terminal.

use staybox_protocol::{CHUNK, Channel, Item, JobAction, JobReply, Reply, TerminalSize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Job, status_in, with_hint};
use crate::base::error::{Error, ErrorKind, Result};

/// How a job takes input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobInput {
    /// Whether it is running, with a stdin that can be written to.
    pub is_open: bool,
    /// Whether it runs on a terminal.
    pub is_terminal: bool,
    /// Where its log ended when the latest input began, whoever wrote that. Zero before any.
    pub offset: u64,
}

impl Job {
    /// Writes to its stdin, waiting while the job is behind with reading.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidInput`] if the job is over, if it was started without
    /// [`piped_stdin`](crate::Command::piped_stdin), or if that has been closed.
    pub async fn write_stdin(&self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let bytes = bytes.into();
        self.copy_to_stdin(bytes.as_slice()).await
    }

    /// The same with all that `source` gives, as one input. Other writers wait meanwhile.
    pub async fn copy_to_stdin(&self, mut source: impl AsyncRead + Unpin) -> Result<()> {
        let mut call = self.ask(JobAction::Write).await?;
        let sender = call.sender.clone();
        let copy = async {
            loop {
                let mut bytes = Vec::with_capacity(CHUNK);
                if source.read_buf(&mut bytes).await? == 0 {
                    return std::io::Result::Ok(sender.eof().await);
                } else if let Err(closed) = sender.data(Channel::Main, bytes).await {
                    return Ok(Err(closed));
                }
            }
        };
        // If the guest stops listening, its answer says why.
        let answer = tokio::select! {
            answer = call.next() => answer,
            Err(cause) = copy => return Err(Error::io("cannot read the job's input", cause)),
        };
        let answer = answer.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => error.with_hint(
                "a job takes input if it was started with `--stdin` or `-t`, until that is closed",
            ),
            _ => with_hint(error),
        });
        status_in(answer?, &call).map(drop)
    }

    /// Ends its stdin, after the writes that are under way. Doing so twice is no error.
    pub async fn close_stdin(&self) -> Result<()> {
        let mut call = self.ask(JobAction::CloseInput).await?;
        status_in(call.next().await.map_err(with_hint)?, &call).map(drop)
    }

    /// Whether and how it takes input.
    pub async fn input(&self) -> Result<JobInput> {
        let mut call = self.ask(JobAction::Input).await?;
        let Reply::Job(JobReply::Input { is_open, is_terminal, offset }) =
            call.reply().await.map_err(with_hint)?
        else {
            return Err(call.unexpected());
        };
        status_in(Item::Reply(call.reply().await?), &call)?;
        Ok(JobInput { is_open, is_terminal, offset })
    }

    /// Resizes its [terminal](crate::Command::terminal), if it has one.
    pub async fn resize(&self, rows: u16, columns: u16) -> Result<()> {
        self.promptly(JobAction::Resize(TerminalSize { rows, columns })).await.map(drop)
    }
}
