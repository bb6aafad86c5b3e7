//! `staybox job wait`

use std::time::Duration;

use staybox::{Job, JobState, JobStatus};

use crate::attach;
use crate::failure::{Failure, Outcome, SUCCESS};
use crate::output;

/// As for `timeout`.
const OUT_OF_TIME: u8 = 124;
/// As for `grep`.
const NOT_FOUND: u8 = 1;

// What to wait for, if not the job's end.
#[derive(clap::Args)]
pub(super) struct Condition {
    /// Wait until its output since its last input matches, and print that output
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    for_text: Option<String>,
    /// With --for-text, search from this many bytes after the job's first
    #[arg(long, value_name = "BYTES", requires = "for_text")]
    offset: Option<u64>,
    /// Wait until something in the sandbox listens on this TCP port
    #[arg(long, value_name = "PORT", conflicts_with = "for_text")]
    for_port: Option<u16>,
}

pub(super) async fn run(job: &Job, condition: Condition, limit: Option<Duration>) -> Outcome {
    if let Some(pattern) = &condition.for_text {
        let wait = job.wait_for_text(pattern, condition.offset, limit).await?;
        if wait.log.dropped > 0 {
            output::note(format_args!("{} bytes of older output are left out", wait.log.dropped));
        }
        output::bytes(&wait.log.bytes)?;
        if wait.found {
            return Ok(SUCCESS);
        }
        let status = unmet(&wait.log.status, "that text");
        if condition.offset.is_none() && wait.log.offset > wait.log.dropped {
            output::hint("that is since its last input; `--offset 0` searches all of its output");
        }
        Ok(status)
    } else if let Some(port) = condition.for_port {
        if job.wait_for_port(port, limit).await? {
            return Ok(SUCCESS);
        }
        let status = unmet(&job.status().await?, &format!("a listener on port {port}"));
        output::hint(format_args!("`staybox job logs {}` shows how far it got", job.id()));
        Ok(status)
    } else {
        for_end(job, limit).await
    }
}

/// Says why a wait is over without what it was for.
fn unmet(job: &JobStatus, awaited: &str) -> u8 {
    if job.has_processes {
        output::note(format_args!("job {} is still running, without {awaited}", job.id));
        return OUT_OF_TIME;
    }
    let how = job.exit.map_or(String::new(), |exit| format!(" with status {}", exit.code));
    output::say(format_args!("error: job {} ended{how}, without {awaited}", job.id));
    NOT_FOUND
}

/// Gives the job's own status.
pub(super) async fn for_end(job: &Job, limit: Option<Duration>) -> Outcome {
    let JobStatus { id, state, exit, .. } = job.wait(limit).await?;
    match exit {
        Some(exit) => {
            if exit.timed_out {
                output::say(format_args!("error: job {id} timed out, and was killed"));
            } else {
                output::stderr(attach::explanation(exit));
            }
            Ok(u8::try_from(exit.code).unwrap_or(u8::MAX))
        }
        None if state == JobState::Running => {
            output::note(format_args!("job {id} is still running"));
            Ok(OUT_OF_TIME)
        }
        None => Err(Failure::new(format!("job {id} has no exit status"))
            .caused_by("the sandbox stopped while it was running")
            .with_hint(format!("`staybox job logs {id}` shows how far it got"))),
    }
}
