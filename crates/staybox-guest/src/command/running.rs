//! A command from its start to its exit status.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::Signal;
use staybox_protocol::{Control, Exit};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::stdio::Stdio;
use crate::process::ProcessTree;
use crate::sys::memory::OomKills;

/// How long an interrupted command has to end by itself.
const GRACE: Duration = Duration::from_secs(2);
const TIMED_OUT: i32 = 124;

/// A command that has been started.
pub struct Running {
    pub tree: ProcessTree,
    pub(super) deadline: Option<Instant>,
    pub(super) oom_kills: &'static OomKills,
    pub(super) earlier_oom_kills: u64,
}

impl Running {
    /// Waits for the main process, obeying the timeout and what `controls` yields, which must be
    /// cancel safe. Then it seals the outputs.
    ///
    /// If `controls` yields an error, and the command is not being ended already, it seals them and
    /// returns that at once. The command then runs on.
    pub async fn finish<E>(
        &mut self,
        stdio: &Stdio,
        mut controls: impl AsyncFnMut() -> Result<Control, E>,
    ) -> Result<Exit, E> {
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
                    Err(reason) if interrupted.is_none() => {
                        stdio.seal();
                        return Err(reason);
                    }
                    Err(_) | Ok(Control::Detach(_)) => {}
                    Ok(Control::Kill) => self.tree.kill().await,
                    Ok(Control::Resize(size)) => stdio.resize(size),
                    Ok(Control::Interrupt(number)) => {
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
        Ok(Exit {
            code: if timed_out { TIMED_OUT } else { code },
            signal,
            timed_out,
            out_of_memory: code != 0 && self.oom_kills.count() > self.earlier_oom_kills,
        })
    }

    pub fn lift_timeout(&mut self) {
        self.deadline = None;
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
