//! What is particular to the embedded engine. These tests need `scripts/rigs/embedded`, which has no
//! other engine. Those whose names start with `private_` need root in it too.

mod choice;
mod faults;
mod images;
mod network;
mod private_disk;
mod registry;
mod snapshots;
mod users;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::*;

/// The archive of one of the test images.
fn archive(name: &str) -> PathBuf {
    let images =
        std::env::var("STAYBOX_TEST_IMAGES").expect("this test needs scripts/rigs/embedded");
    Path::new(&images).join(name).with_extension("tar")
}

/// A fixture with an empty store of its own, in which all that is found is the test's.
fn alone() -> Fixture {
    let fixture = Fixture::new();
    let url = format!("embedded://{}/store", fixture.home().display());
    fixture.with("engine", &url)
}

/// The same, with BusyBox.
fn alone_with_an_image() -> Fixture {
    let fixture = alone().with("image", image::BUSYBOX);
    fixture.staybox(["image", "load"]).arg(archive("busybox")).succeeds();
    fixture
}

/// Writes `config.json` for an image of BusyBox and then `1.tar`, which `script` makes. BusyBox's
/// layer is `layer.tar`.
fn make_image(fixture: &Fixture, script: &str) {
    let script = format!(r#"tar -xf "$0" layer.tar && {script} && sha256sum layer.tar 1.tar"#);
    let sums = fixture.command("sh").args(["-c", &script]).arg(archive("busybox")).succeeds();
    let diff_ids: Vec<_> = sums.lines().map(|line| format!("sha256:{}", &line[..64])).collect();
    let config = json!({ "os": "linux", "rootfs": { "type": "layers", "diff_ids": diff_ids } });
    fs::write(fixture.home().join("config.json"), config.to_string()).unwrap();
}

/// Packs what [`make_image`] made into `image.tar`, as `docker save` would.
fn save_image(fixture: &Fixture, name: &str) {
    let listed =
        json!([{ "Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar", "1.tar"] }]);
    fs::write(fixture.home().join("manifest.json"), listed.to_string()).unwrap();
    let files = ["config.json", "layer.tar", "1.tar", "manifest.json"];
    fixture.command("tar").args(["-cf", "image.tar"]).args(files).succeeds();
}

/// Nothing is half made, and no process or mount on the machine has to do with the store.
#[track_caller]
fn assert_at_rest(fixture: &Fixture) {
    let store = fixture.store();
    let root = store.path().to_str().unwrap();
    let mut processes = fixture.command("pgrep");
    processes.args(["-f", &format!("^staybox-monitor .*{root}")]);
    eventually("no monitor is left", || processes.outcome().code == 1);
    fixture.staybox(["ls"]).succeeds();
    for part in ["sandboxes-1/scratch", "images-1/scratch"] {
        assert_eq!(store.entries(part), [""; 0].map(PathBuf::from));
    }
    assert_eq!(
        store.entries("sandboxes-1/names").len(),
        store.entries("sandboxes-1/containers").len()
    );
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&format!("{root}/")));
}
