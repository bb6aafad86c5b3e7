//! Stopping in order.

use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::{Failure, FailureKind, Reply, Sender, StopWhen};
use tokio::time::{sleep, timeout};

use crate::activity::{Client, Tracker};
use crate::process::Census;
use crate::sys::signals;

/// How long processes have between `TERM` and `KILL`.
const GRACE: Duration = Duration::from_secs(2);
/// How long each of the last formalities may take.
const MOMENT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);

/// Stops if the condition holds.
pub async fn request(
    activity: &Tracker,
    census: &Census,
    client: &Client,
    when: StopWhen,
    sender: &Sender,
) -> Result<(), Failure> {
    if !activity.is_stopping()
        && let Some(obstacle) = obstacle(activity, census, client, when)?
    {
        return Err(Failure::new(FailureKind::Busy, obstacle));
    }
    activity.stop();
    // A bridge dies with the guest, and must pass the answer on first.
    let _farewell = activity.farewells.enter();
    let _ = sender.reply(Reply::Done).await;
    sender.closed().await;
    Ok(())
}

fn obstacle(
    activity: &Tracker,
    census: &Census,
    asker: &Client,
    when: StopWhen,
) -> Result<Option<&'static str>, Failure> {
    let others = activity.clients.get() + activity.strangers.get() > asker.is_counted.into();
    Ok(match when {
        StopWhen::NoCommands => (activity.commands.get() > asker.commands.get())
            .then_some("another client's command is running in the sandbox"),
        StopWhen::Unused if others => Some("another client is using the sandbox"),
        StopWhen::Unused => {
            (!census.work()?.is_empty()).then_some("processes are running in the sandbox")
        }
    })
}

/// Ends every process, gently at first.
pub async fn run(activity: &Tracker, census: &Census) {
    let work = || census.work().unwrap_or_default();
    for process in work() {
        signals::send(process.pid, Signal::TERM);
        // An interactive shell ignores TERM, and a stopped process cannot act on it.
        if process.has_terminal {
            signals::send(process.pid, Signal::HUP);
        }
        signals::send(process.pid, Signal::CONT);
    }
    let ended = async {
        while !work().is_empty() {
            sleep(POLL).await;
        }
    };
    if timeout(GRACE, ended).await.is_err() {
        for process in work() {
            signals::send(process.pid, Signal::KILL);
        }
    }
    let _ = timeout(MOMENT, activity.jobs.zero()).await;
    let _ = timeout(MOMENT, activity.farewells.zero()).await;
    if let Some(placeholder) = &census.placeholder {
        signals::send(placeholder.pid, Signal::TERM);
    }
}
