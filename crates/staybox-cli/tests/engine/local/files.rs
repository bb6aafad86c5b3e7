//! Files and ports: what needs a mount, a look at memory, or time.

use std::fs::{self, File};

use rustix::process::Signal;
use staybox::ErrorKind;

use crate::support::*;

/// Copies, and gives the command's peak memory when it was last seen.
fn copy_measured(fixture: &Fixture, source: &str, destination: &str) -> u64 {
    let copy = fixture.staybox(["cp", source, destination]).envs(memory::ONE_ARENA).start();
    let mut peak = 0;
    eventually("it has ended", || {
        memory::peak_kib(&memory::status_of(copy.id())).map(|now| peak = now).is_none()
    });
    let outcome = copy.finish();
    assert!(outcome.code == 0 && peak > 0, "{outcome:?}");
    peak
}

#[test]
fn memory_does_not_grow_with_what_is_copied() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    let tree = fixture.home().join("tree");
    fs::create_dir(&tree).unwrap();
    File::create(tree.join("large")).unwrap().set_len(256 << 20).unwrap();
    (0..5000).for_each(|n| fs::write(tree.join(n.to_string()), "small").unwrap());
    fixture.sh("true");
    for (source, destination) in [("tree", ":"), (":tree", "back")] {
        let peak = copy_measured(&fixture, source, destination);
        assert!(peak < 24 << 10, "{peak} KiB");
    }
    assert_eq!(fixture.home().join("back").read_dir().unwrap().count(), 5001);
    assert_eq!(fixture.home().join("back/large").metadata().unwrap().len(), 256 << 20);
    let guest = memory::peak_kib(&fixture.sh("cat /proc/1/status")).unwrap();
    assert!(guest < 6 << 10, "{guest} KiB");
}

#[test]
fn an_interrupted_copy_leaves_the_old_file_and_nothing_else() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    let setup = "mkdir to; echo old > to/file; truncate -s 64G huge";
    let here: &dyn Fn(&str) -> String = &|it| fixture.command("sh").args(["-c", it]).succeeds();
    let there: &dyn Fn(&str) -> String = &|it| fixture.sh(it);
    let sides = [("huge", ":to/file", there), (":huge", "to/file", here)];
    here(setup);
    there(setup);
    for (source, destination, at_destination) in sides {
        let copy = fixture.staybox(["cp", source, destination]).start();
        let writer = if source == "huge" { 1 } else { copy.id() };
        let is_writing =
            || at_destination(&format!("ls -l /proc/{writer}/fd; true")).contains("/to/");
        eventually("it has begun", is_writing);
        copy.signal(Signal::INT);
        assert_eq!(copy.finish().code, 130);
        eventually("it has cleaned up", || !is_writing() && at_destination("ls -A to") == "file");
        assert_eq!(at_destination("cat to/file"), "old");
    }
}

#[tokio::test]
async fn mounts_are_written_in_place_and_not_removed_with_their_parent() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    let (file, folder) = (fixture.home().join("file"), fixture.home().join("folder"));
    fs::write(&file, "the old content").unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("kept"), "").unwrap();
    let builder = fixture
        .builder()
        .mount(format!("{}:/etc/mounted", file.display()))
        .mount(format!("{}:/etc/read-only:ro", file.display()))
        .mount(format!("{}:/parent/folder", folder.display()));
    let sandbox = builder.open().await.unwrap();
    sandbox.write_file("/etc/mounted", "new").await.unwrap();
    let refused = sandbox.write_file("/etc/read-only", "").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
    assert_eq!(fs::read_to_string(&file).unwrap(), "new");
    assert!(sandbox.remove_tree("/parent").await.is_err());
    assert!(folder.join("kept").exists());

    fixture.sh("truncate -s 257M huge");
    assert_eq!(sandbox.read_file("huge").await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_forwarder_keeps_the_sandbox_awake_for_as_long_as_it_lives() {
    let fixture = Fixture::new().with("image", image::BUSYBOX).with("lifetime_seconds", "1");
    let is_running =
        |name: String| fixture.containers().iter().any(|it| it.name == name && it.is_running());
    let forwarding = fixture.builder().task("forwarding").open().await.unwrap();
    let forwarder = forwarding.forward(0, 80).await.unwrap();
    // This one has been idle for less time, and so is the clock.
    let idle = fixture.builder().task("idle").open().await.unwrap();
    eventually_async("the idle one sleeps", async || !is_running(idle.name())).await;
    assert!(is_running(forwarding.name()));
    drop(forwarder);
    eventually_async("the other one sleeps", async || !is_running(forwarding.name())).await;
}

#[tokio::test]
async fn a_plain_user_borrows_none_of_roots_rights_through_a_write() {
    let fixture = Fixture::new().with("image", image::NONROOT);
    let plain = fixture.builder().open().await.unwrap();
    let root = fixture.builder().command_user("root").open().await.unwrap();
    let pid = fixture.sh("ln -s /etc/passwd /tmp/out; sleep 600 & echo $!");

    let refused = root.write_file("/tmp/out", "replaced").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
    let refused = plain.write_file(format!("/proc/{pid}/oom_score_adj"), "999").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
}
