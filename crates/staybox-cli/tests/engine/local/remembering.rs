//! What a task was given outlasts sweeps, other callers, lost directories and changes around it.

use serde_json::json;

use crate::support::*;

const DAY: u64 = 86_400;

#[test]
fn on_docker_no_loss_of_the_hosts_files_gives_a_task_its_network_back() {
    let fx = Mode::Native.fixture();
    let has_network = |home: &str| {
        let mut run = fx.staybox(["run", "--", "ls", "/sys/class/net"]);
        run.env("STAYBOX_HOME", fx.home().join(home)).succeeds().contains("eth")
    };
    let in_home = |home: &str, args: &[&str]| {
        fx.staybox(args).env("STAYBOX_HOME", fx.home().join(home)).succeeds()
    };
    // Not even root can write below a file.
    std::fs::write(fx.home().join("full"), "").unwrap();

    assert!(has_network("first"));
    in_home("full", &["reset", "--network=none"]);
    for home in ["first", "full", "new"] {
        fx.remove_container(&fx.container().name);
        assert!(!has_network(home), "in {home}");
    }

    // Pruning takes what the engine kept, and leaves the data directory.
    let name = fx.container().name;
    fx.remove_container(&name);
    fx.docker(["volume", "rm", &name, &format!("{name}-note")]).succeeds();
    std::fs::remove_dir_all(fx.home().join("new/state")).unwrap();
    assert!(!has_network("new"));

    in_home("new", &["rm", "--purge"]);
    assert_eq!(
        fx.docker(["volume", "ls", "--quiet", "--filter", &format!("name={name}")]).succeeds(),
        ""
    );
    assert!(has_network("new"));
}

#[test]
fn a_damaged_record_refuses_the_open_until_it_is_forgotten() {
    let fx = Mode::Native.fixture();
    fx.sh("true");
    fx.remove_container(&fx.container().name);
    fx.command("sh").args(["-c", "for it in data/tasks/*/*; do echo { > $it; done"]).succeeds();
    assert!(fx.staybox(["up"]).refuses().contains("`staybox rm`"));
    fx.staybox(["rm"]).succeeds();
    fx.sh("true");
}

#[test]
fn a_sandbox_keeps_the_retention_that_it_was_last_given_however_it_stopped() {
    let fx = Mode::Native.fixture();
    let up =
        |retention: &str| fx.staybox(["up"]).env("STAYBOX_RETENTION_SECONDS", retention).succeeds();
    let hasty = |args: &[&str]| {
        let mut command = fx.staybox(args);
        command.env("STAYBOX_RETENTION_SECONDS", "0").env("STAYBOX_LIFETIME_SECONDS", "1");
        command
    };
    let days_left = |status: &mut std::process::Command| {
        status.json()["swept_in_seconds"].as_u64().unwrap().div_ceil(DAY)
    };
    up("30d");
    fx.sh("true");
    fx.staybox(["stop"]).succeeds();
    assert_eq!(days_left(&mut hasty(&["status", "--json"])), 30);
    assert_eq!(
        days_left(hasty(&["status", "--json"]).env("STAYBOX_HOME", fx.home().join("other"))),
        30
    );

    fx.sh("true");
    up("3d");
    fx.kill_container(&fx.container().name);
    assert_eq!(days_left(&mut hasty(&["status", "--json"])), 3);
    let report = hasty(&["reap", "--json"]).json();
    assert!(report["kept"][0]["reason"].as_str().unwrap().contains("3d"), "{report}");
    fx.staybox(["rm"]).succeeds();
}

#[test]
fn on_docker_a_server_that_runs_on_sweeps_again() {
    let proxy = Proxy::watching();
    let fx = Mode::Native.fixture().with("engine", &proxy.url()).with("lifetime_seconds", "1");
    for lifetime in ["--ephemeral", "--task=default"] {
        let (mut mcp, mut sweeps) = (Mcp::connect(&mut fx.staybox(["mcp", lifetime])), 0);
        proxy.take_calls();
        eventually("it has swept three times", || {
            mcp.sh("true");
            sweeps += proxy
                .take_calls()
                .iter()
                .filter(|it| it.contains("/containers/json") && it.contains("staybox.profile"))
                .count();
            sweeps >= 3
        });
    }
}

#[test]
fn killed_owners_leave_no_directories_over_the_bridge_either() {
    let fx = Mode::Native.fixture().with("transport", "bridge");
    let mut owner = fx.staybox(["run", "--ephemeral", "-c", "echo in; sleep 600"]).start();
    assert_eq!(owner.line(), "in");
    drop(owner);
    eventually("it is gone", || fx.containers().is_empty());
    fx.staybox(["reap"]).succeeds();
    assert_eq!(fx.command("find").args([".", "-path", "*/staybox-*"]).succeeds(), "");
}

#[test]
fn a_command_as_root_that_creates_the_container_leaves_the_configured_user() {
    let fx = Mode::Native.fixture().with("user", "nobody");
    assert_eq!(fx.staybox(["run", "--user=root", "--", "id", "-u"]).succeeds(), "0");
    assert_eq!(fx.sh("id -u"), "65534");
}

#[test]
fn on_docker_a_sleeper_wakes_on_a_network_that_was_made_again() {
    let fx = Mode::Native.fixture();
    let network = |verb| fx.docker(["network", verb, fx.owner()]).succeeds();
    network("create");
    fx.staybox(["run", "--network", fx.owner(), "-c", "echo installed > /tmp/package"]).succeeds();
    fx.staybox(["stop"]).succeeds();

    network("rm");
    let error = fx.staybox(["up"]).refuses();
    network("create");
    let outcome =
        fx.staybox(["run", "-c", "cat /tmp/package; ls /sys/class/net | grep -c eth"]).outcome();

    fx.staybox(["rm", "--purge"]).succeeds();
    network("rm");
    assert!(error.contains(fx.owner()), "{error}");
    assert_eq!(outcome.stdout, "installed\n1\n", "{outcome:#?}");
}

#[test]
fn an_ephemeral_sandbox_outlives_a_silence_that_fails_a_call() {
    let fx = Mode::Native.fixture();
    fx.write("signs/waiting", "");
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp", "--ephemeral", "--mount=signs:/signs"]));
    let command = "echo work > note; rm /signs/waiting; sleep 600";
    let call = mcp.begin("run", json!({"command": command, "timeout": 600}));
    eventually("the command runs", || !fx.home().join("signs/waiting").exists());
    let before = fx.container();

    fx.disturb("pause", &before.name);
    let failure = mcp.result(call).unwrap_err();

    assert!(failure.contains("has not answered"), "{failure}");
    assert_eq!(mcp.sh("cat note"), "work");
    assert_eq!(fx.container(), before);
    eventually("the failed call's command has ended", || mcp.sh("pidof sleep || true").is_empty());
}
