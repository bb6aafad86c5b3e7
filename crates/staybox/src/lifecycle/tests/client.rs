//! One process: what it sets out to do, and what befalls it.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;

use crate::base::error::Result;
use crate::base::notice::Notifier;
use crate::engine::memory::{CLASH, Fault, Memory, SharedWorld, TYPO};
use crate::lifecycle::context::Context;
use crate::lifecycle::open::{Intent, open};
use crate::lifecycle::reap::{self, ReapOptions};
use crate::lifecycle::remove::{self, RemoveOptions};
use crate::lifecycle::replace::Reset;
use crate::lifecycle::stop;
use crate::model::spec::{DEFAULT_NETWORK, Field, Mount, NO_NETWORK, Spec};
use crate::settings::{OnDrift, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Network(&'static str),
    Image(&'static str),
    BadRuntime,
    BadUser,
    /// It passes a trial, and fails only in the real container.
    BadMount,
}

impl Flag {
    pub fn can_work(self) -> bool {
        matches!(self, Self::Network(DEFAULT_NETWORK | NO_NETWORK) | Self::Image(_))
    }

    pub fn apply(self, spec: &mut Spec) -> Field {
        let (field, ()) = match self {
            Self::Network(name) => (Field::Network, spec.network = name.into()),
            Self::Image(name) => (Field::Image, spec.image = name.into()),
            Self::BadRuntime => (Field::Runtime, spec.runtime = Some(TYPO.into())),
            Self::BadUser => (Field::User, spec.user = Some(TYPO.into())),
            Self::BadMount => (
                Field::Mounts,
                spec.mounts = vec![Mount { source: CLASH.into(), ..Mount::default() }],
            ),
        };
        field
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Open,
    /// An open with `on_drift = "recreate"`.
    Recreate,
    Reset(Reset),
    Stop,
    /// A sweep by a process whose own retention is zero.
    Reap,
    /// A sweep of whatever has stopped.
    ReapAll,
    Purge,
}

#[derive(Clone, Debug)]
pub struct Client {
    /// Clients of one home share its lock, state and data.
    pub home: u8,
    pub verb: Verb,
    pub flag: Option<Flag>,
    pub fault: Option<Fault>,
    latencies: Vec<u64>,
}

impl Client {
    pub fn sound(home: u8, verb: Verb) -> Self {
        Self { home, verb, flag: None, fault: None, latencies: Vec::new() }
    }

    pub fn any() -> impl Strategy<Value = Self> {
        let rarely = || prop::bool::weighted(0.25);
        let reset = (rarely(), rarely())
            .prop_map(|(force, purge)| Verb::Reset(Reset { force, purge, pull: false }));
        let verb = prop_oneof![
            3 => Just(Verb::Open),
            2 => Just(Verb::Recreate),
            5 => reset,
            3 => prop::sample::select(vec![Verb::Stop, Verb::Reap, Verb::ReapAll]),
        ];
        let flags = [NO_NETWORK, NO_NETWORK, DEFAULT_NETWORK, TYPO].map(Flag::Network).into_iter();
        let flags = flags.chain([
            Flag::Image("a"),
            Flag::Image("b"),
            Flag::BadRuntime,
            Flag::BadUser,
            Flag::BadMount,
        ]);
        let flag = prop::option::weighted(0.8, prop::sample::select(flags.collect::<Vec<_>>()));
        let fault = any::<(bool, bool)>().prop_flat_map(|(took_effect, kills)| {
            (0..36usize).prop_map(move |call| Fault { call, took_effect, kills })
        });
        let latencies = prop::collection::vec(prop_oneof![8 => 0..4u64, 1 => 0..80u64], 1..12);
        (0..3u8, verb, flag, prop::option::weighted(0.7, fault), latencies).prop_map(
            |(home, verb, flag, fault, latencies)| Self { home, verb, flag, fault, latencies },
        )
    }

    /// `None` if it was killed. An open gives its container's id.
    pub async fn run(
        &self,
        world: &SharedWorld,
        homes: &Path,
        can_sleep: bool,
    ) -> Option<Result<Option<String>>> {
        let engine = Memory::new(world, can_sleep, self.latencies.clone(), self.fault);
        let context = &Context::on(engine.clone(), self.settings(homes), Notifier::new(drop));
        let reap = |options| async move { reap::sweep(context, options, None).await.map(|_| None) };
        let open = |intent| async move { Ok(Some(open(context, intent).await?.container.id)) };
        let work = async {
            match self.verb {
                Verb::Open | Verb::Recreate => open(Intent::Open).await,
                Verb::Reset(options) => open(Intent::Reset(options)).await,
                Verb::Stop => stop::task(context, false).await.map(|_| None),
                Verb::Reap => reap(ReapOptions::default()).await,
                Verb::ReapAll => reap(ReapOptions::default().max_age(Duration::ZERO)).await,
                Verb::Purge => {
                    remove::task(context, RemoveOptions::default().purge(true)).await.map(|_| None)
                }
            }
        };
        tokio::select! {
            outcome = work => Some(outcome),
            () = engine.killed() => None,
        }
    }

    fn settings(&self, homes: &Path) -> Settings {
        let home = homes.join(self.home.to_string());
        let mut spec =
            Spec { image: "a".into(), network: DEFAULT_NETWORK.into(), ..Spec::default() };
        Settings {
            flagged: self.flag.map(|flag| flag.apply(&mut spec)).into_iter().collect(),
            spec,
            persistent: true,
            retention: Duration::from_secs(if self.verb == Verb::Reap { 0 } else { 7 * 86_400 }),
            on_drift: if self.verb == Verb::Recreate { OnDrift::Recreate } else { OnDrift::Warn },
            state_directory: home.join("state"),
            data_directory: home.join("data"),
            ..Settings::default()
        }
    }
}
