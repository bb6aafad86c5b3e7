//! When processes or descriptors run out, the error says which, where, and what to do.

use staybox::ErrorKind;

use crate::support::*;

#[tokio::test]
async fn commands_beyond_the_limit_of_processes_are_refused_with_the_fix() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.staybox(["up", "--pids", "100"]).succeeds();
    let sandbox = fx.builder().open().await.unwrap();
    let mut starts = tokio::task::JoinSet::new();
    for _ in 0..500 {
        starts.spawn(sandbox.command(["sleep", "600"]).spawn());
    }
    let (running, refused): (Vec<_>, Vec<_>) =
        starts.join_all().await.into_iter().partition(Result::is_ok);
    assert!(!running.is_empty() && refused.len() > 400);
    for error in refused.into_iter().map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Busy, "{error:#}");
        assert!(error.hint().unwrap().contains("staybox up --pids"));
    }

    let raised = fx.staybox(["up", "--pids", "200"]).outcome();
    assert_eq!(raised.code, 0, "{raised:?}");
    if fx.engine().has_cgroups() {
        let forks = "for i in $(seq 300); do sleep 600 & done";
        let out = fx.staybox(["run", "-c", forks]).outcome();
        assert!(out.code == 2 && out.stderr.contains("staybox up --pids"), "{out:?}");
    } else {
        assert!(raised.stderr.contains("`staybox stop`"), "{raised:?}");
        fx.staybox(["stop", "--force"]).succeeds();
        assert_eq!(fx.sh("ulimit -u"), "200");
    }
}

#[test]
fn a_client_without_descriptors_does_not_blame_anything_else() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("transport", "bridge");
    fx.sh("true");
    let run = |limit: u32| {
        let script = format!(r#"ulimit -n {limit}; exec "$0" run -n true"#);
        fx.command("sh").args(["-c", &script]).arg(binary()).outcome()
    };
    let failures: Vec<_> = (4..64).map(run).take_while(|out| out.code != 0).collect();
    assert!((1..60).contains(&failures.len()));
    for out in failures {
        assert!(out.code == 125 && out.stderr.contains("ulimit -n"), "{out:?}");
    }
}

#[tokio::test]
async fn a_guest_without_descriptors_still_answers_and_says_so() {
    let fx = Fixture::new();
    let sandbox = fx.builder().open().await.unwrap();
    fx.sh("prlimit -p 1 -n40:40; truncate -s 1G large");
    let mut readers = Vec::new();
    // Each takes a descriptor until it is read to its end.
    let refusal = loop {
        match sandbox.open_file("large", ..).await {
            Ok(reader) => readers.push(reader),
            Err(error) => break error,
        }
    };
    assert!(refusal.hint().unwrap().contains("nofile"), "{refusal:#}");
    let mut clients = Vec::new();
    let unread = loop {
        clients.push(fx.builder().command_user("agent").open().await.unwrap());
        let error = clients.last().unwrap().shell("true").output().await.unwrap_err();
        assert!(error.hint().unwrap().contains("nofile"), "{error:#}");
        if error.to_string().contains("users") {
            break error;
        }
    };
    assert_eq!(unread.to_string(), "cannot read the sandbox's users: Too many open files");
    assert!(fx.staybox(["run", "true"]).refuses().contains("nofile"));

    drop((readers, clients));
    eventually_async("it recovers", async || sandbox.shell("true").output().await.is_ok()).await;
}
