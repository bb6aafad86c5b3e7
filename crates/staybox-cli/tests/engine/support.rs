//! What the tests share: a fixture, ways to run and to wait, and a look behind staybox's back.

pub mod cluster;
mod dialogue;
mod disk;
#[cfg_attr(not(target_os = "linux"), path = "support/embedded/absent.rs")]
mod embedded;
mod engine;
mod fixture;
mod mcp;
pub mod memory;
mod mode;
mod private_docker;
mod proxy;
mod purged;
mod repository;
mod run;
mod site;
mod terminal;
mod vm;

use std::time::{Duration, Instant};

pub use dialogue::Dialogue;
pub use disk::Disk;
#[cfg(target_os = "linux")]
pub use embedded::Store;
pub use engine::{Engine, Seen, Victim};
pub use fixture::{Fixture, Transport, binary, engine_socket};
pub use mcp::{Mcp, fetch};
pub use mode::Mode;
pub use private_docker::PrivateDocker;
pub use proxy::{Killer, Proxy, Then};
pub use purged::{Purged, column, rounds};
pub use run::{Outcome, Run, Running};
pub use site::Site;
pub use terminal::Terminal;
pub use vm::VmUser;

/// The test images. `scripts/rigs/images` builds them, and says what each holds.
pub mod image {
    pub const DEBIAN: &str = "localhost/staybox-test:debian";
    pub const NONROOT: &str = "localhost/staybox-test:nonroot";
    pub const BUSYBOX: &str = "localhost/staybox-test:busybox";
    pub const ENTRYPOINT: &str = "localhost/staybox-test:entrypoint";
    pub const NOPASSWD: &str = "localhost/staybox-test:nopasswd";
    pub const NOSHELL: &str = "localhost/staybox-test:noshell";
}

/// How long anything may take before it counts as hung, on however busy a machine.
pub const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// [`PATIENCE`], or the seconds in `STAYBOX_TEST_PATIENCE` on an emulated machine.
pub fn patience() -> Duration {
    let chosen = std::env::var("STAYBOX_TEST_PATIENCE").ok();
    chosen.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.parse().unwrap()))
}

/// Waits until `condition` holds. `what` completes "timed out waiting until …".
///
/// It blocks the thread, so an async test that needs other tasks to run meanwhile should use
/// [`eventually_async`].
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < patience(), "timed out waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// As [`eventually`], for `async || …`.
pub async fn eventually_async(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < patience(), "timed out waiting until {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
