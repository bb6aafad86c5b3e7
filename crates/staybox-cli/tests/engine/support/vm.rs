//! A user of the virtual machine of `scripts/rigs/vm`, which `scripts/test-vm` boots.

use std::process::Command;

use super::{Run, image};

#[derive(Clone, Copy)]
pub struct VmUser(&'static str);

impl VmUser {
    /// Has Docker.
    pub const ROOT: Self = Self("root");
    /// Has rootless Podman.
    pub const DEV: Self = Self("dev");

    /// A script in this user's login session, with `staybox` set to this user's engine and to `task`.
    pub fn sh(self, task: &str, script: &str) -> Command {
        let engine = if self.0 == "root" { "docker" } else { "podman" };
        let mut command = self.rig("run");
        // Setting a network up is most of an emulated start.
        command.arg(format!(
            "set -e; export STAYBOX_ENGINE={engine} STAYBOX_TASK={task} STAYBOX_NETWORK=none \
             STAYBOX_IMAGE={}\n{script}",
            image::BUSYBOX
        ));
        command
    }

    pub fn log_out(self) {
        self.rig("logout").succeeds();
    }

    /// Returns once the machine is up again.
    pub fn cut_the_power(self) {
        self.rig("power-cut").succeeds();
    }

    fn rig(self, verb: &str) -> Command {
        let machine = std::env::var("STAYBOX_TEST_VM").expect("this test needs `scripts/test vm`");
        let mut rig = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rigs/vm"));
        rig.args([verb, &machine]).env("VM_USER", self.0);
        rig
    }
}
