//! Keeps a call within the minute after which many clients give up, whatever progress they hear.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// When a tool stops waiting, and says how things stand.
pub(super) const DUE: Duration = Duration::from_secs(50);
/// When a call that still has no answer is given up.
pub(super) const OVERDUE: Duration = Duration::from_secs(56);

/// One call's. The server enforces it, and the tool may lift it.
#[derive(Clone)]
pub(super) struct Deadline {
    began: Instant,
    is_lifted: Arc<AtomicBool>,
}

impl Deadline {
    pub(super) fn start() -> Self {
        Self { began: Instant::now(), is_lifted: Arc::default() }
    }

    /// A caller that asks for this much time knows its client, and gets it.
    pub(super) fn allow(&self, asked: Option<Duration>) {
        if asked.is_some_and(|asked| asked >= DUE) {
            self.lift();
        }
    }

    pub(super) fn lift(&self) {
        self.is_lifted.store(true, Ordering::Relaxed);
    }

    /// How much of a wait there is time for.
    pub(super) fn cap(&self, wait: Duration) -> Duration {
        if self.is_lifted() { wait } else { wait.min(DUE.saturating_sub(self.began.elapsed())) }
    }

    pub(super) async fn due(&self) {
        self.reached(DUE).await;
    }

    pub(super) async fn overdue(&self) {
        self.reached(OVERDUE).await;
    }

    async fn reached(&self, time: Duration) {
        sleep_until(self.began + time).await;
        if self.is_lifted() {
            pending().await
        }
    }

    fn is_lifted(&self) -> bool {
        self.is_lifted.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_short_wait_shares_the_time_with_what_came_before() {
        let deadline = Deadline::start();
        deadline.allow(Some(Duration::from_secs(30)));
        sleep(Duration::from_secs(40)).await;
        assert_eq!(deadline.cap(Duration::from_secs(30)), Duration::from_secs(10));
        deadline.overdue().await;
        assert!(deadline.began.elapsed() < MINUTE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_asks_for_longer_has_no_deadline() {
        let deadline = Deadline::start();
        deadline.clone().allow(Some(MINUTE));
        assert!(timeout(100 * MINUTE, deadline.overdue()).await.is_err());
        assert_eq!(deadline.cap(MINUTE), MINUTE);
    }
}
