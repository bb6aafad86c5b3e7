//! Waiting for a job to be ready: for text in its output, or for a port.

use std::time::Duration;

use staybox_protocol::{Item, JobAction, JobReply, Reply};
use tokio::time::{sleep, timeout};

use super::logs::{Log, LogChunk, Logs};
use super::search::Search;
use super::{Job, status_in, with_hint};
use crate::base::error::{Error, ErrorKind, Result};

/// How often a log is looked at that only the leftovers of a job still write to.
const POLL: Duration = Duration::from_millis(100);
/// A wait for a port has at least this long, so that it looks once.
const ONE_LOOK: Duration = Duration::from_millis(250);

/// What came of [`Job::wait_for_text`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the text may not have been found"]
pub struct TextWait {
    /// If not, the log's status says whether the job is over.
    pub found: bool,
    /// The output that was searched, up to the end of the line that matched: its last MiB.
    pub log: Log,
}

impl Job {
    /// Waits until its output matches a regular expression, until it has no process left, or for as
    /// long as `limit`.
    ///
    /// It searches from `offset`, or else from the job's latest input, so that a prompt is not
    /// mistaken for the one before it. `^` and `$` match at each line, and at the end of what has
    /// come so far. A match may span up to 64 KiB.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let pdb = sandbox.shell("python -m pdb app.py").piped_stdin().start_job().await?;
    /// let limit = std::time::Duration::from_secs(10);
    /// assert!(pdb.wait_for_text(r"\(Pdb\) $", None, limit).await?.found);
    /// pdb.write_stdin("next\n").await?;
    /// println!("{}", pdb.wait_for_text(r"\(Pdb\) $", None, limit).await?.log.text());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidInput`] for a pattern that the `regex` crate does not accept.
    pub async fn wait_for_text(
        &self,
        pattern: &str,
        offset: Option<u64>,
        limit: impl Into<Option<Duration>>,
    ) -> Result<TextWait> {
        let limit = limit.into().unwrap_or(Duration::MAX);
        let mut search = Search::new(pattern)?;
        search.start_at(match offset {
            Some(offset) => offset,
            None => self.input().await?.offset,
        });
        // What is there already is searched however short the limit.
        let found = scan(self.logs(), &mut search).await?
            || timeout(limit, self.scan_to_the_end(&mut search)).await.unwrap_or(Ok(false))?;
        let LogChunk { offset, bytes, dropped } = search.finish();
        Ok(TextWait { found, log: Log { offset, bytes, dropped, status: self.status().await? } })
    }

    /// Waits until anything in the sandbox listens on this TCP port, and says whether it does. It
    /// gives up when the job has no process left, or after `limit`. It makes no connection.
    pub async fn wait_for_port(
        &self,
        port: u16,
        limit: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        let limit = limit.into().unwrap_or(Duration::MAX).max(ONE_LOOK);
        if port == 0 {
            return Err(Error::new(ErrorKind::InvalidInput, "nothing can listen on port 0")
                .with_hint(
                    "to learn which port a server chose, wait for the text that it prints",
                ));
        }
        let mut call = self.ask(JobAction::WaitForPort(port)).await?;
        let Ok(answer) = timeout(limit, call.next()).await else { return Ok(false) };
        match answer.map_err(with_hint)? {
            Item::Reply(Reply::Job(JobReply::Listening)) => Ok(true),
            end => status_in(end, &call).map(|_| false),
        }
    }

    async fn scan_to_the_end(&self, search: &mut Search) -> Result<bool> {
        // Following ends with the main process, and a server may outlive that.
        while !scan(self.logs().follow(), search).await? {
            if !self.status().await?.has_processes {
                return scan(self.logs(), search).await;
            }
            sleep(POLL).await;
        }
        Ok(true)
    }
}

async fn scan(logs: Logs, search: &mut Search) -> Result<bool> {
    let mut reader = logs.offset(search.next_offset()).open().await?;
    while let Some(chunk) = reader.next().await? {
        if search.feed(chunk) {
            return Ok(true);
        }
    }
    Ok(false)
}
