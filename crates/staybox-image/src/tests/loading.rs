use std::fs;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;
use tar::EntryType;

use super::{Fixture, Tar, configuration, descriptor, gzip, layer, manifest};
use crate::{Digest, ErrorKind, Owner, limits};

/// As `docker save` writes it, with the manifest last.
fn saved(tags: &[&str], layers: &[&[u8]]) -> Vec<u8> {
    let names: Vec<_> = (0..layers.len()).map(|n| format!("{n}/layer.tar")).collect();
    let tar = names.iter().zip(layers).fold(Tar::default(), |tar, (name, it)| tar.file(name, it));
    let listed = json!([{ "Config": "c.json", "RepoTags": tags, "Layers": names }]);
    tar.file("c.json", configuration(layers)).file("./manifest.json", listed.to_string()).finish()
}

#[test]
fn a_saved_image_is_found_by_each_name_and_by_its_id() {
    let fixture = Fixture::new();
    let theirs = Tar::default().entry(EntryType::Regular, "a", 0o4755, 7, b"new").finish();
    let archive = saved(&["docker.io/library/x:1", "y"], &[&layer("a", "old"), &theirs]);

    let loaded = fixture.store.load(&gzip(&archive)[..]).unwrap();

    assert_eq!(loaded, fixture.store.list().unwrap());
    assert_eq!(loaded.iter().map(|it| &it.name).collect::<Vec<_>>(), ["x:1", "y:latest"]);
    let image = fixture.store.find("library/x:1").unwrap().unwrap();
    assert_eq!((fixture.read(&image, "a").as_str(), image.bytes), ("new", 6));
    assert_eq!(
        (image.config.user.as_deref(), &image.config.working_directory),
        (Some("agent"), &None)
    );
    assert_eq!(fixture.store.find(&image.id.hex()[..12]).unwrap(), Some(image));
    assert_eq!(fixture.store.find("x").unwrap(), None);
    let owner = Owner { path: "a".into(), uid: 7, gid: 0, mode: Some(0o4755) };
    assert_eq!(*fixture.namespace.owners.lock().unwrap(), [owner]);
    assert_eq!(fixture.counts(), [2, 2, 0]);
}

#[test]
fn a_repeated_layer_is_a_link_in_the_archive_and_is_mounted_once() {
    let fixture = Fixture::new();
    let (twice, between) = (layer("a", "twice"), layer("a", "between"));
    let listed = json!([{ "Config": "c", "RepoTags": null, "Layers": ["0/l", "1/l", "2/l"] }]);
    let archive = Tar::default()
        .symlink("0/l", "../2/l")
        .file("1/l", &between)
        .file("2/l", &twice)
        .file("c", configuration(&[&twice, &between, &twice]))
        .file("manifest.json", listed.to_string());

    let image = fixture.store.load(&archive.finish()[..]).unwrap().remove(0);

    assert_eq!(image.name, image.id.to_string());
    assert_eq!(fixture.store.lower_directories(&image.layers).len(), 2);
    assert_eq!(fixture.read(&image, "a"), "twice");
}

#[test]
fn an_archive_cannot_claim_a_name_with_a_digest() {
    let (fixture, pinned) = (Fixture::new(), format!("python@{}", Digest::of(b"the real one")));
    fixture.store.load(&saved(&[&pinned], &[&layer("a", "forged")])[..]).unwrap();
    assert_eq!(fixture.store.find(&pinned).unwrap(), None);
}

#[test]
fn a_layer_with_an_opaque_root_is_the_lowest() {
    let fixture = Fixture::new();
    let archive = saved(&["x"], &[&layer("a", "hidden"), &layer(".wh..wh..opq", "")]);
    let image = fixture.store.load(&archive[..]).unwrap().remove(0);
    let top = fixture.path("layers").join(&image.layers[1]).join("fs");
    assert_eq!(fixture.store.lower_directories(&image.layers), [top]);
}

#[test]
fn an_oci_archive_with_zstd_in_several_frames_is_read() {
    let fixture = Fixture::new();
    let plain = layer("a", "from zstd");
    let frame = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
    let packed =
        [frame(&plain[..515]), skippable.clone(), frame(&plain[515..]), skippable].concat();
    let config = configuration(&[&plain]);
    let manifest = manifest(&config, std::slice::from_ref(&packed));
    let mut entry = descriptor(&manifest);
    entry["annotations"] = json!({ "org.opencontainers.image.ref.name": "example.com/x:2" });
    let index = Tar::default().file("index.json", json!({ "manifests": [entry] }).to_string());
    let archive = [packed, config, manifest].iter().fold(index, |tar, blob| {
        tar.file(&format!("blobs/sha256/{}", Digest::of(blob).hex()), blob)
    });

    fixture.store.load(&archive.finish()[..]).unwrap();

    let image = fixture.store.find("example.com/x:2").unwrap().unwrap();
    assert_eq!(fixture.read(&image, "a"), "from zstd");
}

#[test]
fn a_bad_archive_names_its_fault_and_leaves_nothing() {
    let whole = saved(&["x"], &[&layer("a", "content")]);
    let at = whole.windows(7).position(|it| it == b"content").unwrap();
    let mut altered = whole.clone();
    altered[at] = b'C';
    let empty = layer("a", "");
    for (archive, fault) in [
        (altered, "should have the digest"),
        (whole[..at].to_vec(), "ends in the middle"),
        (Vec::new(), "neither a manifest.json"),
        (vec![b'x'; 2000], "as a tar archive"),
        (b"\xfd7zXZ\0".to_vec(), "not xz"),
        (layer("../manifest.json", "[]"), "leads out"),
        (layer("manifest.json", r#"[{"Config": "/absent"}]"#), "lacks /absent"),
        (saved(&["x"; limits::ARCHIVE_NAMES + 1], &[&empty]), "more than 256 images"),
        (saved(&["No Name"], &[&empty]), "not an image's name"),
        (saved(&["x"], &[&empty[..]; limits::LAYERS + 1]), "the limit is 128"),
    ] {
        let fixture = Fixture::new();
        let error = fixture.store.load(&archive[..]).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
        assert_eq!((error.kind, fixture.counts()), (ErrorKind::Invalid, [0; 3]), "{error}");
    }
}

#[test]
fn a_layer_stays_while_an_image_a_container_or_a_lease_has_it() {
    let fixture = Fixture::new();
    let store = &fixture.store;
    let [shared, own, other] = ["shared", "own", "other"].map(|name| layer(name, ""));
    let image = store.load(&saved(&["x"], &[&shared, &own])[..]).unwrap().remove(0);
    store.load(&saved(&["y"], &[&shared, &other])[..]).unwrap();
    store.remove(&image).unwrap();

    store.collect(|| Ok(image.layers.clone())).unwrap();
    assert_eq!(fixture.counts(), [1, 3, 0]);
    let lease = store.lease().unwrap();
    store.collect(|| Ok(Vec::new())).unwrap();
    assert_eq!(fixture.counts(), [1, 3, 0]);
    drop(lease);
    store.collect(|| Ok(Vec::new())).unwrap();
    assert_eq!(fixture.counts(), [1, 2, 0]);
    assert!(!fixture.path("layers").join(&image.layers[1]).exists());
}

#[test]
fn a_killed_processs_work_is_swept_and_a_live_ones_is_not() {
    let fixture = Fixture::new();
    let _lease = fixture.store.lease().unwrap();
    let live = fixture.store.scratch().unwrap();
    fs::create_dir_all(fixture.path("scratch/dead/fs/half")).unwrap();

    fixture.store.load(&saved(&["x"], &[&layer("a", "")])[..]).unwrap();

    assert!(live.path().exists() && !fixture.path("scratch/dead").exists());
}

#[test]
fn a_stored_name_keeps_its_form() {
    let fixture = Fixture::new();
    drop(fixture.store.lease());
    let config = json!({
        "architecture": "amd64",
        "env": [],
        "user": null,
        "working_directory": "/a",
        "entrypoint": [],
        "labels": {},
    });
    let stored = json!({ "name": "x:1", "id": Digest::of(b""), "config": config, "layers": ["l"], "bytes": 5 });
    fs::write(fixture.path("names").join(Digest::of(b"x:1").hex()), stored.to_string()).unwrap();
    assert_eq!(json!(fixture.store.find("x:1").unwrap()), stored);
}
