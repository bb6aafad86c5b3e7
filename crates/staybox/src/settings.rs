//! The settings in force, once flags, environment, files and defaults have been merged.

mod config;
mod config_file;
mod draft;
mod entry;
mod env_file;
mod form;
mod from;
mod here;
mod hermes;
mod host;
mod kind;
mod mount;
mod network;
mod pasted;
mod platform;
mod problem;
pub(crate) mod project;
mod resolve;
mod restriction;
mod rewrite;
mod sources;
mod start;
mod table;
#[cfg(test)]
mod tests;
mod text_file;
mod toml_update;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use self::config::{Config, Setting};
pub(crate) use self::host::Host;
pub(crate) use self::mount::{links_in, real_path};
pub(crate) use self::resolve::resolve;
pub use self::value::parse_duration;
use crate::base::error::{Error, Result};
use crate::model::foreign::Recogniser;
use crate::model::identity::Identity;
use crate::model::instance::Scope;
use crate::model::spec::{Field, Spec};

/// What a caller asked for, not yet checked.
#[derive(Clone, Default)]
pub(crate) struct Arguments {
    pub flags: Vec<(String, String)>,
    pub configured: Vec<(String, String)>,
    pub mounts: Vec<String>,
    pub env_files: Vec<PathBuf>,
    pub variables: Vec<Variable>,
    pub command_user: Option<String>,
    pub default_timeout: Option<Duration>,
    pub here: bool,
    pub home: Option<PathBuf>,
}

/// A variable for commands.
#[derive(Clone)]
pub(crate) enum Variable {
    Set(OsString, OsString),
    /// With the caller's own value.
    Forward(OsString),
}

/// It has no `Debug`, since `env` holds secrets.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub identity: Identity,
    /// The caller's, whoever the owner is.
    pub login_name: String,
    /// A URL, `docker`, `podman` or `kubernetes`; found automatically if absent.
    pub engine: Option<String>,
    pub kubernetes: KubernetesSettings,
    pub bridge_only: bool,
    pub spec: Spec,
    /// The parts of `spec` that were given by flag or argument.
    pub flagged: BTreeSet<Field>,
    /// Those of them that only `--here` gave.
    pub implied: BTreeSet<Field>,
    /// The parts of `spec` that are not the defaults.
    pub configured: BTreeSet<Field>,
    /// The keys of the project's file to go without. If there are none, those that stuck stand.
    pub from_skip: Vec<String>,
    /// The user of this caller's commands. It also becomes the sandbox's user, as if by flag,
    /// if this caller creates the sandbox; it is never drift.
    pub command_user: Option<String>,
    /// Where this caller's commands start, if not in the workspace.
    pub start_directory: Option<PathBuf>,
    /// `env` and `forward_env`, merged.
    pub env: Vec<(OsString, OsString)>,
    pub timeout: Option<Duration>,
    pub persistent: bool,
    pub orphan_reaper: bool,
    pub lifetime: Duration,
    pub retention: Duration,
    pub retention_is_default: bool,
    /// Zero is off.
    pub max_unattended: Duration,
    /// Whether `lifetime` is the default, which an engine that cannot restart turns off.
    pub lifetime_is_default: bool,
    pub on_drift: OnDrift,
    pub home_directory: PathBuf,
    pub config_file: PathBuf,
    pub state_directory: PathBuf,
    pub data_directory: PathBuf,
    /// Present if the task shares its containers with another tool.
    pub foreign: Option<Recogniser>,
    /// Mount sources to make, if missing, before a container is created or started.
    pub own_folders: Vec<PathBuf>,
    /// A restriction that cannot be applied. Sandboxes can still be listed, stopped and removed.
    pub refusal: Option<Error>,
}

impl Settings {
    /// Fails if no sandbox may be used or made with these settings.
    pub fn check_usable(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// The containers of this task.
    pub fn task_scope(&self) -> Scope<'_> {
        Scope { task: Some(&self.identity.task), ..self.profile_scope(false) }
    }

    /// The owner's containers in this profile, or in all.
    pub fn profile_scope(&self, all_profiles: bool) -> Scope<'_> {
        let Identity { owner, profile, .. } = &self.identity;
        let profile = (!all_profiles).then_some(profile.as_str());
        Scope { owner, profile, task: None, foreign: self.foreign.as_ref() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnDrift {
    #[default]
    Warn,
    Recreate,
    Update,
    Fail,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct KubernetesSettings {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub millicpus_request: Option<u64>,
    pub memory_bytes_request: Option<u64>,
    pub node_selector: BTreeMap<String, String>,
    /// Each as `kubectl taint` writes a taint: `KEY[=VALUE][:EFFECT]`.
    pub tolerations: Vec<String>,
    pub storage_class: Option<String>,
    pub storage_bytes: u64,
    pub pull_secrets: Vec<String>,
}
