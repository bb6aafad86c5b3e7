//! The table of `staybox job ls`.

use std::time::SystemTime;

use staybox::{JobState, JobStatus};

use crate::failure::Failure;
use crate::output;

const HEADER: [&str; 6] = ["ID", "STATE", "USER", "AGE", "OUTPUT", "COMMAND"];
const COMMAND_COLUMNS: usize = 60;

pub(super) fn print(jobs: Vec<JobStatus>) -> Result<(), Failure> {
    if jobs.is_empty() {
        output::say("no jobs");
        return Ok(());
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    output::table(&HEADER, jobs.into_iter().map(|job| row(job, now)))
}

fn row(job: JobStatus, now: u64) -> [String; HEADER.len()] {
    let mut state = match job.exit {
        Some(exit) if exit.timed_out => "timed out".to_owned(),
        Some(exit) if job.state == JobState::Exited => format!("exited {}", exit.code),
        _ => job.state.to_string(),
    };
    if job.has_processes && job.state != JobState::Running {
        state += ", left processes";
    }
    let mut command = job.command.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((cut, _)) = command.char_indices().nth(COMMAND_COLUMNS) {
        command.replace_range(cut.., "…");
    }
    let age = output::duration(now.saturating_sub(job.started_at));
    [job.id.to_string(), state, job.user, age, output::size(job.log_end), command]
}
