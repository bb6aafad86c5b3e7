//! Commands: starting one, seeing it to its end, and serving it in the foreground.

mod launch;
mod stdio;

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

pub use launch::{Frame, Launch};
use rustix::process::Signal;
use staybox_protocol::{
    Channel, Command, Control, Controls, Exit, Failure, Inbox, Item, Reply, Sender, Stream,
};
pub use stdio::{Input, Output, Stdio};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::activity::Client;
use crate::serve::Guest;
use crate::session::Visit;
use crate::tree::Tree;

/// How long an interrupted command has to end by itself.
const GRACE: Duration = Duration::from_secs(2);
const TIMED_OUT: i32 = 124;

/// A command that has been started.
pub struct Running {
    guest: &'static Guest,
    pub tree: Tree,
    deadline: Option<Instant>,
    earlier_oom_kills: u64,
}

impl Running {
    /// Waits for the main process, obeying the timeout and what `controls` yields, which must be
    /// cancel safe. Then it seals the outputs.
    pub async fn finish(
        &mut self,
        stdio: &Stdio,
        mut controls: impl AsyncFnMut() -> Control,
    ) -> Exit {
        let mut interrupted: Option<(Signal, Instant)> = None;
        let mut timed_out = false;
        let status = loop {
            tokio::select! {
                biased;
                status = self.tree.wait() => break status,
                () = until(self.deadline) => {
                    timed_out = true;
                    self.tree.kill().await;
                }
                () = until(interrupted.map(|(_, grace)| grace)) => self.tree.kill().await,
                control = controls() => match control {
                    Control::Kill => self.tree.kill().await,
                    Control::Resize(size) => stdio.resize(size),
                    Control::Interrupt(number) => {
                        let signal = Signal::from_named_raw(number).unwrap_or(Signal::TERM);
                        self.tree.signal(signal);
                        interrupted.get_or_insert((signal, Instant::now() + GRACE));
                    }
                },
            }
        };
        if let Some((signal, grace)) = interrupted {
            // A shell waits for its child after INT. Of other signals it dies at once, while the
            // child may still be cleaning up.
            if signal != Signal::INT {
                let _ = timeout_at(grace, self.tree.emptied()).await;
            }
            self.tree.kill().await;
        }
        stdio.seal();
        let signal = status.signal();
        let code = signal.map_or(status.code().unwrap_or(0), |signal| 128 + signal);
        Exit {
            code: if timed_out { TIMED_OUT } else { code },
            signal,
            timed_out,
            out_of_memory: code != 0 && self.guest.oom_kills.count() > self.earlier_oom_kills,
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

/// Runs a command in the foreground. If the host leaves before it has heard the end, the whole
/// tree is killed.
pub async fn serve(
    guest: &'static Guest,
    client: &Client,
    command: Command,
    stream: Stream,
) -> Result<(), Failure> {
    let Stream { sender, inbox, mut controls } = stream;
    let _counted = (guest.activity.commands.enter(), client.commands.enter());
    let mut launch = Launch::new(guest, command)?;
    let visit = Visit::begin(&mut launch, &sender).await?;
    let (mut running, mut stdio) = launch.start().await?;
    let feeding = feed(inbox, stdio.stdin.take());
    let attend = async {
        // The timeout must not wait for a host that has stopped reading.
        let report = async {
            let _ = sender.reply(Reply::Started).await;
            tokio::join!(
                forward(Some(&stdio.stdout), Channel::Main, &sender),
                forward(stdio.stderr.as_ref(), Channel::Stderr, &sender),
            )
        };
        let finish = running.finish(&stdio, async || next_control(&mut controls).await);
        let (exit, _) = tokio::join!(finish, report);
        if guest.activity.is_stopping() {
            // The command did not end by itself. The host is to report a sandbox that stopped.
            pending::<()>().await;
        }
        if let Some(visit) = visit {
            visit.end(&sender).await;
        }
        sender.reply(Reply::Exited(exit)).await
    };
    let heard = tokio::select! {
        biased;
        () = sender.closed() => false,
        () = feeding => false,
        heard = attend => heard.is_ok(),
    };
    if !heard {
        running.tree.kill().await;
    }
    stdio.drain_in_background();
    Ok(())
}

async fn next_control(controls: &mut Controls) -> Control {
    match controls.next().await {
        Some(control) => control,
        None => pending().await,
    }
}

async fn forward(output: Option<&Output>, channel: Channel, sender: &Sender) {
    let Some(output) = output else { return };
    while let Some(bytes) = output.next().await {
        if sender.data(channel, bytes).await.is_err() {
            return;
        }
    }
}

/// Passes stdin on, at the pace at which the command reads it. Returns when the stream is closed.
async fn feed(mut inbox: Inbox, mut stdin: Option<Input>) {
    while let Some(item) = inbox.next().await {
        match (item, &mut stdin) {
            (Item::Data(_, bytes), Some(input)) => {
                // What a command will not read is dropped, so that the host is never stuck.
                if input.write(&bytes).await.is_err() {
                    stdin = None;
                }
            }
            _ => {
                if let Some(input) = stdin.take() {
                    input.close().await;
                }
            }
        }
    }
}
