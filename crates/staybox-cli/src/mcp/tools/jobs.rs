//! `job_output` and `job_kill`, and what `run` and `status` have to say of jobs.

use std::cmp::Reverse;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{Command, ErrorKind, JobState, JobStatus, Sandbox};

use super::{Answer, Host, Refusal, seconds};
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
    /// Where in the output to start, in bytes. The default is its beginning.
    offset: Option<u64>,
    /// First wait for the job to end, for this many seconds at most.
    wait: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Kill {
    /// The job's id.
    job: u64,
}

pub(super) async fn start(command: Command) -> Answer {
    let id = command.start_job().await?.id();
    Ok(format!("Started job {id}. Check on it with job_output."))
}

pub(super) async fn output(host: &Host, args: Output) -> Answer {
    let wait = args.wait.map(|value| seconds("wait", value)).transpose()?;
    let sandbox = host.sandbox().await?;
    let job = sandbox.job(args.job);
    let status = match wait {
        Some(limit) => job.wait(limit).await,
        None => job.status().await,
    };
    let status = status.map_err(explained)?;

    // Only what was there with that status: a job may write faster than it can be read.
    let mut offset = args.offset.unwrap_or(0).min(status.log_end);
    let length = status.log_end - offset.max(status.log_start).min(status.log_end);
    let mut log = job.logs().offset(offset).limit(length).open().await?;
    let mut transcript = Transcript::new(&sandbox);
    while let Some(chunk) = log.next().await? {
        if chunk.dropped > 0 {
            let gap = format!("[{} bytes are gone: a log keeps its newest part.]\n", chunk.dropped);
            transcript.add(gap.as_bytes()).await;
        }
        transcript.add(&chunk.bytes).await;
        offset = chunk.offset.saturating_add(chunk.bytes.len() as u64);
    }
    let text = transcript.finish().await;
    Ok(format!("{text}[Job {}: {}. Next offset: {offset}.]", status.id, state(&status)))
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
