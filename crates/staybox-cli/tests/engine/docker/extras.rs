//! The rarer `docker run` options, which only Hermes's settings ask for.

use crate::support::*;

#[test]
fn extra_arguments_reach_the_container() {
    let fixture = Fixture::new().with("hermes", "true");
    let arguments = serde_json::json!([
        "--hostname=boxy",
        "--shm-size=32m",
        "--tmpfs=/scratch:size=1m",
        "--cap-add=NET_RAW",
        "--dns=192.0.2.1",
        "--add-host=a.test:192.0.2.2",
        "--ulimit=nofile=500:600",
        "--device=/dev/zero:/dev/nought",
    ]);
    let script = "hostname; df --output=size /dev/shm /scratch | tail -n 2
        grep CapBnd /proc/self/status; grep -h 192.0.2 /etc/resolv.conf /etc/hosts
        ulimit -Hn; head -c 3 /dev/nought | wc -c";
    let mut run = fixture.staybox(["run", "-c", script]);
    let seen = run.env("TERMINAL_DOCKER_EXTRA_ARGS", arguments.to_string()).succeeds();
    assert_eq!(
        seen.split_whitespace().collect::<Vec<_>>().join(" "),
        "boxy 32768 1024 CapBnd: 00000000000020fb nameserver 192.0.2.1 192.0.2.2 a.test 600 3"
    );
}
