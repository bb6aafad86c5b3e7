//! What kind of engine it is, and what it can do.

use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde::Deserialize;

use super::client::{Client, Request};
use super::dial::Peer;
use super::observe::timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Description;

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
    default_runtime: String,
    memory_limit: Option<bool>,
    cpu_cfs_quota: Option<bool>,
    pids_limit: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Facts {
    pub description: Description,
    pub podman: bool,
    pub selinux: bool,
    /// Its only runtime, if a container cannot choose one.
    pub fixed_runtime: Option<String>,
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
        let info: Info = client.call(Request::get("/info")).await?.json("describe itself")?;
        if info.os_type == "windows" {
            let message = format!("the engine at {} runs Windows containers", client.address());
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("switch it to Linux containers"));
        }
        let session = client.session().await?;
        let system = rustix::system::uname();
        let here = Here {
            kernel: system.release().to_string_lossy().into_owned(),
            hostname: system.nodename().to_string_lossy().into_owned(),
            uid: rustix::process::geteuid().as_raw(),
        };
        Ok(Self::new(&info, session.podman, session.peer, &here))
    }

    fn new(info: &Info, podman: bool, peer: Option<Peer>, here: &Here) -> Self {
        let uses = |feature: &str| {
            let mut fields = info.security_options.iter().flatten().flat_map(|it| it.split(','));
            fields.any(|field| field.strip_prefix("name=") == Some(feature))
        };
        let rootless = info.rootless || uses("rootless");
        let local = cfg!(target_os = "linux")
            && peer.is_some_and(|peer| peer.visible && (!rootless || peer.uid == here.uid))
            && info.kernel_version == here.kernel
            && info.name == here.hostname
            && !info.operating_system.contains("Docker Desktop")
            && !uses("userns");
        let claims = [
            ("cpus", info.cpu_cfs_quota),
            ("memory", info.memory_limit),
            ("pids", info.pids_limit),
        ];
        let unsupported_limits = claims.into_iter().filter_map(|(name, claim)| {
            // Podman's claims describe the kernel, not what it does for this user.
            let lacking =
                if podman { rootless && info.cgroup_version == "1" } else { claim == Some(false) };
            lacking.then_some(name)
        });
        let architecture = match info.architecture.as_str() {
            "" => None,
            "amd64" => Some("x86_64"),
            "arm64" => Some("aarch64"),
            "ppc64le" => Some("powerpc64"),
            "armv7l" => Some("arm"),
            other => Some(other),
        };
        let name = if podman { "Podman" } else { "Docker" };
        Self {
            description: Description {
                product: format!("{name} {}", info.server_version),
                architecture: architecture.map(str::to_owned),
                local,
                rootless,
                unsupported_limits: unsupported_limits.collect(),
            },
            podman,
            selinux: uses("selinux"),
            fixed_runtime: podman.then(|| info.default_runtime.clone()),
            // Podman would accept the size, and then fail to start the container.
            may_limit_disk: !podman
                && ["overlay2", "btrfs", "zfs", "devicemapper"].contains(&info.driver.as_str()),
            clock: timestamp(info.system_time.as_deref()).map(|reading| Clock {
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
