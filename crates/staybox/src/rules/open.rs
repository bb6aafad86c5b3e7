//! Pure: what to do with the containers that were found for an identity.

use crate::model::container::Phase;
use crate::model::instance::{Instance, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    Attach(&'a Instance),
    Unpause(&'a Instance),
    Start(&'a Instance),
    /// It holds the name but can never run again: remove it, unforced.
    Discard(&'a Instance),
    /// Nothing came of the replacement for which it gave up its name.
    PutBack(&'a Instance),
    Wait(&'a Instance),
    Create,
}

impl<'a> Step<'a> {
    pub fn subject(self) -> Option<&'a Instance> {
        match self {
            Self::Attach(it)
            | Self::Unpause(it)
            | Self::Start(it)
            | Self::Discard(it)
            | Self::PutBack(it)
            | Self::Wait(it) => Some(it),
            Self::Create => None,
        }
    }
}

/// The next step, and why.
pub(crate) fn decide(found: &[Instance], can_sleep: bool) -> (Step<'_>, &'static str) {
    let chosen = found.iter().filter(|it| is_candidate(it)).max_by_key(|it| rank(it));
    if let Some(outgoing) =
        found.iter().find(|it| it.kind == Kind::Outgoing && !it.container.is_going())
    {
        match chosen.filter(|it| it.kind == Kind::Persistent) {
            None => return (Step::PutBack(outgoing), "put it back, since nothing replaced it"),
            Some(it) if !it.has_run() && it.predecessor(outgoing).is_none() => {
                return (Step::Discard(it), "remove it, since it took the name of another");
            }
            Some(_) => {}
        }
    }
    let Some(chosen) = chosen else {
        return (Step::Create, "create it, since it has no container");
    };
    match chosen.container.phase {
        Phase::Running => (Step::Attach(chosen), "attach, since it is running"),
        Phase::Paused => (Step::Unpause(chosen), "unpause it, and attach"),
        Phase::Created => (Step::Start(chosen), "start it, since it was never started"),
        Phase::Exited(_) if can_sleep => (Step::Start(chosen), "wake it, with its files"),
        Phase::Exited(_) => (Step::Discard(chosen), "replace it, since it cannot be restarted"),
        Phase::Dead => (Step::Discard(chosen), "replace it, since it is dead"),
        Phase::Removing => (Step::Wait(chosen), "wait until it is gone, then create it"),
        Phase::Unsettled => (Step::Wait(chosen), "wait, since it is changing state"),
    }
}

fn is_candidate(instance: &Instance) -> bool {
    // A foreign one does not hold our name, so there is no need to wait for it to go.
    instance.kind == Kind::Persistent || (instance.is_reusable() && !instance.container.is_going())
}

/// Ours first, then a live one, then the one in use so far, then the newest. The id makes every
/// opener choose alike.
fn rank(it: &Instance) -> impl Ord {
    let (ours, adopted) = (it.kind == Kind::Persistent, it.kind == Kind::Adopted);
    (ours, it.is_live(), adopted, it.container.created, &it.container.id)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::instance::arbitrary::{instance, seeded};

    fn instances() -> impl Strategy<Value = Vec<Instance>> {
        prop::collection::vec(instance(), 0..5)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_live_container_is_used_and_never_started_or_discarded(found in instances(), sleeps: bool) {
            match decide(&found, sleeps).0 {
                Step::Attach(it) => prop_assert_eq!(it.container.phase, Phase::Running),
                Step::Unpause(it) => prop_assert_eq!(it.container.phase, Phase::Paused),
                Step::Start(it) | Step::Discard(it) | Step::PutBack(it) | Step::Wait(it) => prop_assert!(!it.is_live()),
                Step::Create => prop_assert!(!found.iter().any(|it| it.is_reusable() && it.is_live())),
            }
        }

        #[test]
        fn nothing_that_could_be_woken_is_discarded(found in instances()) {
            if let Step::Discard(it) = decide(&found, true).0 {
                prop_assert_eq!(it.container.phase, Phase::Dead);
            }
        }

        #[test]
        fn ours_wins_and_private_or_set_aside_ones_are_never_chosen(found in instances(), sleeps: bool) {
            let chosen = decide(&found, sleeps).0.subject();
            prop_assert!(chosen.is_none_or(Instance::is_reusable));
            if found.iter().any(|it| it.kind == Kind::Persistent) {
                prop_assert_eq!(chosen.map(|it| it.kind), Some(Kind::Persistent));
            }
        }

        #[test]
        fn among_hermes_containers_a_live_one_wins_then_the_newest(mut found in instances()) {
            found.iter_mut().for_each(|it| it.kind = Kind::Foreign);
            if let Some(chosen) = decide(&found, true).0.subject() {
                for other in found.iter().filter(|it| is_candidate(it)) {
                    let order = |it: &Instance| (it.is_live(), it.container.created);
                    prop_assert!(order(chosen) >= order(other));
                }
            }
        }

        #[test]
        fn every_opener_chooses_alike(found in instances(), sleeps: bool) {
            let reversed: Vec<_> = found.iter().rev().cloned().collect();
            prop_assert_eq!(decide(&found, sleeps), decide(&reversed, sleeps));
        }
    }
}
