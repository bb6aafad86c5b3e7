//! An instance is a container that serves, or served, a task: whose it is, and in what state.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::container::{Container, ENGINE_WENT_DOWN, Phase};
use crate::model::foreign::{self, Recogniser};
use crate::model::identity::Identity;
use crate::model::labels::{ContainerRecord, Predecessor, Record};
use crate::model::snapshot::Origin;

/// Docker replaces a clean exit code with one of these when a later start fails.
const FAILED_TO_START: std::ops::RangeInclusive<i32> = 126..=128;
/// How an adopted container ends when its guest stops it: its placeholder gets `SIGTERM`.
const PLACEHOLDER_TERMINATED: i32 = 143;

/// Where a sandbox is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// It runs, and is never swept.
    Running,
    /// It is frozen, and is never swept. The next open thaws it.
    Paused,
    /// It stopped in order. The next open wakes it, unless its retention has run out.
    Asleep,
    /// It was killed, crashed, never started or was set aside. Unless the next open can wake it, it
    /// is swept soon.
    Orphaned,
    /// Only its workspace is left.
    Removed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Asleep => "asleep",
            Self::Orphaned => "orphaned",
            Self::Removed => "removed",
        })
    }
}

/// The containers that an operation may see.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub owner: &'a str,
    /// Every profile if absent, and likewise every task.
    pub profile: Option<&'a str>,
    pub task: Option<&'a str>,
    /// Present if another tool's containers are in scope too.
    pub foreign: Option<&'a Recogniser>,
}

impl Scope<'_> {
    pub fn covers(&self, identity: &Identity) -> bool {
        self.owner == identity.owner
            && self.profile.is_none_or(|profile| profile == identity.profile)
            && self.task.is_none_or(|task| task == identity.task)
    }
}

/// A container that is in scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Instance {
    pub container: Container,
    pub identity: Identity,
    pub kind: Kind,
    /// Absent unless staybox made it.
    pub record: Option<ContainerRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Persistent,
    Ephemeral,
    /// It has given up its name to a new container, and gets it back if that one never runs.
    Outgoing,
    /// It gave up its name for good at this time, most likely because it would not start.
    SetAside(Option<Timestamp>),
    /// Another tool made it.
    Foreign,
    /// Another tool made it, and it now serves as the task's sandbox.
    Adopted,
}

const OUTGOING: &str = "-outgoing";

/// There is one such name for a task, so the engine lets one replacement proceed at a time.
pub(crate) fn outgoing_name(name: &str) -> String {
    format!("{name}{OUTGOING}")
}

/// The name that a container gets when it is set aside.
pub(crate) fn aside_name(name: &str, now: Timestamp) -> String {
    format!("{name}-aside-{}", now.as_second())
}

impl Instance {
    /// `None` for a foreign container.
    pub fn of(container: Container, scope: &Scope<'_>) -> Option<Self> {
        let Some((record, kind)) = Self::made_by_us(&container) else {
            let (profile, task) = scope.foreign?.names(&container, scope.profile, scope.task)?;
            let identity = Identity { owner: scope.owner.to_owned(), profile, task };
            return Some(Self { container, identity, kind: Kind::Foreign, record: None });
        };
        let Record { identity, container: record, .. } = record;
        scope.covers(&identity).then_some(Self { container, identity, kind, record })
    }

    fn made_by_us(container: &Container) -> Option<(Record, Kind)> {
        let record = Record::read(&container.labels)?;
        let kind = match container.name.strip_prefix(&record.name)? {
            "" if record.container.as_ref()?.ephemeral => Kind::Ephemeral,
            "" => Kind::Persistent,
            OUTGOING => Kind::Outgoing,
            suffix => {
                let seconds: i64 = suffix.strip_prefix("-aside-")?.parse().ok()?;
                Kind::SetAside(Timestamp::from_second(seconds).ok().filter(|_| seconds > 0))
            }
        };
        Some((record, kind))
    }

    /// Its state, and why.
    pub fn state(&self) -> (State, &'static str) {
        let orphaned = |reason| (State::Orphaned, reason);
        match (self.container.phase, self.kind) {
            (Phase::Running, _) => (State::Running, "running"),
            (Phase::Unsettled, _) => (State::Running, "changing state"),
            (Phase::Paused, _) => (State::Paused, "paused"),
            (Phase::Removing, _) => orphaned("being removed"),
            (_, Kind::SetAside(_)) => orphaned("set aside because it would not start"),
            (Phase::Dead, _) => orphaned("dead"),
            (Phase::Created, _) => orphaned("never started"),
            (Phase::Exited(_), Kind::Outgoing) => (State::Asleep, "stopped for a replacement"),
            (Phase::Exited(_), Kind::Ephemeral) => orphaned("left over from an ephemeral sandbox"),
            (Phase::Exited(_), Kind::Foreign) => orphaned(foreign::LEFT_BEHIND),
            (Phase::Exited(Some(code)), _) if FAILED_TO_START.contains(&code) => {
                (State::Asleep, "stopped, and its last start failed")
            }
            (Phase::Exited(Some(0) | None), _)
            | (Phase::Exited(Some(PLACEHOLDER_TERMINATED)), Kind::Adopted) => {
                (State::Asleep, "stopped in order")
            }
            (Phase::Exited(Some(ENGINE_WENT_DOWN)), _) => {
                (State::Asleep, "went down with its engine")
            }
            (Phase::Exited(Some(_)), _) => orphaned("killed or crashed"),
        }
    }

    /// The time from which a stopped container ages, where the observation has it.
    pub fn stopped_since(&self) -> Option<Timestamp> {
        match (self.kind, self.container.phase) {
            (Kind::SetAside(time), _) => time,
            (_, Phase::Created) => self.container.created,
            _ => self.container.details.as_ref()?.finished,
        }
    }

    pub fn host_mount(&self) -> Option<&std::path::Path> {
        self.record.as_ref()?.host_mount.as_deref()
    }

    /// The snapshot that it was made from.
    pub fn origin(&self) -> Option<&Origin> {
        self.record.as_ref()?.origin.as_ref()
    }

    /// The id of its image, or of the one beneath the system that it was made from.
    pub fn base_image_id(&self) -> Option<&String> {
        let saved = self.origin().filter(|origin| origin.system);
        saved.map_or(&self.container.image_id, |origin| &origin.image_id).as_ref()
    }

    /// Whether it may hold somebody's work.
    pub fn has_run(&self) -> bool {
        self.container.phase != Phase::Created
    }

    /// What its label says of `other`, if it was made to replace that one.
    pub fn predecessor(&self, other: &Self) -> Option<&Predecessor> {
        self.record.as_ref()?.replaces.as_ref().filter(|it| it.id == other.container.id)
    }

    pub fn is_live(&self) -> bool {
        matches!(self.container.phase, Phase::Running | Phase::Paused)
    }

    /// Whether an open of its task could use it.
    pub fn is_reusable(&self) -> bool {
        matches!(self.kind, Kind::Persistent | Kind::Foreign | Kind::Adopted)
    }
}

/// Arbitrary observations, for the property tests of the decisions.
#[cfg(test)]
pub(crate) mod arbitrary {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::model::container::Details;

    pub fn seeded() -> Config {
        Config { cases: 2048, rng_seed: RngSeed::Fixed(1), ..Config::default() }
    }

    pub fn phase() -> impl Strategy<Value = Phase> {
        let codes = prop::sample::select(vec![0, 1, 128, 137, 143, 255]);
        let fixed = vec![
            Phase::Created,
            Phase::Running,
            Phase::Paused,
            Phase::Dead,
            Phase::Removing,
            Phase::Unsettled,
        ];
        prop_oneof![prop::sample::select(fixed), prop::option::of(codes).prop_map(Phase::Exited)]
    }

    pub fn time() -> impl Strategy<Value = Option<Timestamp>> {
        prop::option::of((1..2_000_000i64).prop_map(|it| Timestamp::from_second(it).unwrap()))
    }

    /// A container with no name and no labels.
    pub fn container() -> impl Strategy<Value = Container> {
        ("[a-f]{8}", phase(), time(), prop::option::of(time())).prop_map(
            |(id, phase, created, finished)| Container {
                id,
                phase,
                created,
                details: finished.map(|finished| Details { finished, ..Details::default() }),
                ..Container::default()
            },
        )
    }

    pub fn identity() -> Identity {
        Identity { owner: "me".into(), profile: "work".into(), task: "a/b".into() }
    }

    pub fn instance() -> impl Strategy<Value = Instance> {
        let fixed = vec![Kind::Persistent, Kind::Ephemeral, Kind::Foreign, Kind::Adopted];
        let kind =
            prop_oneof![4 => prop::sample::select(fixed), 1 => time().prop_map(Kind::SetAside)];
        (container(), kind).prop_map(|(container, kind)| Instance {
            container,
            identity: identity(),
            kind,
            record: None,
        })
    }
}
