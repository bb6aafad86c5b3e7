//! Stopping in order.

use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::layout::{Mode, ServeArgs};
use staybox_protocol::{Failure, FailureKind, Reply, Sender, StopWhen};
use tokio::time::{Instant, sleep, timeout};

use crate::activity::{Client, Tracker};
use crate::process::Census;
use crate::sys::signals;

/// The grace of an ephemeral sandbox, which must not outlive its owner for long.
const SHORT_GRACE: Duration = Duration::from_secs(2);
/// The grace in a container that names none. Its engine kills it 10 s after a `TERM`, and it would
/// then count as crashed.
const CAUTIOUS_GRACE: Duration = Duration::from_secs(8);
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

/// How long processes have between `TERM` and `KILL`.
pub fn grace(args: &ServeArgs) -> Duration {
    match args.mode {
        Mode::Ephemeral => SHORT_GRACE,
        _ => args.grace_seconds.map_or(CAUTIOUS_GRACE, Duration::from_secs),
    }
}

/// Ends every process, gently at first.
pub async fn run(activity: &Tracker, census: &Census, grace: Duration) {
    let work = || census.work().unwrap_or_default();
    for process in work() {
        signals::send(process.pid, Signal::TERM);
        // An interactive shell ignores TERM, and a stopped process cannot act on it.
        if process.has_terminal {
            signals::send(process.pid, Signal::HUP);
        }
        signals::send(process.pid, Signal::CONT);
    }
    let began = Instant::now();
    let ended = async {
        while !work().is_empty() {
            sleep(POLL + began.elapsed() / 32).await;
        }
    };
    if timeout(grace, ended).await.is_err() {
        for process in work() {
            signals::send(process.pid, Signal::KILL);
        }
    }
    let settled = async {
        activity.transfers.zero().await;
        activity.jobs.zero().await;
    };
    let _ = timeout(MOMENT, settled).await;
    let _ = timeout(MOMENT, activity.farewells.zero()).await;
    if let Some(placeholder) = &census.placeholder {
        signals::send(placeholder.pid, Signal::TERM);
    }
}
