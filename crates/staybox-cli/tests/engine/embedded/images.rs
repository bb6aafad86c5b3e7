//! `staybox image`, and layers as a sandbox sees them.

use std::fs;

use super::{alone, archive, assert_at_rest, make_image, save_image};
use crate::support::*;

#[test]
fn an_image_is_loaded_listed_and_removed_and_its_layers_go_with_their_last_user() {
    let fx = alone().with("image", image::BUSYBOX);
    let layers = || fx.store().entries("images-1/layers").len();
    let loaded = fx.staybox(["image", "load"]).outcome_given(fs::read(archive("busybox")).unwrap());
    assert_eq!((loaded.code, loaded.stderr), (0, format!("loaded {}\n", image::BUSYBOX)));
    fx.staybox(["image", "load"]).arg(archive("nopasswd")).succeeds();
    let listed = fx.staybox(["image", "ls", "--json"]).json();
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], [image::BUSYBOX, image::NOPASSWD]);
    assert!(listed[0]["size_bytes"].as_u64().unwrap() > 500_000 && layers() == 1);

    fx.sh("echo kept > /note");
    fx.staybox(["stop"]).succeeds();
    fx.staybox(["image", "rm", image::BUSYBOX, listed[1]["id"].as_str().unwrap()]).succeeds();
    assert_eq!(fx.staybox(["image", "ls"]).outcome().stderr, "no images\n");
    assert_eq!(fx.sh("cat /note"), "kept");

    fx.staybox(["rm"]).succeeds();
    assert_eq!(layers(), 0);
    assert_at_rest(&fx);
}

#[test]
fn a_sandbox_sees_whiteouts_owners_and_the_images_own_workspace() {
    let fx = alone().with("image", "layered");
    let script = "mkdir -p l/bin l/etc l/workspace && cd l &&
        touch bin/.wh.vi etc/.wh..wh..opq && echo theirs > etc/only && echo seed > workspace/file &&
        chmod 4750 etc/only && tar --owner=7 --group=8 -cf ../1.tar bin/.wh.vi etc workspace && cd ..";
    make_image(&fx, script);
    save_image(&fx, "layered");
    fx.command("gzip").arg("image.tar").succeeds();
    fx.staybox(["image", "load", "image.tar.gz"]).succeeds();

    let seen = fx.sh(
        "ls /bin/vi 2>/dev/null; grep nobody /etc/passwd; cat file; stat -c '%a %u:%g' /etc/only",
    );
    let owner = if fx.engine().has_other_users() { "7:8" } else { "0:0" };
    assert_eq!(seen, format!("seed\n4750 {owner}"));
}

#[test]
fn each_mistake_is_named_with_its_fix() {
    let fx = alone();
    fs::write(fx.home().join("notes.txt"), "not an archive\n".repeat(100)).unwrap();
    for (args, said) in [
        (&["load", "notes.txt"][..], "docker save"),
        (&["load", "."], "it is a folder"),
        (&["load", "absent.tar"], "cannot read absent.tar"),
        (&["rm", "absent"], "staybox image ls"),
        (&["rm", "No Name"], "not an image's name"),
        (&["ls", "--engine=unix:///absent.sock"], "keeps its own images"),
    ] {
        let error = fx.staybox(["image"]).args(args).refuses();
        assert!(error.contains(said), "{error}");
    }
    assert_at_rest(&fx);
}

#[tokio::test]
async fn the_library_keeps_images_too() {
    let fx = alone();
    let manager = fx.builder().manager().unwrap();
    let loaded = manager.load_images(fs::File::open(archive("noshell")).unwrap()).await.unwrap();
    assert_eq!((&loaded, &*loaded[0].name), (&manager.images().await.unwrap(), image::NOSHELL));
    assert_eq!(manager.remove_image(image::NOSHELL).await.unwrap(), loaded[0]);
    let error = manager.remove_image(image::NOSHELL).await.unwrap_err();
    assert_eq!(error.kind(), staybox::ErrorKind::NotFound);
}
