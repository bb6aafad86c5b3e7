//! Bounded waiting.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How long one call may take. For a pull, how long it may make no progress.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Pauses that grow with the time already waited, up to a deadline.
pub(crate) struct Backoff {
    began: Instant,
    limit: Duration,
}

impl Backoff {
    pub fn new(limit: Duration) -> Self {
        Self { began: Instant::now(), limit }
    }

    /// Starts afresh, after progress.
    pub fn renew(&mut self) {
        self.began = Instant::now();
    }

    /// Pauses, and returns whether there is time for another look.
    #[must_use]
    pub async fn pause(&self) -> bool {
        let waited = self.began.elapsed();
        if waited >= self.limit {
            return false;
        }
        sleep((waited / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
        true
    }
}
