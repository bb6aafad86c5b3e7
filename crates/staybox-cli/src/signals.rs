//! The signals that ask a long-running command to end.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

/// Catches `SIGINT`, `SIGTERM` and `SIGHUP`.
///
/// They stay caught for the rest of the process, so make this only once the sandbox is open, or
/// race the opening against [`next`](Self::next).
pub(crate) struct Termination {
    interrupt: Signal,
    terminate: Signal,
    /// Absent under `nohup`.
    hangup: Option<Signal>,
}

impl Termination {
    pub(crate) fn catch() -> Result<Self, Failure> {
        let catch = |kind| {
            signal(kind).map_err(|error| Failure::new("cannot catch signals").caused_by(error))
        };
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: (!ignores_hangup()).then(|| catch(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for one of them, and gives its number. It is cancel safe.
    pub(crate) async fn next(&mut self) -> i32 {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        let kind = tokio::select! {
            _ = self.interrupt.recv() => SignalKind::interrupt(),
            _ = self.terminate.recv() => SignalKind::terminate(),
            Some(()) = hangup => SignalKind::hangup(),
        };
        kind.as_raw_value()
    }
}

fn ignores_hangup() -> bool {
    // SAFETY: zeroes are a valid action, and with no new one given the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// The exit status that a shell reports for a program ended by this signal.
pub(crate) fn status_for(signal: i32) -> u8 {
    u8::try_from(signal.saturating_add(128)).unwrap_or(u8::MAX)
}
