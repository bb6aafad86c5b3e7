//! Says what a sandbox's rules have blocked, and how to allow it.

use std::time::{Duration, UNIX_EPOCH};

use staybox::{Attempt, JobStatus, Sandbox};

const LISTED: usize = 10;

/// Lines for standard error. Empty if nothing was blocked.
pub(crate) fn for_user(sandbox: &Sandbox, blocked: &[Attempt]) -> String {
    let Some((list, command)) = summary(sandbox, blocked) else { return String::new() };
    let hint = command.map(|it| format!("hint: to allow that, use `{it}`\n")).unwrap_or_default();
    format!("warning: the sandbox's network rules blocked {list}\n{hint}")
}

/// A line for a tool's result. Empty if nothing was blocked.
pub(crate) fn for_model(sandbox: &Sandbox, blocked: &[Attempt]) -> String {
    let Some((list, command)) = summary(sandbox, blocked) else { return String::new() };
    let advice =
        command.map(|it| format!(" If you need it, ask the user to use `{it}` on their machine."));
    format!(
        "[The sandbox's network rules blocked {list}. Trying again will not help.{}]\n",
        advice.unwrap_or_default()
    )
}

/// What has been blocked since the job started.
pub(crate) async fn during(sandbox: &Sandbox, job: &JobStatus) -> Vec<Attempt> {
    let started = UNIX_EPOCH.checked_add(Duration::from_secs(job.started_at));
    sandbox.blocked_since(started.unwrap_or(UNIX_EPOCH)).await
}

fn summary(sandbox: &Sandbox, blocked: &[Attempt]) -> Option<(String, Option<String>)> {
    let (listed, rest) = blocked.split_at(blocked.len().min(LISTED));
    let more =
        (!rest.is_empty()).then(|| format!("{} more, which `staybox net` lists", rest.len()));
    let all = Vec::from_iter(listed.iter().map(ToString::to_string).chain(more));
    (!all.is_empty()).then(|| (all.join(", and "), sandbox.command_to_allow(listed)))
}
