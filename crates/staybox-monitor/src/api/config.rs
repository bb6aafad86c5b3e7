//! What a container is made from.
//!
//! This is a stored format. A monitor refuses a field that it does not know, since the field may
//! confine the sandbox. So a new one must be left out where it has its default.

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ids::Ids;

/// All that the monitor needs to start a sandbox. It is read again at each start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Letters, digits, `_` and `-`, unique for all time. It names the cgroup.
    pub id: String,
    /// How its users map to the host's.
    pub ids: Ids,
    /// The image's layers, lowest first, in the form that an overlay with `userxattr` reads.
    pub layers: Vec<PathBuf>,
    /// PID 1's program, on the host. It is run by descriptor, so the sandbox cannot replace it.
    pub program: PathBuf,
    /// PID 1's arguments, from the zeroth.
    pub args: Vec<String>,
    /// PID 1's whole environment, as `NAME=value`.
    pub env: Vec<String>,
    /// The name of the host, inside.
    pub hostname: String,
    /// In any order. Of two at one target, the later is used.
    pub mounts: Vec<Mount>,
    /// What it can reach.
    pub network: Network,
    /// More lines for `/etc/hosts`.
    pub extra_hosts: Vec<(String, IpAddr)>,
    /// Name servers to use in place of the host's. The gateway is its own.
    pub dns_servers: Vec<IpAddr>,
    /// All of its capabilities, in upper case and without `CAP_`.
    pub capabilities: Vec<String>,
    /// The size of `/dev/shm`, if not 64 MiB.
    pub shm_bytes: Option<u64>,
    /// Limits for each process.
    pub ulimits: Vec<Ulimit>,
    /// Limits for all processes together.
    pub limits: Limits,
    /// Makes it ephemeral: when it ends, its directory is renamed to this, and then deleted.
    pub trash: Option<PathBuf>,
}

/// A file system in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// What is mounted.
    pub source: Source,
    /// An absolute path in the sandbox, with no `..`.
    pub target: PathBuf,
    /// It covers whatever the host has mounted beneath the source, too.
    pub read_only: bool,
}

/// What a [`Mount`] shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A canonical path on the host. A symlink in it is refused: a sandbox may have planted it.
    Host(PathBuf),
    /// A folder on the host. If it is empty at the first start, it gets what the image has there.
    /// The copy is made beside it, under its name and `.seed`, and then replaces it.
    Volume(PathBuf),
    /// Memory, with options as `docker run --tmpfs` takes them.
    Tmpfs(String),
}

/// What a sandbox can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// Only a loopback of its own.
    #[default]
    None,
    /// The host's network itself.
    Host,
    /// Public addresses, through the monitor.
    Gateway,
    /// A loopback of its own, to which all else is redirected, for a gateway with rules to serve.
    Redirected,
}

/// A resource limit of each process. `None` is no limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ulimit {
    /// As `docker run --ulimit` takes it, such as `nofile`.
    pub name: String,
    /// The limit in force.
    pub soft: Option<u64>,
    /// How far a process may raise it.
    pub hard: Option<u64>,
}

/// What a sandbox may use. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Thousandths of a CPU.
    pub millicpus: Option<u64>,
    /// Memory and swap together.
    pub memory_bytes: Option<u64>,
    /// Processes and threads.
    pub pids: Option<u64>,
}
