//! Commands that only read: they take the task as an argument, and a typo in it makes nothing.

use crate::support::*;

#[test]
fn a_mistyped_task_gets_no_sandbox() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    for line in ["cp :f .", "status", "job logs 1", "job wait 1", "job kill 1", "job send 1 x"] {
        let error = fx.staybox(line.split(' ')).args(["--task", "typo"]).refuses();
        assert!(error.contains("has no ") && error.contains("`staybox ls`"), "{error}");
    }
    for line in ["ls", "ps", "job ls", "doctor"] {
        fx.staybox(line.split(' ')).args(["--task", "typo"]).outcome();
    }
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn a_copy_out_still_reaches_a_bare_workspace_or_a_named_image() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.sh("echo kept > note");
    fx.staybox(["rm"]).succeeds();
    fx.staybox(["cp", ":note", "."]).succeeds();
    assert_eq!(std::fs::read_to_string(fx.home().join("note")).unwrap(), "kept\n");
    fx.staybox(["cp", "--task", "new", "--image", image::BUSYBOX, ":/etc/passwd", "."]).succeeds();
    assert!(fx.home().join("passwd").exists());
}

#[test]
fn the_task_can_be_an_argument() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.staybox(["job", "start", "--task", "web", "sleep", "1001"]).succeeds();
    assert_eq!(fx.staybox(["status", "web", "--json"]).json()["task"], "web");
    assert_eq!(fx.staybox(["ps", "web", "--json"]).json()[0]["command"], "sleep 1001");
    assert_eq!(fx.staybox(["ls", "web", "--json"]).json()[0]["task"], "web");
    assert_eq!(fx.staybox(["ls", "other", "--json"]).succeeds(), "[]");
    assert!(fx.staybox(["status", "web", "--task", "web"]).refuses().contains("cannot be used"));
}

#[test]
fn a_variable_that_is_not_there_to_forward_is_named() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut run = fx.staybox(["run", "-e", "TOKEN", "-c", "echo ${TOKEN-unset}"]);
    let outcome = run.outcome();
    assert_eq!((outcome.code, &*outcome.stdout), (0, "unset\n"));
    assert!(outcome.stderr.contains("TOKEN is not set") && outcome.stderr.contains("export"));
    assert_eq!(run.env("TOKEN", "").outcome().stderr, "");
}
