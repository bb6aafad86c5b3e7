//! The engine under test, and what its own tools say of it.

use std::collections::BTreeMap;
use std::process::Command;

use super::Run;

/// Which engine it is, and what it can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
    RootlessPodman,
    Kubernetes,
    /// The embedded engine, as root.
    Embedded,
    /// The embedded engine, as a plain user with subordinate ids.
    EmbeddedSubordinate,
    /// The embedded engine, as a plain user with none.
    EmbeddedSingle,
}

impl Engine {
    pub fn under_test() -> Self {
        match std::env::var("STAYBOX_TEST_ENGINE").as_deref() {
            Ok("docker") => Self::Docker,
            Ok("podman") => Self::Podman,
            Ok("podman-rootless") => Self::RootlessPodman,
            Ok("kubernetes") => Self::Kubernetes,
            Ok("embedded") => Self::Embedded,
            Ok("embedded-subordinate") => Self::EmbeddedSubordinate,
            Ok("embedded-single") => Self::EmbeddedSingle,
            _ => panic!(
                "this test needs an engine: run scripts/test, or start one of scripts/rigs \
                 and source its `env` file"
            ),
        }
    }

    pub fn is_embedded(self) -> bool {
        matches!(self, Self::Embedded | Self::EmbeddedSubordinate | Self::EmbeddedSingle)
    }

    /// Whether a command can be anyone but root.
    pub fn has_other_users(self) -> bool {
        self != Self::EmbeddedSingle
    }

    /// Whether it shares this machine's files: host mounts, and the `host` image.
    pub fn is_local(self) -> bool {
        self != Self::Kubernetes
    }

    pub fn has_link(self) -> bool {
        self.is_local() && !self.is_gvisor()
    }

    /// Whether the sandboxes have gVisor's kernel, which has only a loopback here.
    pub fn is_gvisor(self) -> bool {
        stage_settings().get("runtime").is_some_and(|it| it.starts_with("runsc"))
    }

    /// Whether a stopped container starts again, with its files.
    pub fn can_restart(self) -> bool {
        self != Self::Kubernetes
    }

    pub fn can_pause(self) -> bool {
        self != Self::Kubernetes && self.has_cgroups()
    }

    pub fn limits_memory(self) -> bool {
        self.has_cgroups()
    }

    pub fn limits_pids(self) -> bool {
        self.is_embedded() || self != Self::Kubernetes && self.has_cgroups()
    }

    pub fn updates_limits(self) -> bool {
        self == Self::Docker && !self.is_gvisor() || self.is_embedded()
    }

    pub fn has_cgroups(self) -> bool {
        match self {
            Self::RootlessPodman => std::fs::exists("/sys/fs/cgroup/cgroup.controllers").unwrap(),
            // The rig's user has no systemd to ask for one.
            Self::EmbeddedSubordinate | Self::EmbeddedSingle => false,
            _ => true,
        }
    }
}

/// What every fixture of this run starts with, from `STAYBOX_TEST_SETTINGS='KEY=VALUE ...'`.
pub(super) fn stage_settings() -> BTreeMap<String, String> {
    let text = std::env::var("STAYBOX_TEST_SETTINGS").unwrap_or_default();
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').expect("KEY=VALUE"));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// A container or pod, as the engine's own tool shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub id: String,
    pub name: String,
    /// In lower case: `running`, `paused`, `created`, `exited`, or another of the engine's words.
    pub state: String,
}

impl Seen {
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }
}

/// Which process of a sandbox is killed. Only the embedded engine has a monitor that tests can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    Guest,
    Monitor,
}

impl Victim {
    pub fn any(random: &mut fastrand::Rng) -> Self {
        if random.bool() { Self::Guest } else { Self::Monitor }
    }
}

/// Runs a listing whose lines start with an owner label, and gives the rest of those for `owner`.
pub(super) fn rows_of(owner: &str, listing: &mut Command) -> Result<Vec<Vec<String>>, String> {
    let mut outcome = listing.outcome();
    // Podman's list fails if a container is removed while it is being made.
    for _ in 0..5 {
        if outcome.code != 0 {
            outcome = listing.outcome();
        }
    }
    if outcome.code != 0 {
        return Err(outcome.stderr);
    }
    let rows = outcome.stdout.lines().filter_map(|line| line.split_once(' '));
    let ours = rows.filter(|(label, _)| label.contains(owner));
    Ok(ours.map(|(_, rest)| rest.split(' ').map(str::to_owned).collect()).collect())
}
