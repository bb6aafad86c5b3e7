//! When a guest that nobody uses exits.

use std::time::Duration;

use staybox_protocol::IdlePolicy;
use staybox_protocol::layout::Mode;
use tokio::time::sleep;

use crate::activity::Tracker;
use crate::process::Census;

/// How long a sandbox waits for whoever started it. On a cluster, they take seconds to learn of it.
const OPENER_DEADLINE: Duration = Duration::from_secs(20);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What is known of a sandbox that has no connection.
#[derive(Clone, Copy, Debug)]
struct Observation {
    has_processes: bool,
    /// Since the last client.
    unattended: Duration,
    /// Since the last client or process.
    idle: Duration,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Sleep,
    LookAgainIn(Duration),
    /// Until a client brings another policy.
    StayAwake,
}

fn decide(seen: Observation, policy: IdlePolicy) -> Verdict {
    let limit = |seconds| (seconds > 0).then(|| Duration::from_secs(seconds));
    let lifetime = limit(policy.lifetime_seconds);
    let idle = if seen.has_processes { Duration::ZERO } else { seen.idle };
    let left = [
        lifetime.map(|it| it.saturating_sub(idle)),
        limit(policy.max_unattended_seconds).map(|it| it.saturating_sub(seen.unattended)),
    ];
    // Nothing tells the guest of processes that an engine's exec starts, so it has to look.
    let pause = lifetime.map_or(LONGEST_PAUSE, |it| (it / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    match left.into_iter().flatten().min() {
        None => Verdict::StayAwake,
        Some(Duration::ZERO) => Verdict::Sleep,
        Some(left) => Verdict::LookAgainIn(left.min(pause)),
    }
}

/// Stops the guest when its time has come. It sets no timer while anyone is connected.
pub async fn watch(mode: Mode, activity: &Tracker, census: &Census) {
    if mode == Mode::Ephemeral {
        sleep(OPENER_DEADLINE).await;
        activity.strangers.zero().await;
        if !activity.had_owner() {
            activity.stop();
        }
        return;
    }
    loop {
        activity.connections.zero().await;
        let observe = |has_processes| Observation {
            has_processes,
            unattended: activity.last_client().elapsed(),
            idle: activity.last_use().elapsed(),
        };
        // Just after a client, the verdict is the same with processes or without.
        let recent = activity.last_client().elapsed() < SHORTEST_PAUSE;
        // Nothing is awaited from here to the decision, so nobody is greeted in between.
        let has_processes = recent || !census.work().is_ok_and(|work| work.is_empty());
        let awaits_opener =
            !activity.had_client() && activity.last_client().elapsed() < OPENER_DEADLINE;
        let pause = match decide(observe(has_processes), activity.policy()) {
            Verdict::Sleep if awaits_opener => Some(SHORTEST_PAUSE),
            Verdict::Sleep => return activity.stop(),
            Verdict::LookAgainIn(pause) => Some(pause),
            Verdict::StayAwake => None,
        };
        tokio::select! {
            () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            () = activity.connections.next_zero() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn verdict(has_processes: bool, [unattended, idle]: [u64; 2], limits: [u64; 2]) -> Verdict {
        let [unattended, idle] = [unattended, idle].map(Duration::from_secs);
        let policy = IdlePolicy { lifetime_seconds: limits[0], max_unattended_seconds: limits[1] };
        decide(Observation { has_processes, unattended, idle }, policy)
    }

    #[test]
    fn it_sleeps_when_either_limit_is_reached() {
        let again = |seconds| Verdict::LookAgainIn(Duration::from_secs(seconds));
        assert_eq!(verdict(false, [300, 300], [300, 0]), Verdict::Sleep);
        assert_eq!(verdict(false, [900, 299], [300, 0]), again(1));
        assert_eq!(verdict(true, [900, 0], [300, 0]), again(30));
        assert_eq!(verdict(true, [900, 0], [300, 900]), Verdict::Sleep);
        assert_eq!(verdict(true, [895, 0], [0, 900]), again(5));
        assert_eq!(verdict(false, [900, 900], [0, 0]), Verdict::StayAwake);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn idleness_alone_never_ends_a_process(times: [u64; 2], lifetime: u64) {
            prop_assert_ne!(verdict(true, times, [lifetime, 0]), Verdict::Sleep);
        }

        #[test]
        fn a_pause_is_neither_zero_nor_long(busy: bool, times: [u64; 2], limits: [u64; 2]) {
            if let Verdict::LookAgainIn(pause) = verdict(busy, times, limits) {
                prop_assert!(!pause.is_zero() && pause <= LONGEST_PAUSE);
            }
        }
    }
}
