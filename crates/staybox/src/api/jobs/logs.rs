//! Reading a job's output.

use std::borrow::Cow;
use std::fmt;

use staybox_protocol::{Channel, Item, JobAction, JobReply, LogRange, Reply};
use tokio::time::timeout;

use super::{Job, JobStatus, status_in, with_hint};
use crate::base::error::Result;
use crate::base::wait::DEADLINE;
use crate::transport::call::{self, Call};

/// What a sandbox keeps of one job's output.
const KEPT: u64 = 16 << 20;

/// A part of a job's log that has yet to be read. By default it is all that there is now.
///
/// Offsets count from the job's first byte. They stay valid when the log passes 16 MiB and its
/// oldest bytes are dropped.
///
/// ```no_run
/// # async fn example(job: staybox::Job) -> staybox::Result<()> {
/// let first = job.logs().read().await?;
/// let news = job.logs().offset(first.next_offset()).read().await?;
///
/// let mut reader = job.logs().tail(10).follow().open().await?;
/// while let Some(chunk) = reader.next().await? {
///     print!("{}", String::from_utf8_lossy(&chunk.bytes));
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is read until `read` or `open`"]
pub struct Logs {
    job: Job,
    range: LogRange,
}

impl Logs {
    pub(super) fn new(job: Job) -> Self {
        Self { job, range: LogRange::default() }
    }

    /// Begins no earlier than this offset.
    pub fn offset(mut self, offset: u64) -> Self {
        self.range.offset = offset;
        self
    }

    /// Begins no earlier than this many lines before the end.
    pub fn tail(mut self, lines: u64) -> Self {
        self.range.last_lines = Some(lines);
        self
    }

    /// Begins no earlier than this many bytes before the end.
    pub fn newest(mut self, bytes: u64) -> Self {
        self.range.last_bytes = Some(bytes);
        self
    }

    /// Ends after this many bytes.
    pub fn limit(mut self, bytes: u64) -> Self {
        self.range.limit = Some(bytes);
        self
    }

    /// Goes on with new output until the job's main process ends.
    pub fn follow(mut self) -> Self {
        self.range.follow = true;
        self
    }

    /// Collects it, up to 16 MiB. Bytes that are dropped meanwhile end it early, so that what is
    /// returned has no hole; the next read reports them.
    pub async fn read(self) -> Result<Log> {
        let (job, limit) = (self.job.clone(), self.range.limit.unwrap_or(KEPT).min(KEPT));
        let mut reader = self.limit(limit).open().await?;
        let nothing = LogChunk { offset: reader.offset, bytes: Vec::new(), dropped: 0 };
        let LogChunk { offset, mut bytes, dropped } = reader.next().await?.unwrap_or(nothing);
        while let Some(chunk) = reader.next().await?.filter(|chunk| chunk.dropped == 0) {
            bytes.extend(chunk.bytes);
        }
        let status = match reader.end {
            Some(status) => status,
            None => job.status().await?,
        };
        Ok(Log { offset, bytes, dropped, status })
    }

    /// Opens it, to be read piece by piece. A slow reader never holds the job up.
    pub async fn open(self) -> Result<LogReader> {
        let mut call = self.job.ask(JobAction::Read(self.range)).await?;
        let Reply::Job(JobReply::Offset { offset, dropped }) =
            call.reply().await.map_err(with_hint)?
        else {
            return Err(call.unexpected());
        };
        let LogRange { follow, limit, .. } = self.range;
        let left = limit.unwrap_or(u64::MAX).min(if follow { u64::MAX } else { KEPT });
        Ok(LogReader { call, follow, offset, dropped, left, end: None })
    }
}

/// A stretch of a job's log, and the job's status as of its end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// The offset of the first byte.
    pub offset: u64,
    /// It may begin or end in the middle of a line or a character.
    pub bytes: Vec<u8>,
    /// How many bytes before `offset` were asked for, and are no longer kept.
    pub dropped: u64,
    /// There is more to read if its `log_end` is past [`next_offset`](Self::next_offset).
    pub status: JobStatus,
}

impl Log {
    /// Where to go on reading.
    pub fn next_offset(&self) -> u64 {
        self.offset.saturating_add(self.bytes.len() as u64)
    }

    /// The bytes, with invalid UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// A piece of a job's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogChunk {
    /// The offset of the first byte.
    pub offset: u64,
    /// Empty only if what was asked for ends in a gap.
    pub bytes: Vec<u8>,
    /// How many bytes before `offset` were dropped before they could be read.
    pub dropped: u64,
}

/// A job's log, being read.
pub struct LogReader {
    call: Call,
    follow: bool,
    offset: u64,
    /// A gap that has not been reported.
    dropped: u64,
    /// How much more an honest guest can send.
    left: u64,
    end: Option<JobStatus>,
}

impl LogReader {
    /// The next piece, or `None` at the end. Cancel safe.
    pub async fn next(&mut self) -> Result<Option<LogChunk>> {
        let bytes = match self.follow {
            true => self.next_bytes().await?,
            false => timeout(DEADLINE, self.next_bytes()).await.map_err(|_| call::silent())??,
        };
        let (offset, dropped) = (self.offset, std::mem::take(&mut self.dropped));
        self.offset = offset.saturating_add(bytes.len() as u64);
        Ok((dropped > 0 || !bytes.is_empty()).then_some(LogChunk { offset, bytes, dropped }))
    }

    /// Empty at the end.
    async fn next_bytes(&mut self) -> Result<Vec<u8>> {
        while self.end.is_none() {
            match self.call.next().await? {
                Item::Data(Channel::Main, bytes)
                    if (1..=self.left).contains(&(bytes.len() as u64)) =>
                {
                    self.left -= bytes.len() as u64;
                    return Ok(bytes);
                }
                Item::Reply(Reply::Job(JobReply::Offset { offset, dropped })) => {
                    (self.offset, self.dropped) = (offset, self.dropped.saturating_add(dropped));
                }
                other => self.end = Some(status_in(other, &self.call)?),
            }
        }
        Ok(Vec::new())
    }
}

impl fmt::Debug for LogReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogReader").field("offset", &self.offset).finish_non_exhaustive()
    }
}
