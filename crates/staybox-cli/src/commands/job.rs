//! `staybox job`

mod table;
mod wait;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;

use staybox::{Job, Sandbox, State};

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
  staybox job kill 1                      Ends its whole process tree
  staybox job wait 1 --for-port 3000      Until the server listens

  staybox job start --stdin python3 -m pdb app.py
  staybox job wait 2 --for-text '\\(Pdb\\) $'
  staybox job send 2 next                 A line of input
  staybox job wait 2 --for-text '\\(Pdb\\) $'     Prints the answer to that line";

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
        /// Give the job a standard input, for `job send` and `job attach`
        #[arg(short = 'i', long)]
        stdin: bool,
        /// Run the command on a terminal of 24 by 80, which takes input too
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
    /// Write to a job's standard input
    Send {
        #[command(flatten)]
        target: Target,
        /// A line to send [default: all of standard input, exactly]
        #[arg(allow_negative_numbers = true)]
        text: Option<OsString>,
        /// Add no newline to TEXT
        #[arg(short, long, requires = "text")]
        no_newline: bool,
        /// End the job's input afterwards
        #[arg(long)]
        eof: bool,
    },
    /// Follow a job's output and type into it; leaving does not end it
    Attach {
        /// Begin this many lines before the end
        #[arg(short = 'n', long, value_name = "LINES", default_value_t = 20)]
        tail: u64,
        #[command(flatten)]
        target: Target,
    },
    /// Wait for a job to end, and exit with its status; or wait for text or a port
    Wait {
        #[command(flatten)]
        condition: wait::Condition,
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
    async fn job(&self) -> Result<Job, Failure> {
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
        Action::Start { invocation, stdin, tty, sandbox } => {
            start(&invocation, stdin, tty, &sandbox).await
        }
        Action::Ls { json, selection } => list(json, &selection).await,
        Action::Logs { follow, tail, offset, target } => {
            let logs = target.job().await?.logs().offset(offset.unwrap_or(0));
            let logs = tail.into_iter().fold(logs, staybox::Logs::tail);
            print(if follow { logs.follow() } else { logs }).await
        }
        Action::Send { target, text, no_newline, eof } => {
            let mut text = text.map(OsString::into_vec);
            if let Some(text) = text.as_mut().filter(|it| !no_newline && !it.ends_with(b"\n")) {
                text.push(b'\n');
            }
            send(&target.job().await?, text, eof).await
        }
        Action::Attach { tail, target } => {
            let job = target.job().await?;
            match attach::job::run(&job, tail).await? {
                Some(status) => Ok(status),
                None => wait::for_end(&job, None).await,
            }
        }
        Action::Wait { condition, timeout, target } => {
            let limit = timeout.as_deref().map(limit).transpose()?.flatten();
            wait::run(&target.job().await?, condition, limit).await
        }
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

async fn start(
    invocation: &Invocation,
    stdin: bool,
    tty: bool,
    options: &SandboxOptions,
) -> Outcome {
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
    if stdin || tty {
        command = command.piped_stdin();
    }
    if tty {
        command = command.terminal(24, 80);
    }
    output::line(command.start_job().await?.id())?;
    Ok(SUCCESS)
}

async fn send(job: &Job, text: Option<Vec<u8>>, eof: bool) -> Outcome {
    match text {
        Some(text) => job.write_stdin(text).await?,
        // Whoever types `--eof` alone has nothing more to say.
        None if eof && std::io::stdin().is_terminal() => {}
        None => job.copy_to_stdin(tokio::io::stdin()).await?,
    }
    if eof {
        job.close_stdin().await?;
    }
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
    if json { output::json(&jobs) } else { table::print(jobs) }?;
    Ok(SUCCESS)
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
