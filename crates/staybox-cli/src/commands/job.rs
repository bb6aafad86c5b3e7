//! `staybox job`

use std::time::SystemTime;

use staybox::{JobState, JobStatus, Sandbox, State};

use super::run::Invocation;
use crate::attach;
use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::{SandboxOptions, Selection};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox job start -c 'npm run dev'      Prints the job's id, such as 1
  staybox job ls
  staybox job logs --follow --tail 20 1
  staybox job wait 1                      Exits with the job's status
  staybox job kill 1                      Ends its whole process tree";

const HEADER: [&str; 6] = ["ID", "STATE", "USER", "AGE", "OUTPUT", "COMMAND"];
const COMMAND_COLUMNS: usize = 60;
/// As for `timeout`.
const OUT_OF_TIME: u8 = 124;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a command in the background, and print the job's id
    Start {
        #[command(flatten)]
        invocation: Invocation,
        /// Run the command on a terminal of 24 by 80
        #[arg(short, long)]
        tty: bool,
        #[command(flatten)]
        sandbox: Box<SandboxOptions>,
    },
    /// List the running jobs, and the last 200 finished ones
    #[command(alias = "list")]
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Print a job's output
    Logs {
        /// Go on until the job ends
        #[arg(short, long)]
        follow: bool,
        /// Begin this many lines before the end
        #[arg(short = 'n', long, value_name = "LINES")]
        tail: Option<u64>,
        /// Begin this many bytes after the job's first
        #[arg(long, value_name = "BYTES")]
        offset: Option<u64>,
        #[command(flatten)]
        target: Target,
    },
    /// Wait for a job to end, and exit with its status
    Wait {
        /// Give up after this long with status 124, and leave the job running
        #[arg(long, value_name = "DURATION", allow_negative_numbers = true)]
        timeout: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Kill a job's whole process tree, and wait until it is gone
    Kill {
        #[command(flatten)]
        target: Target,
    },
}

// One job.
#[derive(clap::Args)]
struct Target {
    /// The job's id
    id: u64,
    #[command(flatten)]
    selection: Selection,
}

impl Target {
    async fn job(&self) -> Result<staybox::Job, Failure> {
        let sandbox = existing(&self.selection).await?.ok_or_else(|| {
            Failure::new(format!("there is no job {}", self.id))
                .caused_by("the task has no container")
                .with_hint("`staybox ls` lists the tasks; jobs go with their container")
        })?;
        Ok(sandbox.job(self.id))
    }
}

pub(super) async fn run(args: Args) -> Outcome {
    match args.action {
        Action::Start { invocation, tty, sandbox } => start(&invocation, tty, &sandbox).await,
        Action::Ls { json, selection } => list(json, &selection).await,
        Action::Logs { follow, tail, offset, target } => {
            let logs = target.job().await?.logs().offset(offset.unwrap_or(0));
            let logs = tail.into_iter().fold(logs, staybox::Logs::tail);
            print(if follow { logs.follow() } else { logs }).await
        }
        Action::Wait { timeout, target } => wait(timeout.as_deref(), &target).await,
        Action::Kill { target } => {
            target.job().await?.kill().await?;
            Ok(SUCCESS)
        }
    }
}

/// The task's sandbox, if it has a container: asking about jobs is no reason to create one.
async fn existing(selection: &Selection) -> Result<Option<Sandbox>, Failure> {
    let builder = selection.builder();
    match builder.manager()?.status().await? {
        Some(status) if status.state != State::Removed => Ok(Some(builder.open().await?)),
        _ => Ok(None),
    }
}

async fn start(invocation: &Invocation, tty: bool, options: &SandboxOptions) -> Outcome {
    let sandbox = options.builder_to_use().open().await?;
    if !sandbox.is_persistent() {
        sandbox.close().await?;
        return Err(Failure::new(
            "an ephemeral sandbox goes with this process, and so would the job",
        )
        .with_hint("use `staybox run`, or a persistent sandbox"));
    }
    let mut command = invocation.command(&sandbox);
    if let Some(timeout) = &options.timeout {
        command = command.timeout(limit(timeout)?);
    }
    if tty {
        command = command.terminal(24, 80);
    }
    output::line(command.start_job().await?.id())?;
    Ok(SUCCESS)
}

/// Zero means none, as it does in the settings.
fn limit(text: &str) -> Result<Option<std::time::Duration>, Failure> {
    Ok(Some(staybox::parse_duration(text)?).filter(|it| !it.is_zero()))
}

async fn list(json: bool, selection: &Selection) -> Outcome {
    let jobs = match existing(selection).await? {
        Some(sandbox) => sandbox.jobs().await?,
        None => Vec::new(),
    };
    if json {
        output::json(&jobs)?;
    } else if jobs.is_empty() {
        output::say("no jobs");
    } else {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        output::table(&HEADER, jobs.into_iter().map(|job| row(job, now)))?;
    }
    Ok(SUCCESS)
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

async fn print(logs: staybox::Logs) -> Outcome {
    let mut reader = logs.open().await?;
    while let Some(chunk) = reader.next().await? {
        if chunk.dropped > 0 {
            output::note(format_args!("{} bytes of older output were dropped", chunk.dropped));
        }
        output::bytes(&chunk.bytes)?;
    }
    Ok(SUCCESS)
}

async fn wait(timeout: Option<&str>, target: &Target) -> Outcome {
    let limit = timeout.map(limit).transpose()?.flatten();
    let JobStatus { id, state, exit, .. } = target.job().await?.wait(limit).await?;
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
