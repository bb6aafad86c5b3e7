//! `run`

use std::time::{Instant, SystemTime};

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{Child, Command, Detached, Event, Exit, Job};

use super::{Answer, Host, Refusal, seconds};
use crate::blocked;
use crate::mcp::deadline::Deadline;
use crate::mcp::text::ending;
use crate::mcp::transcript::Transcript;

/// Wide, so that programs seldom wrap a line or page their output.
const TERMINAL_ROWS: u16 = 50;
const TERMINAL_COLUMNS: u16 = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    /// The script.
    command: String,
    /// Seconds after which it is killed, with all that it started. The call waits that long, and
    /// many clients give up after 60, so for anything slow leave this out.
    timeout: Option<f64>,
    /// The name of a separate shell state to use. Unlike the default one, a named session is
    /// there in later conversations too.
    session: Option<String>,
    /// Start it as a job, and return its id at once. It runs on after this conversation.
    background: Option<bool>,
    /// Start it as a job that takes input from job_send.
    stdin: Option<bool>,
    /// The same on a terminal, for programs that prompt only there, or hold their output back.
    terminal: Option<bool>,
}

/// Why a call stops following its command.
enum Parting {
    Over(Exit),
    GoesOn(Job),
}

pub(super) async fn run(host: &Host, deadline: &Deadline, args: Run) -> Answer {
    let timeout = args.timeout.map(|value| seconds("timeout", value)).transpose()?;
    if timeout.is_some_and(|timeout| timeout.is_zero()) {
        return Err(Refusal("`timeout` must be more than 0. For no limit, leave it out.".into()));
    }
    let [background, stdin, terminal] =
        [args.background, args.stdin, args.terminal].map(|flag| flag == Some(true));
    let is_job = background || stdin || terminal;
    deadline.allow(timeout.filter(|_| !is_job));

    let sandbox = host.sandbox().await?;
    // Some models fill in every optional argument.
    let session = args.session.filter(|name| !name.is_empty());
    let mut command = sandbox.shell(args.command).session(session.unwrap_or(host.session.clone()));
    if is_job {
        return start_job(command.timeout(timeout), stdin, terminal).await;
    }
    // Only a command's own timeout lasts when it becomes a job, and the operator's must.
    if let Some(timeout) = timeout.or(host.timeout) {
        command = command.timeout(timeout);
    }

    let since = SystemTime::now();
    let mut child = command.merge_stderr().spawn().await?;
    let began = Instant::now();
    let mut transcript = Transcript::new(&sandbox);
    let parting = follow(&mut child, &mut transcript, deadline).await;
    let took = began.elapsed().as_secs_f64();
    let blocked = sandbox.blocked_since(since).await;
    let output = transcript.finish().await + &blocked::for_model(&sandbox, &blocked);
    match parting {
        Ok(Parting::Over(exit)) if exit.timed_out => Err(Refusal(format!(
            "{output}[Timed out after {took:.0} s, and was killed. Give it a longer `timeout`, or \
             set `background`.]"
        ))),
        Ok(Parting::Over(exit)) => Ok(format!("{output}[{}]", ending(exit))),
        Ok(Parting::GoesOn(job)) => Ok(format!(
            "{output}[Still running after {took:.0} s. It goes on as job {}: job_output, with \
             `wait`, gives the rest.]",
            job.id()
        )),
        Err(error) => Err(Refusal(format!("{output}{error:#}"))),
    }
}

async fn start_job(mut command: Command, stdin: bool, terminal: bool) -> Answer {
    if terminal {
        command = command.terminal(TERMINAL_ROWS, TERMINAL_COLUMNS);
    }
    let (command, advice) = match stdin || terminal {
        true => (command.piped_stdin(), ", and give it input with job_send"),
        false => (command, ""),
    };
    let id = command.start_job().await?.id();
    Ok(format!("Started job {id}. Check on it with job_output{advice}."))
}

async fn follow(
    child: &mut Child,
    transcript: &mut Transcript<'_>,
    deadline: &Deadline,
) -> staybox::Result<Parting> {
    loop {
        tokio::select! {
            biased;
            () = deadline.due() => {
                let Detached { output, job, .. } = child.detach().await?;
                transcript.add(&output).await;
                match job {
                    Some(job) => return Ok(Parting::GoesOn(job)),
                    // An old guest or a full disk. The client may yet wait; killing it cannot help.
                    None => deadline.lift(),
                }
            }
            event = child.next() => match event? {
                Event::Stdout(bytes) | Event::Stderr(bytes) => transcript.add(&bytes).await,
                Event::Exit(exit) => return Ok(Parting::Over(exit)),
            },
        }
    }
}
