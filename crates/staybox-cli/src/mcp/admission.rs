//! Lets calls begin a few at a time. Each process that a sandbox starts costs more for every
//! command that is running there, so a flood is over sooner if most of it waits here.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

/// More than a model sends in one turn.
const PLACES: usize = 32;
/// A call that takes longer is waiting for something, and makes room for the next.
const TURN: Duration = Duration::from_secs(1);

pub(super) struct Admission(Semaphore);

impl Admission {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(PLACES))
    }

    /// Runs `call` when its turn comes.
    pub(super) async fn admit<T>(&self, call: impl Future<Output = T>) -> T {
        let place = self.0.acquire().await;
        let mut call = pin!(call);
        if let Ok(answer) = timeout(TURN, &mut call).await {
            return answer;
        }
        drop(place);
        call.await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// The most calls that run at once, of 2,000 that each take this long.
    async fn peak(each: Duration) -> usize {
        let (admission, running, peak) = (Admission::new(), Cell::new(0), Cell::new(0));
        let call = async || {
            running.update(|count| count + 1);
            peak.update(|peak| running.get().max(peak));
            sleep(each).await;
            running.update(|count| count - 1);
        };
        join_all((0..2_000).map(|_| admission.admit(call()))).await;
        peak.get()
    }

    #[tokio::test(start_paused = true)]
    async fn quick_calls_take_turns_and_slow_ones_hold_nobody_up() {
        assert_eq!(peak(Duration::from_millis(100)).await, PLACES);
        assert_eq!(peak(Duration::from_secs(600)).await, 2_000);
    }
}
