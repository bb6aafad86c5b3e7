//! What a sandbox may reach, and where it has tried to go.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use serde::Serialize;
use staybox_gateway::{Outcome, Record};

use crate::base::error::Result;
use crate::lifecycle::context::Context;
use crate::lifecycle::gateway;
use crate::model::container::Container;
use crate::model::spec::Spec;
use crate::rules::drift;

/// A sandbox's rules, and what its gateway has seen since the sandbox last started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Network {
    /// What it may reach, each as [`Builder::allow`](crate::Builder::allow) takes it.
    pub allow: Vec<String>,
    /// Its secrets, each as `NAME@HOST[:PORT]`.
    pub secrets: Vec<String>,
    /// Whether its gateway runs. It does not while the sandbox sleeps, or if it has no rules.
    pub running: bool,
    /// Where it has lately tried to go, the newest first.
    pub connections: Vec<Attempt>,
    /// Its rules, and those that would let through what was blocked.
    pub suggested: Vec<String>,
}

/// A sandbox's attempts to reach one place, which all ended in one way. It displays as one line.
///
/// Its text is printable ASCII, but the sandbox chose the host: read a rule before you apply it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// A name or an address.
    pub host: String,
    /// Absent if it got no further than the lookup of the name.
    pub port: Option<u16>,
    /// `allowed`, `blocked`, or `failed` if the rules allow it and the server was not reached.
    pub outcome: &'static str,
    /// Why it was blocked, or failed.
    pub reason: Option<String>,
    /// The rule that would allow it, if one would.
    pub allow: Option<String>,
    /// How many times that has happened since the sandbox last started.
    pub count: u64,
    /// Seconds since the last time.
    pub age_seconds: u64,
}

impl Attempt {
    fn of(Record { host, port, outcome, reason, rule, count, last }: Record) -> Self {
        let outcome = match outcome {
            Outcome::Allowed => "allowed",
            Outcome::Blocked => "blocked",
            Outcome::Failed => "failed",
        };
        let age_seconds = last.elapsed().unwrap_or_default().as_secs();
        Self { host, port, outcome, reason, allow: rule, count, age_seconds }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))?;
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

pub(super) async fn report(
    context: &Context,
    container: &Container,
    spec: Spec,
) -> Result<Network> {
    let records = gateway::records(context, container, SystemTime::UNIX_EPOCH).await?;
    let running = records.is_some();
    let connections = Vec::from_iter(records.into_iter().flatten().map(Attempt::of));
    let suggested = widened(&spec, &connections);
    Ok(Network { allow: spec.allow, secrets: spec.secrets, running, connections, suggested })
}

/// A gateway that cannot say is no reason to lose a command's result.
pub(super) async fn blocked(
    context: &Context,
    container: &Container,
    since: SystemTime,
) -> Vec<Attempt> {
    let records = gateway::records(context, container, since).await.ok().flatten().into_iter();
    records.flatten().filter(|it| it.outcome == Outcome::Blocked).map(Attempt::of).collect()
}

pub(super) fn command_to_allow(
    context: &Context,
    spec: &Spec,
    blocked: &[Attempt],
) -> Option<String> {
    let rules = widened(spec, blocked);
    (rules != spec.allow).then(|| drift::allow_command(&context.settings, &context.flags, &rules))
}

fn widened(spec: &Spec, attempts: &[Attempt]) -> Vec<String> {
    let added = attempts.iter().filter_map(|it| it.allow.as_ref());
    BTreeSet::from_iter(spec.allow.iter().chain(added)).into_iter().cloned().collect()
}
