//! A store on a small disk of the test's own, which fills up.

use super::snapshots::{READ, assert_no_snapshot_is_left, write};
use super::{alone, archive, assert_at_rest, make_image, save_image};
use crate::support::*;

#[test]
fn a_full_disk_is_named_and_leaves_nothing_half_made() {
    let fx = alone().with("image", image::BUSYBOX);
    let disk = Disk::mount(&fx, 64 << 20);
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

    disk.fill(0);
    is_named(fx.staybox(["up", "--task=new"]).refuses());
    assert_eq!(fx.containers().len(), 2);
    fx.staybox(["stop"]).succeeds();
    fx.staybox(["rm", "--purge", "spare"]).succeeds();
    assert_at_rest(&fx);

    disk.free();
    assert_eq!(fx.sh("cat note"), "kept");
    fx.staybox(["rm", "--purge"]).succeeds();
}

#[test]
fn a_full_disk_leaves_a_sandbox_as_it_was_before_a_save_or_a_restore() {
    let fx = alone().with("image", image::BUSYBOX);
    let disk = Disk::mount(&fx, 64 << 20);
    fx.staybox(["image", "load"]).arg(archive("busybox")).succeeds();
    fx.sh(&format!("{}; head -c 9000000 /dev/urandom > large", write("old")));
    fx.staybox(["snapshot", "save", "old"]).succeeds();
    fx.sh(&format!("{}; rm large", write("now")));

    // With the second, what is replaced can be saved, and what replaces it does not fit.
    for room in [0, 4 << 20] {
        disk.fill(room);
        let verbs: &[&[&str]] = &[
            &["snapshot", "restore", "old"],
            &["fork", "--snapshot=old", "child"],
            &["snapshot", "save"],
        ];
        for args in &verbs[..if room == 0 { 3 } else { 2 }] {
            let error = fx.staybox(*args).refuses();
            assert!(error.contains("No space") && error.contains("free some"), "{error}");
        }
        disk.free();
        assert_eq!(fx.sh(&format!("{READ}; test ! -e large")), "now");
        assert_eq!(fx.staybox(["snapshot", "ls", "--json"]).json().as_array().unwrap().len(), 1);
        assert_eq!(fx.workspaces().len(), 1);
    }
    fx.staybox(["rm", "--purge"]).succeeds();
    fx.staybox(["reap"]).succeeds();
    assert_no_snapshot_is_left(&fx);
}
