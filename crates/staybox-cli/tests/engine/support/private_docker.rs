//! A Docker of one test's own, for it to stop and start. It needs root.

use std::process::Command;

use tempfile::TempDir;

use super::Run;

/// It holds the busybox image. `Fixture::on` gives a fixture for it.
pub struct PrivateDocker {
    parent: TempDir,
}

impl PrivateDocker {
    #[track_caller]
    pub fn new() -> Self {
        assert!(rustix::process::geteuid().is_root(), "a private Docker needs root");
        let docker = Self { parent: tempfile::Builder::new().prefix("sb").tempdir().unwrap() };
        docker.rig("up").arg("busybox").succeeds();
        docker
    }

    pub fn url(&self) -> String {
        format!("unix://{}/rig/docker.sock", self.parent.path().display())
    }

    /// Stops it in order, and its containers with it.
    pub fn stop(&self) {
        self.rig("stop").succeeds();
    }

    /// Ends it and its containers at once, as a power cut would.
    pub fn crash(&self) {
        self.rig("crash").succeeds();
    }

    /// Starts it again, and returns once it answers.
    pub fn start(&self) {
        self.rig("start").succeeds();
    }

    fn rig(&self, verb: &str) -> Command {
        let mut rig =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rigs/docker"));
        rig.arg(verb).arg(self.parent.path().join("rig"));
        rig
    }
}

impl Drop for PrivateDocker {
    fn drop(&mut self) {
        self.rig("down").outcome();
    }
}
