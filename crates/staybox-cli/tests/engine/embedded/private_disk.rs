//! A store on a small disk of the test's own, which fills up.

use std::fs;
use std::path::PathBuf;

use super::{alone, archive, assert_at_rest, make_image, save_image};
use crate::support::*;

struct Disk(PathBuf);

impl Disk {
    fn mount(fx: &Fixture) -> Self {
        let path = fx.store().path().to_owned();
        fs::create_dir(&path).unwrap();
        fx.command("mount").args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"]).arg(&path).succeeds();
        Self(path)
    }

    fn fill(&self) {
        let error = fs::write(self.0.join("ballast"), vec![0; 64 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        std::process::Command::new("umount").arg("--lazy").arg(&self.0).outcome();
    }
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing_half_made() {
    let fx = alone().with("image", image::BUSYBOX);
    let disk = Disk::mount(&fx);
    fx.staybox(["image", "load"]).arg(archive("busybox")).succeeds();
    fx.sh("echo kept > note");
    fx.staybox(["run", "--task=spare", "-c", "head -c 1000000 /dev/zero > big"]).succeeds();
    let is_named = |error: String| {
        assert!(error.contains("No space") && error.contains("free some"), "{error}")
    };

    // The archive fits, and its layer does not.
    make_image(&fx, "head -c 33000000 /dev/zero > big && tar -cf 1.tar big");
    save_image(&fx, "big");
    is_named(fx.staybox(["image", "load", "image.tar"]).refuses());
    assert_eq!(fx.store().entries("images-1/layers").len(), 1);

    disk.fill();
    is_named(fx.staybox(["up", "--task=new"]).refuses());
    assert_eq!(fx.containers().len(), 2);
    fx.staybox(["stop"]).succeeds();
    fx.staybox(["rm", "--purge", "spare"]).succeeds();
    assert_at_rest(&fx);

    disk.free();
    assert_eq!(fx.sh("cat note"), "kept");
    fx.staybox(["rm", "--purge"]).succeeds();
}
