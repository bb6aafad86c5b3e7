use std::fs;
use std::os::unix::fs::symlink;

use staybox_monitor::api::{FailureKind, Mount, Source};

use crate::fixture::{Fixture, bind};

fn folder(fixture: &Fixture, name: &str) -> std::path::PathBuf {
    fs::create_dir_all(fixture.path(name)).unwrap();
    fixture.path(name)
}

fn refusal(fixture: &Fixture) -> String {
    let failure = fixture.start("").unwrap_err();
    assert_eq!(failure.kind, FailureKind::Invalid, "{failure}");
    failure.message
}

#[test]
fn the_highest_of_many_layers_wins_and_none_is_written() {
    let mut fixture = Fixture::new();
    for index in 0..130 {
        let layer = folder(&fixture, &format!("layers/{index}"));
        fs::write(layer.join("file"), index.to_string()).unwrap();
        fixture.config.layers.push(layer);
    }
    assert_eq!(fixture.output("echo + >>/file; cat /file"), "129+\n");
    assert_eq!(fs::read_to_string(fixture.path("layers/129/file")).unwrap(), "129");
}

#[test]
fn a_symlink_in_the_image_leads_only_to_another_place_in_the_image() {
    let mut fixture = Fixture::new();
    let outside = folder(&fixture, "outside");
    let inside = fixture.path("layer").join(outside.strip_prefix("/").unwrap());
    fs::create_dir_all(inside).unwrap();
    symlink(&outside, fixture.path("layer/absolute")).unwrap();
    symlink(format!("../../../../../..{}", outside.display()), fixture.path("layer/up")).unwrap();
    symlink(outside.join("x"), folder(&fixture, "layer/etc").join("resolv.conf")).unwrap();
    let data = folder(&fixture, "data");
    fs::write(data.join("file"), "data\n").unwrap();
    fixture.config.mounts.extend([bind(&data, "/absolute/a", true), bind(&data, "/up/b", true)]);
    assert_eq!(fixture.output("cat /absolute/a/file /up/b/file /etc/resolv.conf"), "data\ndata\n");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn a_symlink_leads_no_mount_into_another_or_onto_the_root() {
    for destination in ["/shared", "/proc/sys", "/proc/self/root", "/dev", "/", ".."] {
        let mut fixture = Fixture::new();
        fixture.output(&format!("ln -s {destination} /var"));
        fixture.config.mounts.push(bind(folder(&fixture, "data"), "/var", false));
        assert!(refusal(&fixture).starts_with(r#"cannot mount at "/var""#), "{destination}");
    }
}

#[test]
fn a_guard_stays_in_the_mount_that_it_guards() {
    let mut fixture = Fixture::new();
    let [kept, hidden] = ["shared/in/kept", "shared/in/hidden"].map(|it| folder(&fixture, it));
    fs::write(hidden.join("secret"), "").unwrap();
    let hide = Source::Tmpfs(String::new());
    fixture.config.mounts.insert(0, bind(kept, "/shared/in/kept", true));
    fixture.config.mounts.push(Mount { source: hide, ..bind("", "/shared/in/hidden", true) });
    let script = "cd /shared/in; ls hidden; touch kept/a || echo no; touch hidden/a || echo no";
    assert_eq!(fixture.output(script), "no\nno\n");

    fixture.config.mounts.remove(0);
    fixture.output("cd /shared; mv in moved; mkdir other; ln -s other in");
    assert!(refusal(&fixture).ends_with("that path has a symlink in the sandbox"));
}

#[test]
fn a_source_that_the_sandbox_has_turned_into_a_symlink_is_refused() {
    let mut fixture = Fixture::new();
    let private = folder(&fixture, "private");
    fixture.output(&format!("ln -s '{}' /shared/data", private.display()));
    fixture.config.mounts.push(bind(fixture.path("shared/data"), "/data", false));
    assert!(refusal(&fixture).ends_with("that path has a symlink on the host"));
}

#[test]
fn the_kernels_own_places_take_no_mount() {
    let mut fixture = Fixture::new();
    for target in ["/", "/proc", "/proc/sys/", "//dev", "/sys/.", "/a/../proc", "relative"] {
        fixture.config.mounts.truncate(2);
        fixture.config.mounts.push(bind(fixture.path("shared"), target, false));
        assert!(refusal(&fixture).starts_with("nothing can be mounted at"), "{target}");
    }
}

#[test]
fn what_comes_from_the_host_unasked_is_read_only() {
    let mut fixture = Fixture::new();
    fs::copy("/bin/sh", fixture.path("program")).unwrap();
    fixture.config.program = fixture.path("program");
    let script = "for path in /proc/1/exe /dev/null /usr /sys/fs/cgroup /proc/sys; do
        touch -c $path 2>&1 | grep -c Read-only; done; echo written >/dev/null";
    assert_eq!(fixture.output(script), "1\n".repeat(5));
    let owned = "find /proc/[a-z]* -maxdepth 0 ! -type l ! -type c -uid 0 -writable";
    assert_eq!(fixture.output(owned), "");
}

#[test]
fn an_empty_volume_is_filled_from_the_image_and_from_nowhere_else() {
    let mut fixture = Fixture::new();
    let outside = folder(&fixture, "outside");
    fs::write(outside.join("secret"), "").unwrap();
    let list = "cd /workspace; stat -c '%N %u %a %h %Y' . d d/a d/b link pipe";
    let before = fixture.output(&format!(
        "mkdir -p /real/d; ln -s /real /workspace; cd /real; echo text >d/a; ln d/a d/b; mkfifo pipe
         ln -s '{0}' link; ln -s '{0}' /out; chown -R 7 d; chmod 4755 d/a; touch -hd @5 * d/a .; {list}",
        outside.display(),
    ));
    let plain = fixture.config.mounts.clone();
    let volume = |name, target| Mount {
        source: Source::Volume(folder(&fixture, name)),
        ..bind("", target, false)
    };
    let (workspace, other) = (volume("volume", "/workspace"), volume("other", "/out"));
    fs::write(folder(&fixture, "volume.seed").join("stale"), "").unwrap();
    let as_if_new = fixture.path("container/seeded");
    fs::remove_file(&as_if_new).unwrap();
    fixture.config.mounts.push(workspace);
    assert_eq!(fixture.output(&format!("{list}; rm -r pipe link")), before);
    assert_eq!(fs::read_to_string(fixture.path("volume/d/a")).unwrap(), "text\n");
    fs::remove_file(&as_if_new).unwrap();
    assert_eq!(fixture.output("ls /workspace/; rm -r /workspace/d"), "d\n");
    assert_eq!(fixture.output("ls /workspace/"), "");
    fs::remove_file(&as_if_new).unwrap();
    assert_eq!(fixture.output("ls /workspace/"), "", "another sandbox may have it mounted");
    fs::remove_file(&as_if_new).unwrap();

    fixture.config.mounts = [plain, vec![other]].concat();
    refusal(&fixture);
    assert_eq!(fs::read_dir(fixture.path("other")).unwrap().count(), 0);
}

#[test]
fn a_mount_that_holds_the_container_shows_neither_its_root_nor_a_working_socket() {
    let mut fixture = Fixture::new();
    fixture.config.mounts.push(bind(fixture.home.path(), "/home", true));
    let ask = r#"use IO::Socket::UNIX; $SIG{PIPE} = "IGNORE";
        $socket = IO::Socket::UNIX->new(Peer => "/home/container/control.sock") or die;
        print $socket pack("V/a", q("thaw")); print <$socket>;"#;
    assert_eq!(fixture.output(&format!("ls /home/container/rootfs; perl -e '{ask}'")), "");
}
