use std::fs;
use std::io::Read;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rustix::process::Signal;
use staybox_monitor::api::{FailureKind, Network, State};

use crate::fixture::{Fixture, IDLE, bind, family, runs, signal, status, wait_until};

const LONG: Duration = Duration::from_secs(60);

#[test]
fn a_run_is_recorded_and_its_files_are_there_for_the_next() {
    let fixture = Fixture::new();
    fixture.prepare("");
    assert_eq!(fixture.state(), State::Created);
    fixture.start("echo kept >/file; echo why >&2; exit 7").unwrap();
    let exit = fixture.exit();
    assert_eq!((exit.code, &*exit.message), (7, "why\n"));
    assert_eq!(fixture.output("cat /file; echo $$; uname -n; id -u"), "kept\n1\nbox\n0\n");
    assert_eq!(fixture.cgroups(), [""; 0].map(std::path::PathBuf::from));
    assert_eq!(fixture.directory.connect().unwrap_err().kind, FailureKind::NotRunning);
}

#[test]
fn only_the_beginning_of_what_pid_1_says_is_kept() {
    let fixture = Fixture::new();
    fixture.start("exec >&2; echo first; sleep 0.1; yes").unwrap();
    assert_eq!(fixture.exit().message, format!("first\n{}", "y\n".repeat(1021)));
}

#[test]
fn racing_starts_make_one_sandbox() {
    let fixture = Fixture::new();
    fixture.prepare(&format!("echo started >>/shared/starts; {IDLE}"));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| fixture.monitor.start(&fixture.directory).unwrap());
        }
    });
    wait_until("it is ready", || fixture.path("shared/ready").exists());
    assert_eq!(fixture.state(), State::Running);
    assert_eq!(fs::read_to_string(fixture.path("shared/starts")).unwrap(), "started\n");
}

#[test]
fn a_stop_asks_first_and_kills_after_the_grace() {
    let fixture = Fixture::new();
    fixture.start_ready(IDLE);
    fixture.directory.stop(LONG).unwrap();
    assert!(matches!(fixture.state(), State::Exited(exit) if exit.code == 3));
    fixture.start_ready(IDLE);
    signal(fixture.monitor_pid(), Signal::TERM);
    assert_eq!(fixture.exit().code, 3);

    fixture.start_ready(": >/shared/ready; sleep 600");
    fixture.directory.stop(Duration::from_millis(20)).unwrap();
    assert!(matches!(fixture.state(), State::Exited(exit) if exit.code == 137));
    fixture.directory.stop(LONG).unwrap();
}

#[test]
fn each_of_racing_stops_returns_only_once_it_has_stopped() {
    let fixture = Fixture::new();
    fixture.start_ready(IDLE);
    std::thread::scope(|scope| {
        for delay in 0..16 {
            let fixture = &fixture;
            scope.spawn(move || {
                std::thread::sleep(Duration::from_micros(200) * delay);
                fixture.directory.stop(Duration::ZERO).unwrap();
                assert!(matches!(fixture.state(), State::Exited(_)));
            });
        }
    });
}

#[test]
fn a_monitor_that_does_not_answer_a_stop_is_killed() {
    let fixture = Fixture::new();
    fixture.start_ready(IDLE);
    let processes = family(fixture.monitor_pid());
    signal(processes[0], Signal::STOP);
    fixture.directory.stop(LONG).unwrap();
    assert!(matches!(fixture.state(), State::Exited(exit) if exit.code == 137));
    assert!(!processes.into_iter().any(runs));
}

#[test]
fn a_killed_monitor_takes_the_sandbox_with_it_before_anyone_looks() {
    let fixture = Fixture::new();
    // A change of user would have cancelled a parent-death signal.
    let script = ": >/shared/ready; setsid sleep 600 & exec setpriv --reuid 1 sleep 600";
    fixture.start_ready(script);
    let monitor = fixture.monitor_pid();
    wait_until("all have started", || family(monitor).len() == 3);
    let processes = family(monitor);
    signal(monitor, Signal::KILL);
    wait_until("all have ended", || !processes.iter().any(|&pid| runs(pid)));
    let exit = fixture.exit();
    assert_eq!((exit.code, fixture.cgroups().len()), (137, 0));
    assert_eq!(fixture.exit(), exit);
}

#[test]
fn a_run_from_another_boot_or_a_torn_record_means_that_the_machine_went_down() {
    let fixture = Fixture::new();
    fixture.prepare("");
    let earlier = r#"{"version":1,"content":{"monitor":{"boot":"x","pid":1,"start_ticks":0}}}"#;
    for record in [earlier, ""] {
        fs::write(fixture.directory.path().join("run.json"), record).unwrap();
        assert_eq!(fixture.exit().code, 255);
        assert_eq!(fixture.output("echo woke"), "woke\n");
    }
}

#[test]
fn a_failed_start_says_why_and_changes_nothing() {
    let mut fixture = Fixture::new();
    let good = fixture.config.clone();
    fixture.config.mounts.push(bind(fixture.path("missing"), "/data", false));
    let failure = fixture.start("").unwrap_err();
    assert!(
        failure.kind == FailureKind::Invalid && failure.message.contains("missing"),
        "{failure}"
    );
    assert_eq!(fixture.state(), State::Created);

    fixture.config = good;
    fixture.start("exit 5").unwrap();
    let exit = fixture.exit();
    fixture.config.capabilities.push("FLY".into());
    assert_eq!(fixture.start("").unwrap_err().message, r#"unknown capability: "FLY""#);
    assert_eq!(fixture.state(), State::Exited(exit));
}

#[test]
fn an_ephemeral_sandbox_removes_itself() {
    let mut fixture = Fixture::new();
    fixture.config.trash = Some(fixture.path("trash"));
    fixture.start_ready(&format!("mkdir -p /a/b; chown -R 7:7 /a; chmod 0 /a; {IDLE}"));
    fixture.directory.stop(LONG).unwrap();
    assert_eq!(fixture.directory.state().unwrap_err().kind, FailureKind::Gone);
    wait_until("its files are gone", || !fixture.path("trash").exists());
}

#[test]
fn only_a_stopped_container_is_removed() {
    let fixture = Fixture::new();
    let trash = fixture.path("trash");
    let remove = || fixture.monitor.remove(&fixture.directory, fixture.config.ids, &trash);
    fixture.start_ready(IDLE);
    assert_eq!(remove(), Ok(false));
    fixture.directory.stop(Duration::ZERO).unwrap();
    assert_eq!(remove(), Ok(true));
    assert!(!trash.exists() && !fixture.directory.path().exists());
    assert_eq!(remove().unwrap_err().kind, FailureKind::Gone);
    assert_eq!(fixture.monitor.start(&fixture.directory).unwrap_err().kind, FailureKind::Gone);
}

#[test]
fn nothing_of_the_client_is_inherited_and_an_idle_monitor_never_wakes() {
    let fixture = Fixture::new();
    let file = fs::File::create(fixture.path("private")).unwrap();
    let _inheritable = rustix::io::dup(file).unwrap();
    fixture.start_ready(IDLE);
    let monitor = fixture.monitor_pid();
    let open = |pid| {
        let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        entries.filter_map(|entry| fs::read_link(entry.path()).ok()).collect::<Vec<_>>()
    };
    assert!(!open(monitor).contains(&fixture.path("private")));
    assert_eq!(open(family(monitor)[1]).len(), 3);
    assert_eq!(status(family(monitor)[1], "SigIgn").unwrap(), "0000000000000000");
    let variables = fs::read_to_string(format!("/proc/{monitor}/environ")).unwrap();
    assert!(std::env::var_os("HOME").is_some() && !variables.contains("HOME="));
    assert_eq!(status(monitor, "NSsid").unwrap(), format!("{monitor}\t1"));

    let wakes = || status(monitor, "voluntary_ctxt_switches");
    wait_until("the monitor sleeps for good", || {
        let before = wakes();
        std::thread::sleep(Duration::from_millis(1100));
        wakes() == before
    });
}

#[test]
fn a_connection_reaches_the_sandboxs_socket_and_follows_no_symlink() {
    let fixture = Fixture::new();
    let decoy = UnixListener::bind(fixture.path("decoy")).unwrap();
    decoy.set_nonblocking(true).unwrap();
    let listen = r#"use IO::Socket::UNIX;
        $socket = IO::Socket::UNIX->new(Local => "/dev/staybox.sock", Listen => 1);
        print { $socket->accept } "hello";"#;
    fixture.start(&format!("perl -e '{listen}'")).unwrap();
    let mut heard = String::new();
    fixture.directory.connect().unwrap().read_to_string(&mut heard).unwrap();
    assert_eq!(heard, "hello");
    fixture.exit();

    let decoy_path = fixture.path("decoy");
    fixture.start_ready(&format!("ln -s '{}' /dev/staybox.sock; {IDLE}", decoy_path.display()));
    assert_eq!(fixture.directory.connect().unwrap_err().kind, FailureKind::Timeout);
    assert!(decoy.accept().is_err());
}

#[test]
fn only_the_host_network_is_the_hosts() {
    let mut fixture = Fixture::new();
    let ours = format!("{}\n", fs::read_link("/proc/self/ns/net").unwrap().display());
    for network in [Network::None, Network::Gateway, Network::Host] {
        fixture.config.network = network;
        assert_eq!(fixture.output("readlink /proc/self/ns/net") == ours, network == Network::Host);
        assert_eq!(fixture.output("ls -d /sys/kernel; ls /sys/firmware"), "/sys/kernel\n");
        let has_resolver = fixture.output("cat /etc/resolv.conf").contains("nameserver");
        assert!(network == Network::Host || has_resolver == (network == Network::Gateway));
    }
}
