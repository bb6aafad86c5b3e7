//! Bounds a command's timeout on the host, for a guest that does not.
//!
//! The clock alone cannot tell: a caller who reads slowly finds the end long after the timeout,
//! through no fault of the sandbox. But an honest guest then has little left to send, and sends it
//! promptly. So past the timeout, what is limited is the time spent waiting and the bytes received.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::base::error::{Error, ErrorKind, Result};

/// Longer than a guest tries to kill a tree.
const SECONDS_OF_WAITING: u32 = 10;
const TICK: Duration = Duration::from_secs(1);
/// For the guest to notice its own timer, on a loaded machine.
const SLACK: Duration = Duration::from_secs(5);
/// Far more than the pipes and the stream's window hold.
const LATE_BYTES: usize = 16 << 20;

pub(super) struct Backstop {
    deadline: Option<Instant>,
    waited: Duration,
    late_bytes: usize,
}

impl Backstop {
    pub fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|it| Instant::now().checked_add(it)?.checked_add(SLACK));
        Self { deadline, waited: Duration::ZERO, late_bytes: 0 }
    }

    /// Waits for the guest to do something. Cancel safe if `next` is.
    pub async fn wait<T>(&mut self, next: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(deadline) = self.deadline else { return next.await };
        let patience = async {
            sleep_until(deadline).await;
            while self.waited < TICK * SECONDS_OF_WAITING {
                let _tick = Tick { start: Instant::now(), total: &mut self.waited };
                sleep(TICK).await;
            }
        };
        tokio::select! {
            biased;
            next = next => next,
            () = patience => Err(overran()),
        }
    }

    /// Accounts for output.
    pub fn received(&mut self, bytes: usize) -> Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            // A flood of empty frames counts too.
            self.late_bytes += bytes + 64;
        }
        if self.late_bytes > LATE_BYTES { Err(overran()) } else { Ok(()) }
    }
}

/// Adds its lifetime to a total, but no more than a tick: this process may have been suspended.
struct Tick<'a> {
    start: Instant,
    total: &'a mut Duration,
}

impl Drop for Tick<'_> {
    fn drop(&mut self) {
        *self.total += self.start.elapsed().min(TICK);
    }
}

fn overran() -> Error {
    Error::new(ErrorKind::TimedOut, "the sandbox did not end the command at its timeout")
        .with_hint("it may be paused or overloaded: see `staybox status`")
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    async fn arrives_after(delay: Duration) -> Result<()> {
        sleep(delay).await;
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_soon_after_the_timeout() {
        let start = Instant::now();
        let error = Backstop::new(Some(TIMEOUT)).wait::<()>(pending()).await.unwrap_err();
        assert_eq!((error.kind(), start.elapsed().as_secs()), (ErrorKind::TimedOut, 75));
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_does_not_put_off_the_end() {
        let (start, mut backstop) = (Instant::now(), Backstop::new(Some(TIMEOUT)));
        while backstop.wait(arrives_after(Duration::from_millis(300))).await.is_ok() {
            assert!(start.elapsed() < 2 * TIMEOUT);
        }
        assert!(start.elapsed() > TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_gets_what_is_left_but_no_endless_output() {
        let mut backstop = Backstop::new(Some(TIMEOUT));
        for _ in 0..30 {
            sleep(TIMEOUT).await;
            backstop.wait(arrives_after(Duration::from_millis(5))).await.unwrap();
            backstop.received(128 << 10).unwrap();
        }
        assert!(backstop.received(LATE_BYTES).is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_huge_timeout_is_none() {
        let mut backstop = Backstop::new(Some(Duration::MAX));
        backstop.wait(arrives_after(100 * TIMEOUT)).await.unwrap();
    }
}
