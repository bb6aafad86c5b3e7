//! Background jobs.

use std::time::Duration;

use staybox::{ErrorKind, JobState};

use crate::support::*;

fn start(fx: &Fixture, script: &str) -> String {
    fx.staybox(["job", "start", "-c", script]).succeeds()
}

fn logs(fx: &Fixture, id: &str) -> String {
    fx.staybox(["job", "logs", id]).succeeds()
}

#[test]
fn any_process_follows_awaits_and_kills_a_job() {
    for fx in Fixture::each_transport() {
        assert_eq!(fx.staybox(["job", "ls", "--json"]).succeeds(), "[]");
        assert!(fx.staybox(["job", "logs", "1"]).refuses().contains("no job 1"));
        assert!(fx.containers().is_empty());

        let id = start(&fx, "mkfifo go; echo one; echo two >&2; cat go; exit 3");
        assert_eq!(id, "1");
        eventually("it has written", || logs(&fx, &id) == "one\ntwo");
        assert_eq!(fx.staybox(["job", "wait", "--timeout", "0.05", &id]).outcome().code, 124);
        let mut follower = fx.staybox(["job", "logs", "--follow", "--tail", "1", &id]).start();
        assert_eq!(follower.line(), "two");
        fx.sh("echo three > go");
        assert_eq!(follower.finish().stdout, "three\n");
        assert_eq!(fx.staybox(["job", "wait", &id]).outcome().code, 3);
        assert_eq!(fx.staybox(["job", "logs", "--offset", "5", &id]).succeeds(), "wo\nthree");
        assert!(fx.staybox(["job", "kill", "99"]).refuses().contains("staybox job ls"));

        // The server escapes its process group, and in the second job outlives the main process.
        let listen = "import socket, time; s = socket.create_server(('', 8000))";
        let server = format!("setsid python3 -uc \"{listen}; print('up'); time.sleep(600)\"");
        for (ending, state) in [("& wait", "killed"), ("&", "exited")] {
            let id = start(&fx, &format!("trap '' TERM; {server} {ending}"));
            eventually("it listens", || logs(&fx, &id) == "up");
            let latest =
                || fx.staybox(["job", "ls", "--json"]).json().as_array_mut().unwrap().pop();
            assert_eq!(latest().unwrap()["has_processes"], true);
            fx.staybox(["job", "kill", &id]).succeeds();
            fx.staybox(["run", "python3", "-c", listen]).succeeds();
            let job = latest().unwrap();
            assert_eq!((&job["state"], &job["has_processes"]), (&state.into(), &false.into()));
        }
        assert!(fx.staybox(["job", "ls"]).succeeds().contains("exited 3"));
    }
}

#[tokio::test]
async fn a_job_takes_what_a_command_takes() {
    for fx in Fixture::each_transport() {
        let sandbox = fx.builder().open().await.unwrap();
        let printed = async |command: staybox::Command| {
            let log = command.start_job().await.unwrap().logs().follow().read().await.unwrap();
            assert_eq!(log.status.state, JobState::Exited);
            log.text().trim_end().to_owned()
        };
        let who = sandbox.shell("echo $USER $PWD ${#KEY}").user("agent").directory("/tmp");
        assert_eq!(printed(who.env("KEY", "hunter2")).await, "agent /tmp 7");
        let stored = sandbox.shell("grep -rl hunter[2] /.staybox/state").output().await.unwrap();
        assert_eq!(stored.exit.code, 1);
        assert_eq!(printed(sandbox.shell("stty size <&1").terminal(5, 9)).await, "5 9");
        assert_eq!(printed(sandbox.shell("wc -c").stdin(vec![0; 1 << 20])).await, "1048576");
        sandbox.shell("cd /etc; f() { pwd; }").session("s").output().await.unwrap();
        for _ in 0..2 {
            assert_eq!(printed(sandbox.shell("f; cd /").session("s")).await, "/etc");
        }
        let lost = sandbox.shell("true").directory("/absent").start_job().await.unwrap_err();
        assert_eq!(lost.kind(), ErrorKind::NotFound);

        let slow = sandbox.shell("sleep 600").timeout(Duration::from_millis(50));
        let status = slow.start_job().await.unwrap().wait(None).await.unwrap();
        assert!(status.exit.unwrap().timed_out && !status.has_processes);

        let id = sandbox.command(["cat"]).piped_stdin().start_job().await.unwrap().id();
        let job = fx.builder().open().await.unwrap().job(id);
        job.write_stdin("a").await.unwrap();
        job.write_stdin(vec![b'b'; 2 << 20]).await.unwrap();
        assert_eq!(job.wait(Duration::ZERO).await.unwrap().state, JobState::Running);
        job.close_stdin().await.unwrap();
        assert_eq!(job.wait(None).await.unwrap().log_end, 1 + (2 << 20));
        assert_eq!(job.logs().limit(2).read().await.unwrap().text(), "ab");
        let refused = job.write_stdin(vec![0; 2 << 20]).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_flood_keeps_its_newest_output_and_holds_nothing_up() {
    const KEPT: u64 = 16 << 20;
    let fx = Fixture::new();
    let sandbox = fx.builder().open().await.unwrap();
    let job = sandbox.command(["yes", "0123456789"]).start_job().await.unwrap();
    let mut stalled = job.logs().follow().open().await.unwrap();
    eventually_async("the log has wrapped", async || {
        assert!(sandbox.shell("true").output().await.unwrap().exit.success());
        job.status().await.unwrap().log_start > KEPT
    })
    .await;
    let status = job.kill().await.unwrap();
    assert_eq!(status.log_end - status.log_start, KEPT);

    let (mut next, mut dropped) = (0, 0);
    while let Some(chunk) = stalled.next().await.unwrap() {
        assert_eq!(chunk.offset, next + chunk.dropped);
        assert_eq!(chunk.bytes[0], b"0123456789\n"[(chunk.offset % 11) as usize]);
        (next, dropped) = (chunk.offset + chunk.bytes.len() as u64, dropped + chunk.dropped);
    }
    assert!(next == status.log_end && dropped > 0);
    let log = job.logs().offset(5).limit(1).read().await.unwrap();
    assert_eq!((log.offset, log.dropped), (status.log_start, status.log_start - 5));
    let log = job.logs().newest(4).read().await.unwrap();
    assert_eq!((log.bytes.len(), log.next_offset(), log.dropped), (4, status.log_end, 0));
}

#[tokio::test]
async fn the_last_jobs_are_remembered_through_sleep_and_a_crash() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let sandbox = fx.builder().open().await.unwrap();
    let sleeper = sandbox.shell("echo begun; sleep 600");
    let stopped = sleeper.clone().start_job().await.unwrap();
    for _ in 0..202 {
        let job = sandbox.command(["echo", "said"]).start_job().await.unwrap();
        job.wait(None).await.unwrap();
    }
    let ids: Vec<_> = sandbox.jobs().await.unwrap().iter().map(|it| it.id).collect();
    assert_eq!(ids, Vec::from_iter([1].into_iter().chain(4..=203)));
    assert_eq!(sandbox.job(2).status().await.unwrap_err().kind(), ErrorKind::NotFound);
    // Where a stopped container is not kept, neither are its jobs.
    if fx.engine().can_restart() {
        fx.staybox(["stop"]).succeeds();
        let crashed = sleeper.start_job().await.unwrap();
        assert_eq!(crashed.id(), 204);
        crashed.logs().follow().limit(1).read().await.unwrap();
        fx.kill_container(&sandbox.name());

        for (job, end_is_known) in [(stopped, true), (crashed, false)] {
            let log = job.logs().follow().read().await.unwrap();
            assert_eq!((&*log.text(), log.status.state), ("begun\n", JobState::Interrupted));
            assert_eq!(log.status.finished_at.is_some(), end_is_known);
        }
        assert!(fx.staybox(["job", "wait", "1"]).refuses().contains("sandbox stopped"));
        fx.staybox(["job", "wait", "203"]).succeeds();
        assert_eq!(logs(&fx, "203"), "said");
    }
}

#[test]
fn a_full_disk_neither_stops_a_job_nor_loses_its_last_words() {
    let fx = Fixture::new().with("shm_size", "64m");
    // The one small file system that every sandbox has.
    fx.sh("mkdir -p /.staybox/state && ln -s /dev/shm /.staybox/state/jobs");
    let id = start(&fx, "cat /dev/zero >/dev/shm/filler; seq 100000; exit 3");
    assert_eq!(fx.staybox(["job", "wait", &id]).outcome().code, 3);
    let log = fx.staybox(["job", "logs", &id]).outcome();
    assert!(log.stdout.ends_with("\n99999\n100000\n") && log.stderr.contains("dropped"), "{log:?}");
    assert!(fx.staybox(["job", "start", "true"]).refuses().contains("No space left"));
}
