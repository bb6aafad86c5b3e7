//! The engine's accounts of containers and volumes, read leniently into staybox's own types.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::info::Facts;
use super::state::{State, phase, timestamp};
use crate::engine::host_image;
use crate::model::container::{self, Container, Details, Labels, Workspace};
use crate::model::spec::{Limits, Mount};

/// The period, in microseconds, that the kernel applies to a quota that names none.
const UNSTATED_CPU_PERIOD: u64 = 100_000;

/// Go writes an empty map or list as `null`.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// An entry in the list of containers.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Summary {
    id: String,
    #[serde(deserialize_with = "nullable")]
    names: Vec<String>,
    image: String,
    #[serde(rename = "ImageID")]
    image_id: String,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    created: i64,
    state: String,
    /// Such as `Exited (137) 5 minutes ago`.
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Inspection {
    id: String,
    name: String,
    /// Its id.
    image: String,
    created: Option<String>,
    #[serde(deserialize_with = "nullable")]
    state: State,
    #[serde(deserialize_with = "nullable")]
    config: Config,
    #[serde(deserialize_with = "nullable")]
    host_config: HostConfig,
    #[serde(deserialize_with = "nullable")]
    mounts: Vec<MountPoint>,
    /// Its SELinux label, if it has one.
    #[serde(deserialize_with = "nullable")]
    process_label: String,
}

/// The part of a container's or an image's account that a Dockerfile sets.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Config {
    image: String,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    #[serde(deserialize_with = "nullable")]
    pub user: String,
    #[serde(deserialize_with = "nullable")]
    env: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    entrypoint: Vec<String>,
}

impl Config {
    pub fn of(user: &str, env: &[String]) -> Self {
        Self { user: user.to_owned(), env: env.to_vec(), ..Self::default() }
    }

    pub fn sets(&self, variable: &str) -> bool {
        self.env.iter().any(|pair| pair.split_once('=').is_some_and(|(name, _)| name == variable))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Image {
    id: String,
    #[serde(deserialize_with = "nullable")]
    pub config: Config,
    #[serde(deserialize_with = "nullable")]
    pub architecture: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HostConfig {
    network_mode: String,
    runtime: Option<String>,
    privileged: bool,
    nano_cpus: Option<i64>,
    cpu_quota: Option<i64>,
    cpu_period: Option<i64>,
    memory: Option<i64>,
    pids_limit: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct MountPoint {
    #[serde(rename = "Type")]
    kind: String,
    name: String,
    source: String,
    destination: String,
    #[serde(rename = "RW")]
    writable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Volumes {
    #[serde(deserialize_with = "nullable")]
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Volume {
    name: String,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
}

/// Podman leaves out the algorithm in some replies.
fn image_id(id: &str) -> Option<String> {
    Some(id.trim_start_matches("sha256:").to_owned()).filter(|id| !id.is_empty())
}

impl From<Image> for container::Image {
    fn from(Image { id, config, .. }: Image) -> Self {
        let pairs = config.env.iter().filter_map(|pair| pair.split_once('='));
        Self {
            id: image_id(&id).unwrap_or_default(),
            variables: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            labels: config.labels,
            entrypoint: config.entrypoint,
        }
    }
}

impl From<Summary> for Container {
    fn from(summary: Summary) -> Self {
        let code = summary.status.strip_prefix("Exited (").and_then(|rest| rest.split_once(')'));
        // A name with a slash inside is an alias that a link gave it.
        let mut names = summary.names.iter().map(|name| name.trim_start_matches('/'));
        Self {
            id: summary.id,
            name: names.find(|name| !name.contains('/')).unwrap_or_default().to_owned(),
            labels: summary.labels,
            image: host_image::display_name(summary.image),
            image_id: image_id(&summary.image_id),
            phase: phase(&summary.state, code.and_then(|(code, _)| code.parse().ok())),
            created: Timestamp::from_second(summary.created).ok().filter(|_| summary.created > 0),
            details: None,
        }
    }
}

impl Inspection {
    /// Whether [`read`](Self::read) would make any use of the engine's facts.
    pub fn needs_facts(&self) -> bool {
        let runtime = self.host_config.runtime.as_deref().unwrap_or("runc");
        self.state.was_cut_off() || !self.process_label.is_empty() || runtime != "runc"
    }

    pub fn read(self, facts: Option<&Facts>) -> Container {
        let Self { id, name, image, created, state, config, host_config, mounts, process_label } =
            self;
        let is_labelled = !process_label.is_empty() && !host_config.privileged;
        let link_obstacle =
            facts.and_then(|it| it.link_obstacle(host_config.runtime.as_deref(), is_labelled));
        let root = ["", "0", "0:0", "root", "root:root"].contains(&config.user.as_str());
        let network = match host_config.network_mode.as_str() {
            "" | "default" | "slirp4netns" | "pasta" => crate::model::spec::DEFAULT_NETWORK,
            other => other,
        };
        Container {
            id,
            name: name.trim_start_matches('/').to_owned(),
            labels: config.labels,
            image: host_image::display_name(config.image),
            image_id: image_id(&image),
            phase: state.phase(),
            created: timestamp(created.as_deref()),
            details: Some(Details {
                finished: state.finished(facts.and_then(|it| it.booted)),
                out_of_memory: state.ran_out_of_memory(),
                link_obstacle,
                limits: Some(host_config.limits()),
                mounts: mounts.into_iter().filter_map(MountPoint::into_mount).collect(),
                network: network.to_owned(),
                user: (!root).then_some(config.user),
                runtime: host_config.runtime,
                privileged: host_config.privileged,
                revision: None,
            }),
        }
    }
}

impl HostConfig {
    fn limits(&self) -> Limits {
        let set = |value: Option<i64>| u64::try_from(value?).ok().filter(|value| *value > 0);
        let period = set(self.cpu_period).unwrap_or(UNSTATED_CPU_PERIOD);
        let by_quota = set(self.cpu_quota).map(|quota| quota.saturating_mul(1000) / period);
        Limits {
            millicpus: by_quota.or(set(self.nano_cpus).map(|nano| nano / 1_000_000)),
            memory_bytes: set(self.memory),
            pids: set(self.pids_limit),
        }
    }
}

impl MountPoint {
    fn into_mount(self) -> Option<Mount> {
        let source = match self.kind.as_str() {
            "bind" => self.source,
            "volume" => self.name,
            _ => return None,
        };
        let (target, read_only) = (self.destination, !self.writable);
        Some(Mount { source, target, read_only, ..Mount::default() })
    }
}

impl From<Volumes> for Vec<Workspace> {
    fn from(list: Volumes) -> Self {
        list.volumes.into_iter().map(|Volume { name, labels }| Workspace { name, labels }).collect()
    }
}
