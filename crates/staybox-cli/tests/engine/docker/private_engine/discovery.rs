//! Which engine is found when none is named. Each command sees a `/run` of its own.

use std::process::Command;

use crate::support::*;

/// A command for which this is the usual socket.
fn with_usual(fx: &Fixture, engine: &Proxy, args: &[&str]) -> Command {
    let script = r#"mount -t tmpfs none /run && ln -s "$0" /run/docker.sock && exec "$@""#;
    let mut command = fx.command("unshare");
    command.args(["--mount", "sh", "-c", script, &engine.url().replace("unix://", "")]);
    command.arg(binary()).args(args).env_remove("STAYBOX_ENGINE");
    command
}

#[test]
fn a_task_stays_on_its_engine_when_that_is_gone_and_another_answers() {
    let (fx, first, second) = (Mode::Native.fixture(), Proxy::watching(), Proxy::watching());
    with_usual(&fx, &first, &["up"]).succeeds();
    with_usual(&fx, &second, &["stop"]).succeeds();
    let address = first.url();
    drop(first);

    let error = with_usual(&fx, &second, &["up"]).refuses();

    assert!(error.contains(&address) && error.contains("made on that engine"), "{error}");
    assert_eq!(second.take_calls(), [""; 0]);
    for args in [&["ls"][..], &["up", "--task=new"], &["up", "--engine", &second.url()], &["up"]] {
        with_usual(&fx, &second, args).succeeds();
    }
}
