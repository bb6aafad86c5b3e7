//! What a container is made from. It is recorded in a label, so its JSON is a stored format:
//! a new field needs a default, and no field changes its meaning.

pub(crate) mod project;

use serde::{Deserialize, Serialize};
use staybox_protocol::layout::{ServeArgs, WORKSPACE};

use self::project::{Project, Variables};

/// The image name that stands for the host's own `/usr`.
pub(crate) const HOST_IMAGE: &str = "host";
/// The user name that stands for the caller's ids.
pub(crate) const HOST_USER: &str = "host";
/// The network name that stands for no network.
pub(crate) const NO_NETWORK: &str = "none";
/// The network name that stands for the engine's usual one.
pub(crate) const DEFAULT_NETWORK: &str = "bridge";
/// What the guest needs to act for any user, and package managers to install.
pub(crate) const CAPABILITIES: [&str; 7] =
    ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"];
/// The default of `shm_size`.
pub(crate) const DEFAULT_SHM_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    pub image: String,
    pub mounts: Vec<Mount>,
    /// [`NO_NETWORK`] if it has rules, so that a staybox which knows none gives it nothing.
    pub network: String,
    /// What its gateway lets it reach, each as `--allow` takes it. Sorted, with sets spelt out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// Each as `NAME@HOST[:PORT]`. Sorted. No value is ever here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// `NAME|UID[:GROUP|GID]`, [`HOST_USER`], or the image's if absent.
    pub user: Option<String>,
    pub limits: Limits,
    pub runtime: Option<String>,
    /// As `docker run --gpus` takes it: `all`, a count, or `device=A,B`.
    pub gpus: Option<String>,
    pub extras: Extras,
    /// An absolute path, or `layout::IMAGE_WORKDIR`. The workspace if absent.
    pub workdir: Option<String>,
    /// It travels with each command, so it can change without a new container.
    pub login: bool,
    pub sudo: bool,
    /// The engine's own if absent, as in 0.1. Engines go by [`Spec::shm_size`].
    pub shm_bytes: Option<u64>,
    /// A script.
    pub on_start: Option<String>,
    /// As `platform::normalize` spells it. The engine's default if absent.
    pub platform: Option<String>,
    /// It goes with `image`, which it decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// The project's, over the image's. An engine puts them in the container's configuration.
    #[serde(skip)]
    pub variables: Variables,
}

impl Spec {
    /// Whether its network is a gateway with rules.
    pub fn has_rules(&self) -> bool {
        !(self.allow.is_empty() && self.secrets.is_empty())
    }

    /// Its network, as a user would call it.
    pub fn network_name(&self) -> &str {
        if self.has_rules() { "allow-list" } else { &self.network }
    }

    /// The names of its secrets. One that has several hosts is repeated.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().filter_map(|secret| Some(secret.split_once('@')?.0))
    }

    /// The mount that takes the place of a workspace of the task's own.
    pub fn workspace_mount(&self) -> Option<&Mount> {
        self.mounts.iter().find(|mount| mount.target == WORKSPACE)
    }

    /// The same for a trial, which does no work, and takes nothing that a running sandbox holds.
    pub fn for_trial(&self, beside: Option<&Self>) -> Self {
        let mut spec = Self { on_start: None, ..self.clone() };
        if let Some(running) = beside {
            spec.extras.published_ports.retain(|it| !running.extras.published_ports.contains(it));
            spec.gpus.take_if(|_| running.gpus == self.gpus);
        }
        spec
    }

    /// The size of `/dev/shm`. One among the extras wins over the default.
    pub fn shm_size(&self) -> Option<u64> {
        let chosen = self.shm_bytes.filter(|&bytes| bytes != DEFAULT_SHM_BYTES);
        chosen.or(self.extras.shm_bytes).or(self.shm_bytes)
    }

    /// The guest's arguments, as far as they follow from the spec alone.
    pub fn serve_args(&self) -> ServeArgs {
        let hosts = std::path::Path::new("/etc/hosts");
        ServeArgs {
            owns_hosts: !self.mounts.iter().any(|mount| hosts.starts_with(&mount.target)),
            workdir: self.workdir.clone(),
            sudo: self.sudo,
            on_start: self.on_start.clone(),
            login: self.login,
            awaits_gateway: self.has_rules() && self.on_start.is_some(),
            ..ServeArgs::default()
        }
    }
}

/// The parts of a [`Spec`] that a flag can set, and that then stick to the task. A new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Field {
    Image,
    Mounts,
    Network,
    User,
    Cpus,
    Memory,
    Pids,
    Runtime,
    Gpus,
    Workdir,
    Login,
    Sudo,
    ShmSize,
    OnStart,
    Platform,
    Allow,
    Secrets,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mount {
    /// An absolute path on the engine's host, or else the name of a volume.
    pub source: String,
    /// An absolute path in the sandbox, without a trailing slash.
    pub target: String,
    pub read_only: bool,
    /// The user did not ask for it, so its coming or going is no drift.
    pub incidental: bool,
    #[serde(skip_serializing_if = "MountOrigin::is_default")]
    pub origin: MountOrigin,
    /// The symlinks through which `source` was named. Empty once the settings have been checked.
    #[serde(skip)]
    pub links: Vec<std::path::PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MountOrigin {
    /// The project, by `--here`.
    Here,
    /// A project's file.
    File,
    /// It follows from another mount.
    Derived,
    /// It covers one of staybox's own paths.
    Guard,
    #[default]
    #[serde(other)]
    User,
}

impl MountOrigin {
    /// Whether the settings gave it. The others are chosen anew for each container.
    pub fn is_asked_for(self) -> bool {
        matches!(self, Self::User | Self::Here)
    }

    fn is_default(&self) -> bool {
        *self == Self::User
    }
}

impl Mount {
    pub fn is_host_path(&self) -> bool {
        self.source.starts_with('/')
    }

    /// As `--mount` takes it.
    pub fn to_flag(&self) -> String {
        format!("{}:{}{}", self.source, self.target, if self.read_only { ":ro" } else { "" })
    }
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Limits {
    pub millicpus: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub pids: Option<u64>,
}

/// Rarer options, which no flag of ours sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Extras {
    /// The size of the root file system, applied only where the engine can.
    pub disk_bytes: Option<u64>,
    pub shm_bytes: Option<u64>,
    pub hostname: Option<String>,
    pub privileged: bool,
    /// Whether the root file system is read-only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Upper case, without `CAP_`.
    pub added_capabilities: Vec<String>,
    pub security_options: Vec<String>,
    /// `HOST[:PATH[:PERMISSIONS]]`.
    pub devices: Vec<String>,
    pub dns_servers: Vec<String>,
    /// `NAME:ADDRESS`.
    pub extra_hosts: Vec<String>,
    /// `PATH[:OPTIONS]`.
    pub tmpfs: Vec<String>,
    /// `[[ADDRESS:]HOST_PORT:]PORT[/PROTOCOL]`.
    pub published_ports: Vec<String>,
    /// `NAME=SOFT[:HARD]`.
    pub ulimits: Vec<String>,
}
