//! A small disk of a test's own, under an embedded engine's store. It needs root.

use std::fs;
use std::path::PathBuf;

use super::{Fixture, Run};

pub struct Disk {
    path: PathBuf,
    size: usize,
}

impl Disk {
    pub fn mount(fx: &Fixture, size: usize) -> Self {
        let path = fx.store().path().to_owned();
        fs::create_dir(&path).unwrap();
        let options = ["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"];
        fx.command("mount").args(options).arg(&path).succeeds();
        Self { path, size }
    }

    /// Takes all of its space but `room` bytes.
    pub fn fill(&self, room: u64) {
        let ballast = self.path.join("ballast");
        let error = fs::write(&ballast, vec![0; self.size]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        let ballast = fs::File::options().write(true).open(ballast).unwrap();
        ballast.set_len(ballast.metadata().unwrap().len() - room).unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(self.path.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        std::process::Command::new("umount").arg("--lazy").arg(&self.path).outcome();
    }
}
