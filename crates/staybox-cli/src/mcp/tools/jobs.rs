//! `job_output`, `job_send` and `job_kill`, and what `status` has to say of jobs.

use std::cmp::Reverse;
use std::time::Duration;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{ErrorKind, Job, JobState, JobStatus, Sandbox, TextWait};

use super::{Answer, Host, Refusal, seconds};
use crate::blocked;
use crate::mcp::deadline::{DUE, Deadline};
use crate::mcp::text::ending;
use crate::mcp::transcript::Transcript;
use crate::output::{printable, shortened};

const LISTED_JOBS: usize = 50;
const LISTED_COMMAND_CHARACTERS: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    /// The job's id.
    job: u64,
    /// Where in the output to start, in bytes. The default is its beginning, or with
    /// `wait_for_text`, where it stood at the last job_send.
    offset: Option<u64>,
    /// First wait for the job to end, or for the text or the port, for this many seconds at most.
    /// For those two the default is 50. Many clients give up on a call after 60.
    wait: Option<f64>,
    /// First wait until the output matches this regular expression; ^ and $ match at each line.
    wait_for_text: Option<String>,
    /// First wait until something in the sandbox listens on this TCP port.
    wait_for_port: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    /// The job's id.
    job: u64,
    /// What to send. A line break is added unless it ends in one. On a terminal, the character
    /// U+0003 is Ctrl-C.
    text: Option<String>,
    /// Then end the job's input, as Ctrl-D does.
    eof: Option<bool>,
    /// Then wait until the new output matches this regular expression, and return that output.
    wait_for_text: Option<String>,
    /// For how many seconds at most; the default is 50. Alone, it waits for the job's end.
    wait: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Kill {
    /// The job's id.
    job: u64,
}

pub(super) async fn output(host: &Host, deadline: &Deadline, args: Output) -> Answer {
    let wait = allowed_wait(args.wait, deadline)?;
    // Some models fill in every optional argument.
    let pattern = args.wait_for_text.filter(|pattern| !pattern.is_empty());
    let port = args.wait_for_port.filter(|port| *port != 0);
    if pattern.is_some() && port.is_some() {
        return Err(Refusal("Give `wait_for_text` or `wait_for_port`, not both.".into()));
    }
    let sandbox = host.sandbox().await?;
    let job = sandbox.job(args.job);
    let limit = deadline.cap(wait.unwrap_or(DUE));
    if let Some(pattern) = pattern {
        let waited = job.wait_for_text(&pattern, args.offset, limit).await;
        return Ok(searched(&sandbox, waited.map_err(explained)?).await);
    }
    let verdict = match port {
        Some(port) if job.wait_for_port(port, limit).await.map_err(explained)? => {
            format!("[Port {port} is open.]\n")
        }
        Some(port) => format!("[Nothing listens on port {port}.]\n"),
        None => String::new(),
    };
    let limit = wait.and(Some(limit)).filter(|_| port.is_none());
    read(&sandbox, &job, args.offset.unwrap_or(0), limit, &verdict).await
}

pub(super) async fn send(host: &Host, deadline: &Deadline, args: Input) -> Answer {
    let wait = allowed_wait(args.wait, deadline)?;
    let eof = args.eof == Some(true);
    let text = args.text.filter(|text| !(eof && text.is_empty()));
    if text.is_none() && !eof {
        return Err(Refusal("Give `text`, `eof` or both.".into()));
    }
    let sandbox = host.sandbox().await?;
    let job = sandbox.job(args.job);
    let offset = job.status().await.map_err(explained)?.log_end;
    let pattern = args.wait_for_text.filter(|pattern| !pattern.is_empty());
    if let Some(pattern) = &pattern {
        // Once the input has gone, it is too late to refuse the pattern.
        let _ = job.wait_for_text(pattern, Some(offset), Duration::ZERO).await?;
    }
    if let Some(text) = text {
        let line = if text.ends_with('\n') { text } else { text + "\n" };
        job.write_stdin(line).await.map_err(without_input)?;
    }
    if eof {
        job.close_stdin().await?;
    }
    let limit = deadline.cap(wait.unwrap_or(DUE));
    match (pattern, wait) {
        (Some(pattern), _) => {
            Ok(searched(&sandbox, job.wait_for_text(&pattern, Some(offset), limit).await?).await)
        }
        (None, Some(_)) => read(&sandbox, &job, offset, Some(limit), "").await,
        (None, None) => {
            Ok(format!("Sent. What job {} writes next is at offset {offset}.", args.job))
        }
    }
}

fn allowed_wait(wait: Option<f64>, deadline: &Deadline) -> Answer<Option<Duration>> {
    let wait = wait.map(|value| seconds("wait", value)).transpose()?;
    deadline.allow(wait);
    Ok(wait)
}

/// The log from `offset` on, after waiting for the job's end if there is a `limit`.
async fn read(
    sandbox: &Sandbox,
    job: &Job,
    offset: u64,
    limit: Option<Duration>,
    verdict: &str,
) -> Answer {
    let status = match limit {
        Some(limit) => job.wait(limit).await,
        None => job.status().await,
    };
    let status = status.map_err(explained)?;

    // Only what was there with that status: a job may write faster than it can be read.
    let mut offset = offset.min(status.log_end);
    let length = status.log_end - offset.max(status.log_start).min(status.log_end);
    let mut log = job.logs().offset(offset).limit(length).open().await?;
    let mut transcript = Transcript::new(sandbox);
    while let Some(chunk) = log.next().await? {
        if chunk.dropped > 0 {
            let gap = format!("[{} bytes are gone: a log keeps its newest part.]\n", chunk.dropped);
            transcript.add(gap.as_bytes()).await;
        }
        transcript.add(&chunk.bytes).await;
        offset = chunk.offset.saturating_add(chunk.bytes.len() as u64);
    }
    Ok(transcript.finish().await + verdict + &footer(sandbox, &status, offset).await)
}

/// The output in which a text was looked for.
async fn searched(sandbox: &Sandbox, TextWait { found, log, .. }: TextWait) -> String {
    let mut transcript = Transcript::new(sandbox);
    if log.dropped > 0 {
        transcript.add(format!("[{} earlier bytes are left out.]\n", log.dropped).as_bytes()).await;
    }
    transcript.add(&log.bytes).await;
    let verdict = if found { "" } else { "[The text has not come.]\n" };
    transcript.finish().await + verdict + &footer(sandbox, &log.status, log.next_offset()).await
}

async fn footer(sandbox: &Sandbox, status: &JobStatus, offset: u64) -> String {
    let blocked = blocked::for_model(sandbox, &blocked::during(sandbox, status).await);
    format!("{blocked}[Job {}: {}. Next offset: {offset}.]", status.id, state(status))
}

pub(super) async fn kill(host: &Host, args: Kill) -> Answer {
    let status = host.sandbox().await?.job(args.job).kill().await.map_err(explained)?;
    Ok(format!("Job {}: {}.", status.id, state(&status)))
}

/// Those that are running, and then the newest.
pub(super) async fn list(sandbox: &Sandbox) -> Answer {
    let mut jobs = sandbox.jobs().await?;
    jobs.sort_by_key(|job| Reverse((job.has_processes, job.id)));
    let mut text = format!("jobs: {}\n", jobs.len());
    for job in jobs.iter().take(LISTED_JOBS) {
        let command = printable(&shortened(&job.command, LISTED_COMMAND_CHARACTERS));
        text += &format!("  job {} ({}): {command}\n", job.id, state(job));
    }
    if jobs.len() > LISTED_JOBS {
        text += &format!("  and {} older ones\n", jobs.len() - LISTED_JOBS);
    }
    Ok(text)
}

fn state(job: &JobStatus) -> String {
    match (job.state, job.exit) {
        (JobState::Running, _) => "running".to_owned(),
        (JobState::Killed, _) => "killed".to_owned(),
        (JobState::Exited, Some(exit)) if job.has_processes => {
            format!("{}, and what it started is still running", ending(exit))
        }
        (JobState::Exited, Some(exit)) => ending(exit),
        _ => "interrupted when the sandbox stopped".to_owned(),
    }
}

fn explained(error: staybox::Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound => Refusal(format!("{error}\nhint: `status` lists the jobs")),
        _ => error.into(),
    }
}

fn without_input(error: staybox::Error) -> Refusal {
    match error.kind() {
        ErrorKind::InvalidInput => Refusal(format!(
            "{error}\nhint: a job takes input while it runs, if `run` was given `stdin` or `terminal`"
        )),
        _ => error.into(),
    }
}
