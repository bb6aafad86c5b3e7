//! The sandbox as a machine: what needs a real host, and what the manual says is different.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::support::*;

const MANUAL: &str = include_str!("../../../../../docs/inside.md");

/// A plain user, with a project of their own and the right to use the engine.
struct Developer {
    fx: Fixture,
    uid: u32,
}

impl Developer {
    /// Whoever runs the tests, unless that is root.
    fn new() -> Self {
        let own = rustix::process::getuid();
        let it = Self { fx: Fixture::new(), uid: if own.is_root() { 4321 } else { own.as_raw() } };
        // The build's own directory may be closed to others.
        it.fx.command("cp").arg(binary()).arg("staybox").succeeds();
        fs::set_permissions(it.fx.home().join("staybox"), fs::Permissions::from_mode(0o755))
            .unwrap();
        chown(it.fx.home(), Some(it.uid), None).unwrap();
        it.sh("mkdir -p app/.git sets && echo datum >sets/one").succeeds();
        it
    }

    /// Runs a script on the host, with `$S` for `staybox`.
    fn sh(&self, script: &str) -> Command {
        let mut command = self.fx.command("sh");
        command.args(["-ec", script]).env("S", self.fx.home().join("staybox")).env("USER", "ada");
        if rustix::process::getuid().is_root() {
            command.uid(self.uid).gid(fs::metadata(engine_socket()).unwrap().gid());
        }
        command
    }

    fn files_of_others(&self) -> String {
        self.sh(&format!("find app ! -uid {}", self.uid)).succeeds()
    }
}

#[test]
fn on_docker_a_developer_installs_a_package_and_commits_and_root_owns_nothing_of_theirs() {
    let developer = Developer::new();
    let script = r#"set -e
        mkdir -p /tmp/pkg/usr/bin; mkdir -m 755 /tmp/pkg/DEBIAN; chmod g-s /tmp/pkg/DEBIAN
        cp /bin/true /tmp/pkg/usr/bin/tool
        printf 'Package: tool\nVersion: 1\nArchitecture: all\n' >/tmp/pkg/DEBIAN/control
        dpkg-deb --build /tmp/pkg /tmp/tool.deb >&2
        sudo DEBIAN_FRONTEND=noninteractive apt-get install -y /tmp/tool.deb >&2
        tool; git init -q; touch made cache/beside ~/.cache/beside; git add made
        git -c user.name=A -c user.email=a@example.com commit -qm First
        cat cache/data/one conf/one; stat -c %a made; test "$(whoami)" != "$(id -u)""#;
    let mounts = "-v ../sets:/workspace/cache/data -v ../sets/one:/workspace/conf/one:ro";
    let home = if developer.uid == 1000 { "agent".to_owned() } else { developer.uid.to_string() };
    let flags = format!("--here --sudo {mounts} -v ../sets:/home/{home}/.cache/pip");
    let mut run = developer.sh(&format!("cd app; umask 002; $S run {flags} -c \"$SCRIPT\""));
    assert_eq!(run.env("SCRIPT", script).succeeds(), "datum\ndatum\n664");
    assert_eq!(developer.files_of_others(), "");

    // The mask is that of each call, and only of the caller's own user.
    let script = format!(
        "cd app; umask 077; $S run {flags} -c umask; $S run {flags} -u root -c umask
        $S run {flags} sudo touch roots"
    );
    assert_eq!(developer.sh(&script).succeeds(), "0077\n0022");
    let serve = format!("cd app; umask 027; exec $S mcp {flags}");
    let mut client = Mcp::connect(&mut developer.sh(&serve));
    client.call("write_file", json!({"path": "written", "content": ""}));
    assert_eq!(developer.sh("stat -c %a app/written").succeeds(), "640");
    assert_eq!(developer.files_of_others(), "app/roots");
}

#[test]
fn the_way_to_a_mount_in_the_workspace_is_the_users_and_a_mounted_account_file_is_left_alone() {
    let fx = Fixture::new().with("image", image::NOPASSWD);
    fs::write(fx.home().join("passwd"), "").unwrap();
    fs::write(fx.home().join("hosts"), "").unwrap();
    fs::create_dir(fx.home().join("sets")).unwrap();
    let mounts = ["sets:/workspace/a/b/c", "passwd:/etc/passwd", "hosts:/etc/hosts"];
    let args = ["run", "touch", "a/new", "a/b/new"];
    let flags = mounts.iter().flat_map(|it| ["-v", it]);
    fx.staybox(args[..1].iter().copied().chain(flags).chain(args[1..].iter().copied())).succeeds();
    for name in ["passwd", "hosts"] {
        assert_eq!(fs::read_to_string(fx.home().join(name)).unwrap(), "", "{name}");
    }
}

#[test]
fn on_docker_the_callers_name_and_other_groups_come_along() {
    let developer = Developer::new();
    let mut run = developer.sh("$S run -u host -c 'whoami; id -G'");
    let mut expected = developer.sh("id -G").succeeds();
    if rustix::process::getuid().is_root() {
        let gid = expected.clone();
        run = developer.fx.command("setpriv");
        run.args(["--reuid=4321", &format!("--regid={gid}"), "--groups=7654", "./staybox"]);
        run.args(["run", "-u", "host", "-c", "whoami; id -G"]).env("USER", "ada");
        expected += " 7654";
    }
    let name = if developer.uid == 1000 { "agent" } else { "ada" };
    assert_eq!(run.succeeds(), format!("{name}\n{expected}"));
}

#[test]
fn sudo_works_in_the_host_image_and_after_sleep() {
    let fx = Fixture::new().with("image", "host").with("user", "nobody").with("sudo", "true");
    assert_eq!(fx.sh("sudo id -u"), "0");
    fx.staybox(["stop"]).succeeds();
    assert_eq!(fx.sh("sudo id -u"), "0");
}

#[test]
fn on_docker_the_hosts_names_resolve_on_the_default_network_alone() {
    let fx = Fixture::new();
    let resolve = |name| fx.sh(&format!("getent hosts {name} | cut -d' ' -f1"));
    let gateway = fx.inspect(&fx.staybox(["up"]).succeeds())["NetworkSettings"]["Gateway"].take();
    assert_eq!(
        [resolve("host.docker.internal"), resolve("host.containers.internal")],
        [gateway.as_str().unwrap(); 2]
    );
    let closed = ["run", "--task=closed", "--network=none", "grep", "-c", "internal", "/etc/hosts"];
    assert_eq!(fx.staybox(closed).outcome().stdout, "0\n");
}

#[test]
fn limits_do_not_show_and_ping_needs_no_raw_socket_as_the_manual_says() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("cpus", "0.5").with("memory", "64m");
    assert!(MANUAL.contains("`nproc` and `free` show the host's"));
    let host = |script: &str| fx.command("sh").args(["-c", script]).succeeds();
    let script = "nproc; free -k | awk '/^Mem/ { print $2 }'";
    assert_eq!(fx.sh(script), host("nproc; awk '/^MemTotal/ { print $2 }' /proc/meminfo"));

    assert!(MANUAL.contains("BusyBox's `ping` says \"permission denied\""));
    let ping = fx.staybox(["run", "ping", "-c1", "127.0.0.1"]).outcome();
    assert!(ping.stderr.contains("permission denied"), "{ping:?}");
}

#[test]
fn an_entrypoint_is_not_run_as_the_manual_says() {
    assert!(MANUAL.contains("`ENTRYPOINT` and `CMD` are not run"));
    let fx = Fixture::new().with("image", image::ENTRYPOINT);
    // This image's would end the container at once.
    assert_eq!(fx.sh("cat /proc/1/comm"), "guest");
    assert_eq!(fx.staybox(["job", "ls", "--json"]).json(), json!([]));
}

#[test]
fn an_edit_parts_hard_links_as_the_manual_says() {
    assert!(MANUAL.contains("other hard links to it keep the old text"));
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.sh("echo old >file; ln file hard; ln -s file soft");
    let mut client = Mcp::connect(&mut fx.staybox(["mcp"]));
    client.call("edit_file", json!({"path": "soft", "old_string": "old", "new_string": "new"}));
    assert_eq!(fx.sh("cat file soft hard"), "new\nnew\nold");
}

#[test]
fn on_docker_an_images_workspace_is_copied_once_as_the_manual_says() {
    assert!(MANUAL.contains("only while that is empty"));
    let fx = Fixture::new();
    let tag = format!("localhost/{}", fx.owner());
    let build = |text: &str| {
        let script = format!("mkdir /workspace; echo {text} >/workspace/file");
        let label = format!("--label=staybox.owner={}", fx.owner());
        let id = fx.docker(["create", &label, image::BUSYBOX, "sh", "-c", &script]).succeeds();
        fx.docker(["start", "--attach", &id]).succeeds();
        let built = fx.docker(["commit", &id, &tag]).succeeds();
        fx.remove_container(&id);
        built
    };
    let after = |args: &[&str]| fx.staybox(args).outcome().code.to_string() + &fx.sh("cat file");
    let first = build("first");
    let mut seen = vec![after(&["up", "--image", &tag])];
    let second = build("second");
    seen.extend([after(&["reset"]), after(&["reset", "--purge"])]);
    fx.staybox(["rm"]).succeeds();
    fx.docker(["rmi", &first, &second]).succeeds();
    assert_eq!(seen, ["0first", "0first", "0second"]);
}
