//! The command line's frame: mistakes, help, closed pipes and signals.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn mistakes_in_the_arguments_get_a_cause_and_a_hint() {
    Dialogue::new(&Fixture::offline())
        .staybox("stauts")
        .staybox("--task x ls")
        .staybox("ls --jsn")
        .staybox("doctor \x1b[2J\n")
        .staybox("up --image")
        .staybox("up --memory lots")
        .staybox("up --cpus many")
        .staybox("up --task=")
        .staybox("up -v nocolon")
        .staybox("up --env-file absent")
        .staybox("mcp --timeout soon")
        .staybox("rm --all web")
        .staybox("stop web --task docs")
        .staybox("reset --ephemeral")
        .staybox("reap --task web")
        .staybox("reap --max-age=99999999999999999999999d")
        .staybox("completions csh")
        .matches("mistakes");
}

#[test]
fn without_an_engine_each_command_says_so() {
    let fx = Fixture::offline();
    Dialogue::new(&fx).staybox("up").staybox("stop a b").staybox("doctor").matches("no_engine");
    let error = fx.staybox(["up"]).refuses();
    for command in ["ls", "status", "ps", "stop", "rm", "reset", "reap"] {
        assert_eq!(fx.staybox([command]).refuses(), error, "{command}");
    }
}

#[test]
fn help_that_was_asked_for_is_data_and_otherwise_a_failure() {
    let fx = Fixture::offline();
    let help = fx.staybox(["--help"]).succeeds();
    assert_eq!(fx.staybox([""; 0]).refuses().trim_end(), help);
    assert_eq!(
        fx.staybox(["--version"]).succeeds(),
        concat!("staybox ", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_name_that_is_not_text_is_refused() {
    let args = [&b"up"[..], b"--task", b"\xff"].map(OsStr::from_bytes);
    assert!(Fixture::offline().staybox(args).refuses().starts_with("error: invalid UTF-8"));
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = r#"eval "$("$0" completions bash)"
        try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _staybox staybox "${!#}"; echo "${COMPREPLY[@]}"; }
        try staybox doc
        try staybox reap --dr"#;
    let completed =
        Fixture::offline().command("bash").args(["-c", script]).arg(binary()).succeeds();
    assert_eq!(completed, "doctor\n--dry-run");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let fx = Fixture::offline();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for args in [&["--help"][..], &["completions", "zsh"], &["doctor", "--json"]] {
        let output = fx.staybox(args).stdout(closed()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(141), &b""[..]), "{args:?}");
    }
    let failing = fx.staybox(["ls"]).env("STAYBOX_LOG", "trace").stderr(closed()).status().unwrap();
    assert_eq!(failing.code(), Some(125));
}

#[test]
fn a_bad_log_filter_is_refused_and_an_empty_one_is_none() {
    let fx = Fixture::offline();
    let stderr = |filter| fx.staybox(["ls"]).env("STAYBOX_LOG", filter).refuses();
    assert!(stderr("").starts_with("error: cannot reach"));
    assert!(stderr("staybox=loud").starts_with("error: STAYBOX_LOG is not a log filter"));
}

#[test]
fn ctrl_c_ends_an_opening_that_is_stuck() {
    let fx = Fixture::offline();
    let silent_engine = UnixListener::bind(fx.home().join("no-engine.sock")).unwrap();
    silent_engine.set_nonblocking(true).unwrap();
    for args in [&["up"][..], &["run", "true"]] {
        let opener = fx.staybox(args).start();
        let mut connection = None;
        eventually("it asks the engine", || {
            connection = silent_engine.accept().ok();
            connection.is_some()
        });
        opener.signal(Signal::INT);
        assert_eq!(opener.finish().code, -Signal::INT.as_raw());
        while silent_engine.accept().is_ok() {}
    }
}
