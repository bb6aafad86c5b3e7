//! Runs a command in a sandbox as if it were this process: with its stdio, signals and status.

mod input;
pub(crate) mod job;
mod report;
mod sink;
mod terminal;

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use staybox::{Attempt, Child, Command, Controller, Event, Exit, Sandbox};
use tokio::time::{sleep, timeout};

pub(crate) use self::report::explanation;
use self::sink::Sink;
use self::terminal::Terminal;
use crate::failure::{Failure, Outcome};
use crate::signals::{Termination, status_for};

/// How long an interrupted command's last output is waited for. The sandbox has killed it by then.
const PATIENCE: Duration = Duration::from_secs(3);
/// The same after a second signal.
const LAST_MOMENT: Duration = Duration::from_millis(500);
const SIGKILL: i32 = 9;

#[derive(Clone, Copy)]
pub(crate) struct Attachment {
    pub stdin: bool,
    pub terminal: bool,
    pub json: bool,
}

/// Runs the command, and closes the sandbox however that went.
pub(crate) async fn run(sandbox: &Sandbox, command: Command, how: Attachment) -> Outcome {
    let status = attend(sandbox, command, how).await.unwrap_or_else(Failure::report);
    // The command's status matters more. An ephemeral sandbox ends with this process anyway.
    if let Err(error) = sandbox.close().await {
        crate::output::warn(error);
    }
    Ok(status)
}

async fn attend(sandbox: &Sandbox, mut command: Command, how: Attachment) -> Outcome {
    if how.stdin && input::can_have_data() {
        command = command.piped_stdin();
    }
    if how.terminal {
        let (rows, columns) = terminal::size();
        command = command.terminal(rows, columns);
    }
    let mut termination = Termination::catch()?;
    let mut child = tokio::select! {
        child = command.spawn() => child?,
        signal = termination.next() => return Ok(status_for(signal)),
    };
    let controller = child.controller();
    let stdin = child.take_stdin();
    let mut terminal = how.terminal.then(|| Terminal::enter(how.stdin && !how.json)).transpose()?;

    let caught = Cell::new(None);
    let ended = tokio::select! {
        biased;
        signal = relay_signals(&mut termination, &controller, &caught) => Err(signal),
        signal = follow(terminal.as_mut(), &controller) => Err(signal),
        ended = finish(child, how.json) => Ok(ended?),
        never = forward(stdin) => match never {},
    };
    drop(terminal);
    let (exit, blocked, collected) = match ended {
        Ok(ended) => ended,
        Err(signal) => return Ok(status_for(signal)),
    };
    let report = async {
        if let Some(output) = collected {
            Sink::stdout().write(report::json(&output)?).await.map_err(Failure::writing)?;
        }
        let said = crate::blocked::for_user(sandbox, &blocked) + explanation(exit);
        let _ = Sink::stderr().write(said.into()).await;
        Ok(status(exit, caught.get()))
    };
    tokio::select! {
        biased;
        status = report => status,
        signal = termination.next() => Ok(status_for(signal)),
    }
}

/// How it ended, what was blocked meanwhile, and its output if that was collected.
type Ended = (Exit, Vec<Attempt>, Option<staybox::Output>);

async fn finish(mut child: Child, json: bool) -> Result<Ended, Failure> {
    if json {
        let output = child.output().await?;
        return Ok((output.exit, output.blocked.clone(), Some(output)));
    }
    let (mut stdout, mut stderr) = (Sink::stdout(), Sink::stderr());
    loop {
        let written = match child.next().await? {
            Event::Stdout(bytes) => stdout.write(bytes).await,
            Event::Stderr(bytes) => stderr.write(bytes).await,
            Event::Exit(exit) => return Ok((exit, child.blocked().to_vec(), None)),
        };
        if let Err(error) = written {
            // Whoever runs the next command may count on this one being gone.
            child.controller().kill();
            let _ = timeout(PATIENCE, child.wait()).await;
            return Err(Failure::writing(error));
        }
    }
}

async fn forward(stdin: Option<staybox::Stdin>) -> Infallible {
    if let Some(stdin) = stdin {
        input::forward(stdin).await;
    }
    pending().await
}

async fn follow(terminal: Option<&mut Terminal>, controller: &Controller) -> i32 {
    match terminal {
        Some(terminal) => {
            terminal.follow(async |rows, columns| controller.resize(rows, columns)).await
        }
        None => pending().await,
    }
}

/// Passes a signal on, and kills at the second. Returns the first if the end does not come.
async fn relay_signals(
    termination: &mut Termination,
    controller: &Controller,
    caught: &Cell<Option<i32>>,
) -> i32 {
    let signal = termination.next().await;
    caught.set(Some(signal));
    controller.terminate(signal);
    if timeout(PATIENCE, termination.next()).await.is_ok() {
        controller.kill();
        sleep(LAST_MOMENT).await;
    }
    signal
}

fn status(exit: Exit, caught: Option<i32>) -> u8 {
    match caught {
        // The command ignored the signal, and was killed for it.
        Some(signal) if exit.signal == Some(SIGKILL) && !exit.timed_out => status_for(signal),
        _ => u8::try_from(exit.code).unwrap_or(u8::MAX),
    }
}
