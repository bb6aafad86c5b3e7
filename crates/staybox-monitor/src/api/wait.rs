//! Waiting for what the kernel gives no event for, such as a lock with a deadline.

use std::time::{Duration, Instant};

use super::failure::{Failure, FailureKind, Result};

/// How long a monitor may take over one step.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

/// Tries until there is a value, often at first.
pub(crate) fn wait_for<T>(
    what: &str,
    deadline: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        if start.elapsed() > deadline {
            return Err(timed_out(what));
        }
        let pause = Duration::from_micros(200) + start.elapsed() / 8;
        std::thread::sleep(pause.min(Duration::from_millis(50)));
    }
}

pub(crate) fn timed_out(what: &str) -> Failure {
    Failure::new(FailureKind::Timeout, format!("timed out waiting for {what}"))
}
