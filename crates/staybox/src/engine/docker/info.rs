//! What kind of engine it is, and what it can do.

use std::time::{Duration, Instant, SystemTime};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, Request};
use super::dial::Peer;
use super::gvisor::Runtimes;
use super::selinux;
use super::state::timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Description;
use crate::model::platform;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Info {
    name: String,
    server_version: String,
    #[serde(rename = "OSType")]
    os_type: String,
    operating_system: String,
    kernel_version: String,
    architecture: String,
    system_time: Option<String>,
    security_options: Option<Vec<String>>,
    /// Podman 4 says so only here.
    rootless: bool,
    cgroup_version: String,
    driver: String,
    driver_status: Option<Vec<Vec<String>>>,
    docker_root_dir: String,
    #[serde(flatten)]
    runtimes: Runtimes,
    /// Podman's alone, as in `27h 3m 12.00s (Approximately 1.12 days)`.
    uptime: String,
    memory_limit: Option<bool>,
    cpu_cfs_quota: Option<bool>,
    pids_limit: Option<bool>,
    /// The cgroup controllers that a rootless Podman may use, which only its own API tells.
    #[serde(skip)]
    delegated: Option<Vec<String>>,
}

impl Info {
    fn uses(&self, feature: &str) -> bool {
        let mut fields = self.security_options.iter().flatten().flat_map(|it| it.split(','));
        fields.any(|field| field.strip_prefix("name=") == Some(feature))
    }

    fn is_rootless(&self) -> bool {
        self.rootless || self.uses("rootless")
    }
}

#[derive(Debug)]
pub(super) struct Facts {
    pub description: Description,
    pub podman: bool,
    pub selinux: bool,
    /// Its only runtime, if a container cannot choose one.
    pub fixed_runtime: Option<String>,
    pub runtimes: Runtimes,
    /// Podman passes over a request for GPUs before 5.4, and has no other way to take one.
    pub ignores_gpus: bool,
    /// Whether it was installed as a snap.
    pub snap: bool,
    /// Whether one name can stand for images of several platforms at once.
    pub keeps_many_platforms: bool,
    /// When its machine started, if it tells.
    pub booted: Option<Timestamp>,
    /// Whether its storage driver can limit a container's size, given the right file system.
    pub may_limit_disk: bool,
    pub clock: Option<Clock>,
}

/// One reading of the engine's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    reading: Timestamp,
    taken: Instant,
    taken_by_wall: SystemTime,
}

impl Clock {
    /// It counts a suspend of this machine, which an `Instant` does not.
    pub fn age(&self) -> Duration {
        self.taken.elapsed().max(self.taken_by_wall.elapsed().unwrap_or_default())
    }

    pub fn now(&self) -> Option<Timestamp> {
        self.reading.checked_add(self.taken.elapsed()).ok()
    }
}

/// Where this process runs.
struct Here {
    kernel: String,
    hostname: String,
    uid: u32,
}

impl Facts {
    pub async fn fetch(client: &Client) -> Result<Self> {
        let mut info: Info = client.call(Request::get("/info")).await?.json("describe itself")?;
        if info.os_type == "windows" {
            let message = format!("the engine at {} runs Windows containers", client.address());
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("switch it to Linux containers"));
        }
        let session = client.session().await?;
        if session.podman && info.is_rootless() && info.cgroup_version == "2" {
            let own =
                client.call(Request::get("/libpod/info")).await?.json::<Value>("describe itself");
            info.delegated =
                own.ok().and_then(|it| Vec::deserialize(&it["host"]["cgroupControllers"]).ok());
        }
        let system = rustix::system::uname();
        let here = Here {
            kernel: system.release().to_string_lossy().into_owned(),
            hostname: system.nodename().to_string_lossy().into_owned(),
            uid: rustix::process::geteuid().as_raw(),
        };
        Ok(Self::new(&info, session.podman, session.peer, &here))
    }

    /// Its machine's, in Rust's words. One that does not tell is taken to be like this one.
    pub fn architecture(&self) -> &str {
        self.description.architecture.as_deref().unwrap_or(std::env::consts::ARCH)
    }

    pub fn shares_our_architecture(&self) -> bool {
        self.architecture() == std::env::consts::ARCH
    }

    /// Why a container cannot fetch the link, even if the engine is local.
    pub fn link_obstacle(&self, runtime: Option<&str>, is_labelled: bool) -> Option<&'static str> {
        if self.runtimes.gvisor(runtime).is_some() {
            Some("gVisor keeps a sandbox from the host's sockets")
        } else if self.selinux && is_labelled && selinux::is_enforcing() {
            Some("SELinux keeps a sandbox from the host's sockets")
        } else if !self.shares_our_architecture() {
            Some("this program is built for another architecture than the engine")
        } else {
            None
        }
    }

    fn new(info: &Info, podman: bool, peer: Option<Peer>, here: &Here) -> Self {
        let rootless = info.is_rootless();
        let local = cfg!(target_os = "linux")
            && peer.is_some_and(|peer| peer.visible && (!rootless || peer.uid == here.uid))
            && info.kernel_version == here.kernel
            && info.name == here.hostname
            && !info.operating_system.contains("Docker Desktop")
            && !info.uses("userns");
        let claims = [
            ("cpus", "cpu", info.cpu_cfs_quota),
            ("memory", "memory", info.memory_limit),
            ("pids", "pids", info.pids_limit),
        ];
        let unsupported_limits = claims.into_iter().filter_map(|(name, controller, claim)| {
            // Podman's claims describe the kernel, not what it does for this user.
            let lacking = match &info.delegated {
                Some(delegated) => !delegated.iter().any(|it| it == controller),
                None if podman => rootless && info.cgroup_version == "1",
                None => claim == Some(false),
            };
            lacking.then_some(name)
        });
        let architecture = match info.architecture.as_str() {
            "" => None,
            "armv7l" => Some("arm"),
            other => Some(platform::rust_name(other)),
        };
        let now = timestamp(info.system_time.as_deref());
        let uptime =
            info.uptime.split(" (").next().and_then(|it| it.parse::<SignedDuration>().ok());
        let mut driver_status = info.driver_status.iter().flatten().flatten();
        let version = info.server_version.split('.').map_while(|part| part.parse::<u32>().ok());
        let name = if podman { "Podman" } else { "Docker" };
        Self {
            description: Description {
                product: format!("{name} {}", info.server_version),
                architecture: architecture.map(str::to_owned),
                local,
                rootless,
                brings_guest: false,
                unsupported_limits: unsupported_limits.collect(),
            },
            podman,
            selinux: info.uses("selinux"),
            fixed_runtime: podman.then(|| info.runtimes.default_runtime.clone()),
            runtimes: info.runtimes.clone(),
            ignores_gpus: podman && version.lt([5, 4]),
            snap: info.docker_root_dir.starts_with("/var/snap/"),
            keeps_many_platforms: driver_status
                .any(|it| it.starts_with("io.containerd.snapshotter")),
            booted: now.zip(uptime).and_then(|(now, uptime)| now.checked_sub(uptime).ok()),
            // Podman would accept the size, and then fail to start the container.
            may_limit_disk: !podman
                && ["overlay2", "btrfs", "zfs", "devicemapper"].contains(&info.driver.as_str()),
            clock: now.map(|reading| Clock {
                reading,
                taken: Instant::now(),
                taken_by_wall: SystemTime::now(),
            }),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const ROOT: Option<Peer> = Some(Peer { uid: 0, visible: true });

    fn is_local(peer: Option<Peer>, change: impl FnOnce(&mut Info)) -> bool {
        let here = Here { kernel: "6.1".into(), hostname: "desk".into(), uid: 1000 };
        let mut info =
            Info { kernel_version: "6.1".into(), name: "desk".into(), ..Info::default() };
        change(&mut info);
        Facts::new(&info, false, peer, &here).description.local
    }

    #[test]
    fn an_engine_is_local_only_if_its_containers_can_read_our_files() {
        let option = |name: &'static str| {
            move |info: &mut Info| info.security_options = Some(vec![format!("name={name}")])
        };
        assert!(is_local(ROOT, option("seccomp,profile=default")));
        assert!(is_local(Some(Peer { uid: 1000, visible: true }), option("rootless")));

        assert!(!is_local(Some(Peer { uid: 1001, visible: true }), option("rootless")));
        assert!(!is_local(ROOT, option("userns")));
        assert!(!is_local(None, |_| ()));
        assert!(!is_local(Some(Peer { uid: 0, visible: false }), |_| ()));
        assert!(!is_local(ROOT, |info| info.kernel_version = "6.2".into()));
        assert!(!is_local(ROOT, |info| info.name = "colima".into()));
        assert!(!is_local(ROOT, |info| info.operating_system = "Docker Desktop".into()));
    }
}
