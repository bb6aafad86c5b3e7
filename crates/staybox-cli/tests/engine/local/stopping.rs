//! What a stop gives to processes, and what comes back after it.

use crate::support::*;

const SLOW_SERVER: &str =
    "trap 'echo ending; sleep 3; echo tidied >> log; exit' TERM; echo up; sleep 600 & wait";

fn start_and_await(fx: &Fixture, script: &str) {
    let id = fx.staybox(["job", "start", "-c", script]).succeeds();
    eventually("it is up", || fx.staybox(["job", "logs", &id]).succeeds() == "up");
}

#[test]
fn a_server_has_time_to_end() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    for stop in [&["stop"][..], &["stop", "--force"], &["reset"]] {
        start_and_await(&fx, SLOW_SERVER);
        fx.staybox(stop).succeeds();
        assert_eq!(fx.sh("cat log; rm log"), "tidied", "{stop:?}");
    }
}

#[test]
fn on_docker_a_process_that_ignores_the_stop_does_not_turn_it_into_a_crash() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let stubborn = "trap 'touch asked' TERM; echo up; while :; do sleep 1; done";
    start_and_await(&fx, stubborn);
    let name = fx.container().name;
    fx.docker(["stop", &name]).succeeds();
    assert_eq!(fx.staybox(["status", "--json"]).json()["state"], "asleep");

    // Whoever comes meanwhile waits, and then wakes it.
    fx.sh("rm asked");
    start_and_await(&fx, stubborn);
    let stops = [fx.staybox(["stop"]).start(), fx.staybox(["stop"]).start()];
    eventually("it is asked", || fx.docker(["exec", &name, "rm", "asked"]).outcome().code == 0);
    assert_eq!(fx.sh("echo awake"), "awake");
    assert_eq!(stops.map(|it| it.finish().stderr.contains("error")), [false; 2]);
}

#[test]
fn lines_added_to_the_hosts_file_come_back() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let count = || fx.sh("grep -c '192.0.2.7 db' /etc/hosts; grep -c $(hostname) /etc/hosts; true");
    fx.sh("echo '192.0.2.7 db' >> /etc/hosts");
    for _ in 0..2 {
        fx.staybox(["stop"]).succeeds();
        assert_eq!(count(), "1\n1");
    }
    fx.sh("grep -v db$ /etc/hosts > kept; cat kept > /etc/hosts");
    fx.staybox(["stop"]).succeeds();
    assert_eq!(count(), "0\n1");
}
