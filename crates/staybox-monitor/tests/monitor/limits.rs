//! Where this user has no cgroup, each test checks that the monitor says so.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use staybox_monitor::api::{FailureKind, Limits, Monitor, State, Ulimit};

use crate::fixture::{Fixture, IDLE, PROGRAM, family, runs, signal, wait_until};

#[test]
fn each_limit_is_enforced_or_named() {
    let mut fixture = Fixture::new();
    fixture.config.limits =
        Limits { millicpus: Some(1500), memory_bytes: Some(64 << 20), pids: Some(12) };
    let unenforced = fixture.start("").unwrap().unenforced;
    fixture.exit();
    assert_eq!(unenforced, fixture.monitor.check(fixture.config.ids).unwrap().unenforced);
    let is_enforced = |name: &str| !unenforced.iter().any(|it| it == name);

    let forks = "perl -e 'for (1..30) { $pid = fork; defined $pid or last; $pid or exec sleep => 600; $n++ } print $n'";
    assert_eq!(fixture.output(forks).parse::<u32>().unwrap() < 12, is_enforced("pids"));
    let hog = fixture.output("perl -e '$x = q(a) x shift' 200000000 || echo $?");
    assert_eq!(hog == "137\n", is_enforced("memory"));
    let quota = "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us || true";
    assert_eq!(fixture.output(quota).starts_with("150000"), is_enforced("cpus"));
}

#[test]
fn limits_change_both_ways_while_it_runs() {
    let mut fixture = Fixture::new();
    fixture.config.limits.memory_bytes = Some(64 << 20);
    fixture.start_ready(IDLE);
    for bytes in [128 << 20, 32 << 20] {
        let limits = Limits { memory_bytes: Some(bytes), ..Limits::default() };
        let unenforced = fixture.directory.set_limits(limits).unwrap();
        let files = fixture.cgroups().into_iter().flat_map(|cgroup| {
            ["memory.max", "memory.limit_in_bytes"]
                .map(|file| fs::read_to_string(cgroup.join(file)))
        });
        let now: Option<u64> = files.flatten().next().map(|text| text.trim().parse().unwrap());
        assert_eq!(now, unenforced.is_empty().then_some(bytes));
    }
}

#[test]
fn a_freeze_lasts_no_longer_than_its_holder_and_hinders_no_end() {
    let fixture = Fixture::new();
    let counter =
        "trap 'exit 3' TERM; : >/shared/ready; while :; do echo >>/shared/ticks; sleep 0.01; done";
    fixture.start_ready(counter);
    if !fixture.monitor.check(fixture.config.ids).unwrap().can_freeze {
        assert_eq!(fixture.directory.freeze().unwrap_err().kind, FailureKind::Unsupported);
        return;
    }
    let ticks = || fs::metadata(fixture.path("shared/ticks")).map_or(0, |it| it.len());
    let [first, second] = [(); 2].map(|()| fixture.directory.freeze().unwrap());
    let before = ticks();
    drop(first);
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!((fixture.state(), ticks()), (State::Frozen, before));
    drop(second);
    assert_eq!(fixture.state(), State::Running);
    wait_until("it goes on", || ticks() > before);

    let _frozen = fixture.directory.freeze().unwrap();
    fixture.directory.stop(Duration::from_secs(60)).unwrap();
    assert_eq!(fixture.exit().code, 3);

    fixture.start_ready(counter);
    let _frozen = fixture.directory.freeze().unwrap();
    let processes = family(fixture.monitor_pid());
    signal(processes[0], Signal::KILL);
    assert_eq!((fixture.exit().code, fixture.cgroups().len()), (137, 0));
    assert!(!processes.into_iter().any(runs));
}

#[test]
fn ulimits_and_the_size_of_shared_memory_are_applied() {
    let mut fixture = Fixture::new();
    fixture.config.ulimits = vec![Ulimit { name: "nofile".into(), soft: Some(50), hard: Some(60) }];
    fixture.config.shm_bytes = Some(3 << 20);
    let script = "ulimit -Sn; ulimit -Hn; echo $(($(stat -fc '%b * %S' /dev/shm) >> 20))";
    assert_eq!(fixture.output(script), "50\n60\n3\n");
}

#[test]
fn the_clients_soft_limits_and_priority_do_not_stick() {
    let mut fixture = Fixture::new();
    // Only root can have the last two, and for others they fail with a warning.
    let client = format!(
        "#!/bin/sh\nulimit -Sf 9999; ulimit -Sn 99; chrt -fp 1 $$; exec nice -n -30 {PROGRAM} \"$@\""
    );
    let install = "printf %s \"$1\" >\"$0\"; chmod +x \"$0\"";
    let path = fixture.path("client");
    assert!(
        Command::new("sh").args(["-c", install]).arg(&path).arg(client).status().unwrap().success()
    );
    fixture.monitor = Monitor::new(path);
    let script = "test $(ulimit -Sn) -gt 99; test $(nice) -ge 0; test $(ulimit -Sf) = $(ulimit -Hf)
                  ulimit -Hr; chrt -p $$ | grep -c -e FIFO -e RR || true";
    assert_eq!(fixture.output(script), "0\n0\n");
}
