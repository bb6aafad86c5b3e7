//! Pure: whether to reap a container.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::container::Phase;
use crate::model::instance::{Instance, Kind, State};
use crate::model::recipe::Recipe;
use crate::settings::Settings;

const SHORTEST_LIFETIME: Duration = Duration::from_secs(60);

/// How long stopped containers are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ages {
    orphaned: Duration,
    asleep: Duration,
}

impl Ages {
    /// A container has the retention that it was last given, whoever sweeps.
    pub fn of(settings: &Settings, recipe: Option<&Recipe>) -> Self {
        let given = recipe.and_then(|it| it.retention_seconds).map(Duration::from_secs);
        Self::new(settings.lifetime, given.unwrap_or(settings.retention))
    }

    fn new(lifetime: Duration, retention: Duration) -> Self {
        let orphaned = lifetime.max(SHORTEST_LIFETIME).saturating_mul(2);
        Self { orphaned, asleep: retention.max(orphaned) }
    }

    pub fn both(age: Duration) -> Self {
        Self { orphaned: age, asleep: age }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub action: Action,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Remove,
    /// Keep it, for at least this much longer.
    KeepFor(Duration),
    Keep,
    /// Keep it, unless its details say otherwise: it is old enough for them to matter.
    LookCloser,
}

/// `now` is on the engine's clock, as the container's times are.
pub(crate) fn verdict(it: &Instance, now: Timestamp, ages: Ages) -> Verdict {
    let (state, why) = it.state();
    let verdict = |action, reason| Verdict { action, reason };
    let limit = match state {
        _ if it.container.phase == Phase::Removing => return verdict(Action::Keep, why.to_owned()),
        State::Running | State::Paused | State::Removed => {
            return verdict(Action::Keep, why.to_owned());
        }
        State::Asleep => ages.asleep,
        // However it stopped, it holds what was installed in it, and can be woken.
        State::Orphaned
            if matches!(
                (it.container.phase, it.kind),
                (Phase::Exited(_), Kind::Persistent | Kind::Adopted)
            ) =>
        {
            ages.asleep
        }
        State::Orphaned => ages.orphaned,
    };
    let kept_for = span(limit);
    match it.stopped_since().map(|since| elapsed(since, now)) {
        Some(age) => {
            let reason = format!("{state} for {} ({why}), and kept for {kept_for}", span(age));
            verdict(
                limit
                    .checked_sub(age)
                    .filter(|left| !left.is_zero())
                    .map_or(Action::Remove, Action::KeepFor),
                reason,
            )
        }
        None if it.container.details.is_some() => {
            verdict(Action::Keep, format!("{state} ({why}), but it is not known since when"))
        }
        // It cannot have stopped before it was made, so a list is enough for a young one.
        None => match it.container.created.map(|created| elapsed(created, now)) {
            Some(age) if age < limit => verdict(
                Action::KeepFor(limit - age),
                format!("{state} ({why}) for under {kept_for}"),
            ),
            _ => verdict(Action::LookCloser, format!("{state} ({why})")),
        },
    }
}

pub(crate) fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

/// A duration in its largest whole unit.
fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let units = [(86_400, "d"), (3_600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::container::{Container, Details};
    use crate::model::identity::Identity;
    use crate::model::instance::arbitrary::{container, identity, instance, seeded};
    use crate::model::instance::{Scope, aside_name};
    use crate::model::labels::{ContainerRecord, Record};

    const DAY: i64 = 86_400;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn ages() -> impl Strategy<Value = Ages> {
        let any_age =
            || prop_oneof![Just(0), 0..1_000_000u64, Just(u64::MAX)].prop_map(Duration::from_secs);
        prop_oneof![
            any_age().prop_map(Ages::both),
            (any_age(), any_age()).prop_map(|(lifetime, retention)| Ages::new(lifetime, retention))
        ]
    }

    fn labelled(mut container: Container, owner: &Identity, name: &str) -> Container {
        container.labels = Record::new("ours", owner, Some(ContainerRecord::default())).to_labels();
        container.labels.extend(crate::model::foreign::labels(owner));
        container.name = name.to_owned();
        container
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_a_stopped_container_is_ever_removed(it in instance(), now in 0..9_000_000i64, ages in ages()) {
            if verdict(&it, at(now), ages).action == Action::Remove {
                prop_assert!(matches!(it.container.phase, Phase::Created | Phase::Exited(_) | Phase::Dead));
            }
        }

        #[test]
        fn an_unreadable_time_means_keep(mut it in instance(), now in 0..9_000_000i64, ages in ages()) {
            match (&mut it.kind, it.container.phase) {
                (Kind::SetAside(time), _) => *time = None,
                (_, Phase::Created) => it.container.created = None,
                _ => it.container.details.iter_mut().for_each(|details| details.finished = None),
            }
            prop_assert_ne!(verdict(&it, at(now), ages).action, Action::Remove);
        }

        #[test]
        fn a_foreign_container_gets_no_verdict_at_all(it in container(), name in "(ours)?[a-z0-9-]{1,12}") {
            let me = identity();
            let scope = Scope { owner: &me.owner, profile: Some(&me.profile), task: None, foreign: None };
            let is_seen = |container| Instance::of(container, &scope).is_some();
            prop_assert!(is_seen(labelled(it.clone(), &me, "ours")));

            prop_assert!(!is_seen(Container { name: "ours".into(), ..it.clone() }), "no labels");
            prop_assume!(name != "ours" && !name.starts_with("ours-aside-"));
            prop_assert!(!is_seen(labelled(it.clone(), &me, &name)), "labels from an image");
            prop_assert!(!is_seen(labelled(it.clone(), &me, "hermes-0a1b")), "not in Hermes mode");
            for other in [Identity { owner: "you".into(), ..identity() }, Identity { profile: "home".into(), ..identity() }] {
                prop_assert!(!is_seen(labelled(it.clone(), &other, "ours")), "someone else's");
            }
        }

        #[test]
        fn the_engines_clock_may_be_anywhere(it in instance(), now in 0..9_000_000i64, ages in ages(), skew in 0..9 * DAY) {
            let shift = |time: &mut Option<Timestamp>| *time = time.map(|time| at(time.as_second() + skew));
            let mut shifted = it.clone();
            shift(&mut shifted.container.created);
            shifted.container.details.iter_mut().for_each(|details| shift(&mut details.finished));
            if let Kind::SetAside(time) = &mut shifted.kind {
                shift(time);
            }
            prop_assert_eq!(verdict(&it, at(now), ages), verdict(&shifted, at(now + skew), ages));
        }
    }

    /// The age at which a container that stopped like this is first removed.
    fn removed_at(name: &str, phase: Phase, lifetime: u64, retention: u64) -> i64 {
        let details = Some(Details { finished: Some(at(1_000)), ..Details::default() });
        let container =
            Container { phase, created: Some(at(400)), details, ..Container::default() };
        let scope = Scope { owner: "me", profile: None, task: None, foreign: None };
        let it = Instance::of(labelled(container, &identity(), name), &scope).unwrap();
        let ages = Ages::new(Duration::from_secs(lifetime), Duration::from_secs(retention));
        (0..9_000).find(|age| verdict(&it, at(1_000 + age), ages).action == Action::Remove).unwrap()
    }

    #[test]
    fn an_orphan_is_kept_for_twice_the_lifetime_and_at_least_two_minutes() {
        assert_eq!(removed_at("ours", Phase::Dead, 5, 5_000), 120);
        assert_eq!(removed_at("ours", Phase::Dead, 300, 5_000), 600);
    }

    #[test]
    fn a_sleeper_is_kept_for_its_retention_and_never_less_than_an_orphan() {
        assert_eq!(removed_at("ours", Phase::Exited(Some(0)), 300, 5_000), 5_000);
        assert_eq!(removed_at("ours", Phase::Exited(Some(255)), 300, 5_000), 5_000);
        assert_eq!(removed_at("ours", Phase::Exited(Some(0)), 300, 0), 600);
    }

    #[test]
    fn one_that_was_killed_or_is_being_replaced_is_kept_like_a_sleeper() {
        assert_eq!(removed_at("ours", Phase::Exited(Some(137)), 300, 5_000), 5_000);
        assert_eq!(removed_at("ours", Phase::Exited(Some(1)), 5, 5_000), 5_000);
        assert_eq!(removed_at("ours-outgoing", Phase::Exited(Some(0)), 300, 5_000), 5_000);
    }

    #[test]
    fn age_runs_from_creation_or_setting_aside_where_those_apply() {
        assert_eq!(removed_at("ours", Phase::Created, 400, 5_000), 200);
        let aside = aside_name("ours", at(3_000));
        assert_eq!(removed_at(&aside, Phase::Exited(Some(0)), 300, 5_000), 2_600);
    }
}
