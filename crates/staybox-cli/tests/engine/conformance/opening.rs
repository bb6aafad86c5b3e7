//! One sandbox per task, which outlives its clients.

use rustix::process::Signal;

use crate::support::*;

/// Starts a loop that counts, and records its process id.
const START_LOOP: &str =
    "(i=0; while :; do i=$((i+1)); echo $i >> /tmp/count; sleep 0.05; done) & echo $! > /tmp/pid";
const SEE_LOOP_GO_ON: &str = "kill -0 $(cat /tmp/pid) && : > /tmp/count && \
                              until [ -s /tmp/count ]; do sleep 0.05; done";

#[test]
fn a_labelled_container_and_its_processes_outlive_every_client() {
    for (mode, fx) in Mode::each() {
        fx.sh(&format!("echo kept > note; {START_LOOP}"));

        let first = fx.container();
        assert!(first.is_running());
        let labels = fx.labels(&first.name);
        assert_eq!(mode.labels().map(|label| &labels[label]), ["1", "default", "default"]);

        assert_eq!(fx.sh(&format!("{SEE_LOOP_GO_ON} && cat note")), "kept");
        assert_eq!(fx.container(), first);
        let status = fx.staybox(["status", "--json"]).json();
        assert_eq!(status["id"], first.id);
        assert_eq!(status["transport"], format!("{:?}", fx.transport()).to_lowercase());
    }
}

#[test]
fn thirty_two_racing_openers_get_one_container() {
    // Half of them have no lock in common, as on different hosts.
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let start = |n: usize| {
        let mut opener = fx.staybox(["run", "-c", &format!("echo {n} >> tokens")]);
        if n % 2 == 1 {
            opener.env("STAYBOX_HOME", fx.home().join(n.to_string()));
        }
        opener.start()
    };
    for opener in (0..32).map(start).collect::<Vec<_>>() {
        let outcome = opener.finish();
        assert_eq!(outcome.code, 0, "{outcome:#?}");
    }
    assert!(fx.container().is_running());
    assert_eq!(fx.sh("sort -u tokens | wc -l; wc -l < tokens"), "32\n32");
}

#[test]
fn awkward_names_are_distinct_and_round_trip() {
    for (_, fx) in Mode::each() {
        let long = "-long".repeat(20);
        let mut tasks = [
            "a/b".to_owned(),
            "a_b".into(),
            "é: 🦀".into(),
            format!("{long}1"),
            format!("{long}2"),
        ];
        let run =
            |task: &str, script: &str| fx.staybox(["run", &format!("--task={task}"), "-c", script]);
        let writers =
            tasks.iter().enumerate().map(|(n, task)| run(task, &format!("echo {n} > n")).start());
        for writer in writers.collect::<Vec<_>>() {
            let outcome = writer.finish();
            assert_eq!(outcome.code, 0, "{outcome:#?}");
        }
        for (n, task) in tasks.iter().enumerate() {
            assert_eq!(run(task, "cat n").succeeds(), n.to_string());
        }
        let other_owner = format!("--owner={}-b", fx.owner());
        fx.staybox(["run", &other_owner, "--task=a/b", "--", "true"]).succeeds();
        assert_eq!(fx.containers().len(), tasks.len() + 1);

        let listed = fx.staybox(["ls", "--json"]).json();
        let listed: Vec<_> = listed.as_array().unwrap().iter().map(|it| &it["task"]).collect();
        tasks.sort();
        assert_eq!(listed, tasks.iter().collect::<Vec<_>>());
    }
}

#[test]
fn a_stopped_sandbox_is_woken_and_only_a_purge_loses_its_workspace() {
    for (mode, fx) in Mode::each() {
        fx.sh("echo kept > note; echo installed > /tmp/package");
        let first = fx.container();
        let state = || fx.staybox(["status", "--json"]).json()["state"].take();

        fx.staybox(["stop"]).succeeds();
        assert_eq!((state(), &*fx.container().state), ("asleep".into(), "exited"));
        assert_eq!(fx.sh("cat note"), "kept");
        if fx.engine().can_restart() {
            assert_eq!(
                (&*fx.sh("cat /tmp/package"), fx.container().id),
                ("installed", first.id.clone())
            );
        }

        fx.staybox(["reset"]).succeeds();
        assert_ne!(fx.container().id, first.id);
        assert_eq!(fx.sh("test ! -e /tmp/package && cat note"), "kept");

        fx.staybox(["rm"]).succeeds();
        assert_eq!(fx.containers(), []);
        if mode == Mode::Native {
            assert_eq!((state(), fx.workspaces().len()), ("removed".into(), 1));
        }
        fx.staybox(["rm", "--purge"]).succeeds();
        eventually("the workspace is gone", || fx.workspaces().is_empty());
        let note = Mode::hermes_root(&fx).join("sandboxes/docker/default/workspace/note");
        assert_eq!(note.exists(), mode == Mode::Hermes);
    }
}

#[test]
fn a_running_command_is_left_to_its_client_unless_force_is_used() {
    for (_, fx) in Mode::each() {
        let mut user =
            fx.staybox(["run", "-c", "echo in; read word; echo $word; read never"]).start();
        assert_eq!(user.line(), "in");

        fx.sh("true");
        for verb in ["stop", "rm", "reset"] {
            assert!(fx.staybox([verb]).refuses().contains("--force"));
        }
        std::io::Write::write_all(user.stdin.as_mut().unwrap(), b"alive\n").unwrap();
        assert_eq!(user.line(), "alive");

        fx.staybox(["rm", "--force"]).succeeds();
        assert_eq!(fx.containers(), []);
        assert_ne!(user.finish().code, 0);
    }
}

#[test]
fn a_limit_from_a_flag_is_changed_in_place_or_refused() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.sh("true");
    let first = fx.container();
    let outcome = fx.staybox(["up", "--memory=512m"]).outcome();
    if fx.engine().updates_limits() {
        assert_eq!(outcome.code, 0, "{outcome:#?}");
    } else if outcome.code == 0 {
        // Podman 5 can.
        assert_eq!(fx.sh("cat /sys/fs/cgroup/memory.max"), (512 << 20).to_string());
    } else {
        assert!(outcome.stderr.contains(" --memory 512m` applies"), "{outcome:#?}");
    }
    assert_eq!(fx.container(), first);
}

#[test]
fn an_ephemeral_sandbox_is_never_reused_and_is_gone_when_its_process_is() {
    for (mode, fx) in Mode::each() {
        mode.set(&fx, "persist_across_processes", "false");
        fx.sh("touch /tmp/mark");
        assert_eq!(fx.containers(), []);
        if mode == Mode::Hermes {
            mode.set(&fx, "container_persistent", "false");
        }
        fx.sh("test ! -e /tmp/mark && touch note");
        assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
    }
}

#[test]
fn an_ephemeral_sandbox_goes_when_its_owner_is_killed_but_not_while_it_is_suspended() {
    for fx in Fixture::each_transport() {
        let fx = fx.with("image", image::BUSYBOX).with("lifetime_seconds", "1");
        let mut owner = fx.staybox(["run", "--ephemeral", "-c", "echo in; sleep 600"]).start();
        assert_eq!(owner.line(), "in");

        owner.signal(Signal::STOP);
        let age = || fx.staybox(["ls", "--json"]).json()[0]["age_seconds"].as_u64().unwrap();
        eventually("it is older than its lifetime", || age() > 2);
        assert!(fx.container().is_running());

        owner.signal(Signal::KILL);
        if fx.engine() == Engine::Kubernetes {
            eventually("its pod has finished", || fx.container().state == "exited");
            fx.staybox(["reap", "--max-age=0"]).succeeds();
        }
        eventually("it is gone", || fx.containers().is_empty());
    }
}
