//! What a command is given, and what comes back, over each transport.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use staybox::{ErrorKind, Event};

use crate::support::*;

#[test]
fn commands_behave_as_they_would_on_the_host() {
    for fx in Fixture::each_transport() {
        // Creating it may bring warnings.
        fx.staybox(["up"]).succeeds();
        statuses_are_the_commands_own(&fx);
        a_command_starts_clean(&fx);
        a_script_is_in_no_argument(&fx);
        a_failure_that_sounds_like_the_engines_is_not_retried(&fx);
        bytes_pass_exactly(&fx);
        large_input_passes(&fx);
        the_end_of_stdin_is_not_waited_for(&fx);
        a_background_writer_holds_nothing_up(&fx);
        a_closed_pipe_ends_it_quietly(&fx);
        the_result_comes_as_json(&fx);
        programs_run_from_tmp_and_can_drop_privileges(&fx);
        a_secret_reaches_only_the_command(&fx);
    }
}

fn statuses_are_the_commands_own(fx: &Fixture) {
    let run = |args: &[&str]| {
        let out = fx.staybox(["run"]).args(args).outcome();
        (out.code, out.stdout + "|" + &out.stderr)
    };
    assert_eq!(run(&["-c", "echo out; echo err >&2; exit 7"]), (7, "out\n|err\n".into()));
    assert_eq!(run(&["printf", "%s,", "-c", "", "$HOME *"]), (0, "-c,,$HOME *,|".into()));
    assert_eq!(run(&["-c", "kill -TERM $$"]), (143, "|".into()));
    assert_eq!(run(&["nope"]), (127, "|staybox: nope: command not found\n".into()));
    assert_eq!(run(&["/etc/passwd"]), (126, "|staybox: /etc/passwd: Permission denied\n".into()));
    assert_eq!(run(&["-c", "\nnope"]), (127, "|bash: line 2: nope: command not found\n".into()));
    assert_eq!(run(&["-w", "../etc", "-c", "pwd"]), (0, "/etc\n|".into()));
    let missing = "|error: cannot start in /workspace/gone: No such file or directory\n";
    assert_eq!(run(&["-w", "gone", "true"]), (125, missing.into()));
}

fn a_command_starts_clean(fx: &Fixture) {
    // gVisor's /proc does not show them.
    if !fx.engine().is_gvisor() {
        let signals =
            fx.staybox(["run", "grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]).succeeds();
        assert_eq!(signals, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000");
    }
    let script = r#"ls /proc/$$/fd; echo "$0 $# $(($(ps -o sid= $$) == $$))"
        cat /proc/self/oom_score_adj; env | grep -c -e ^__ -e ^GLIBC || true"#;
    assert_eq!(fx.sh(script), "0\n1\n2\nbash 0 1\n1000\n0");
}

fn a_script_is_in_no_argument(fx: &Fixture) {
    assert_eq!(fx.sh("pkill -f pytest; echo survived"), "survived");
    // gVisor does not shield PID 1 from root's signals.
    if !fx.engine().is_gvisor() {
        assert_eq!(fx.sh("pkill -9 -f serve; kill 1; echo survived"), "survived");
    }
}

fn a_failure_that_sounds_like_the_engines_is_not_retried(fx: &Fixture) {
    let script = "echo ran >> runs; echo 'No such container: x is not running' >&2; exit 125";
    assert_eq!(fx.staybox(["run", "-c", script]).outcome().code, 125);
    assert_eq!(fx.sh("cat runs"), "ran");
}

fn bytes_pass_exactly(fx: &Fixture) {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    assert!(fx.staybox(["run", "cat"]).outcome_given(noise.clone()).bytes == noise);
    let script = OsStr::from_bytes(b"printf %s '\xff\xfe'");
    assert_eq!(fx.staybox(["run", "-c"]).arg(script).outcome().bytes, b"\xff\xfe");

    let mut split = fx.staybox(["run", "-c", r"printf '\342\202'; read; printf '\254'"]).start();
    let mut first = [0; 2];
    split.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    assert_eq!([&first[..], &split.finish().bytes].concat(), "€".as_bytes());
}

fn large_input_passes(fx: &Fixture) {
    let input = vec![b'x'; 20_000_000];
    assert_eq!(fx.staybox(["run", "wc", "-c"]).outcome_given(input.clone()).stdout, "20000000\n");
    assert_eq!(fx.staybox(["run", "echo", "deaf"]).outcome_given(input).stdout, "deaf\n");
}

fn the_end_of_stdin_is_not_waited_for(fx: &Fixture) {
    let mut run = fx.staybox(["run", "head", "-n1"]).start();
    let mut stdin = run.stdin.take().unwrap();
    stdin.write_all(b"first\n").unwrap();
    assert_eq!(run.finish().stdout, "first\n");

    let mut script = fx.command("sh");
    script.args(["-c", r#""$0" run -n cat; cat"#]).arg(binary());
    assert_eq!(script.outcome_given("left for cat").stdout, "left for cat");
}

fn a_background_writer_holds_nothing_up(fx: &Fixture) {
    let writer = "until [ -e go ]; do sleep 0.02; done; head -c 3000000 /dev/zero && touch wrote";
    assert_eq!(fx.sh(&format!("({writer}) & echo started")), "started");
    fx.sh("touch go; until [ -e wrote ]; do sleep 0.02; done");
}

fn a_closed_pipe_ends_it_quietly(fx: &Fixture) {
    let mut run = fx.staybox(["run", "-c", "trap '' PIPE; yes"]).start();
    assert_eq!(run.line(), "y");
    run.stdout = None;
    let out = run.finish();
    assert_eq!((out.code, out.stderr.as_str()), (141, ""));
    eventually("the writer is gone", || fx.sh("pgrep -x yes || true").is_empty());
}

fn the_result_comes_as_json(fx: &Fixture) {
    let out = fx.staybox(["run", "--json", "-c", r"echo é; printf '\377' >&2; exit 3"]).outcome();
    let expected = json!({
        "exit_code": 3, "signal": null, "timed_out": false, "out_of_memory": false,
        "stdout": "é\n", "stderr": "\u{fffd}", "stderr_base64": "/w==",
        "stdout_dropped": 0, "stderr_dropped": 0,
    });
    assert_eq!((out.code, serde_json::from_str(&out.stdout).ok()), (3, Some(expected)));
}

fn programs_run_from_tmp_and_can_drop_privileges(fx: &Fixture) {
    let script =
        "cp /bin/id /tmp/id; setpriv --reuid _apt --regid nogroup --clear-groups /tmp/id -un";
    assert_eq!(fx.sh(script), if fx.engine().has_other_users() { "_apt" } else { "root" });
}

fn a_secret_reaches_only_the_command(fx: &Fixture) {
    let secret = "hunter2-\"quoted\" 'and'\n$(more)\\";
    let script = r#"printf '%s\n' "$TOKEN"; read; cat /proc/*/cmdline /proc/1/environ"#;
    let mut run = fx.staybox(["run", "-e", "TOKEN", "-c", script]).env("TOKEN", secret).start();
    assert_eq!(run.line() + "\n" + &run.line(), secret);
    let inspected = fx.inspect(&fx.container().name).to_string();
    let arguments = run.finish().stdout;
    assert!(arguments.contains("bash") && !(arguments + &inspected).contains("hunter2"));
    let mut saved = fx.command("grep");
    assert_eq!(saved.args(["-rlD", "skip", "hunter2", "."]).outcome().code, 1);
    assert_eq!(fx.sh(r#"echo "${TOKEN-unset}""#), "unset");
}

#[tokio::test]
async fn the_library_runs_collects_and_streams() {
    for fx in Fixture::each_transport() {
        let sandbox = fx.builder().env("A", "settings").env("B", "settings").open().await.unwrap();
        let text = async |command: staybox::Command| {
            let out = command.output().await.unwrap();
            assert!(out.exit.success(), "{out:?}");
            out.stdout_text().into_owned()
        };

        let echo = sandbox.shell("echo $A; echo $B >&2; pwd").env("B", "own").directory("/tmp");
        assert_eq!(text(echo.merge_stderr()).await, "settings\nown\n/tmp\n");
        assert_eq!(text(sandbox.command(["cat"]).stdin("given")).await, "given");
        assert_eq!(text(sandbox.command(["cat"]).piped_stdin()).await, "");
        assert_eq!(text(sandbox.command(["cat"]).terminal(9, 9).stdin("a")).await, "aa");
        let capped = sandbox.command(["seq", "100000"]).output_limit(14);
        assert_eq!(text(capped).await, "1\n2\n3\n4\n[588881 bytes dropped]\n100000\n");

        let script = format!("# {}\nread word; echo $0 $word; ls /proc/$$/fd", "x".repeat(1 << 20));
        assert_eq!(text(sandbox.shell(script).stdin("big\n")).await, "bash big\n0\n1\n2\n");
        let too_big = sandbox.shell("#".repeat(9 << 20)).output().await.unwrap_err();
        assert_eq!(too_big.kind(), ErrorKind::InvalidInput);

        let mut child = sandbox.command(["cat"]).piped_stdin().spawn().await.unwrap();
        let mut stdin = child.take_stdin().unwrap();
        stdin.write("ping").await.unwrap();
        assert_eq!(child.next().await.unwrap(), Event::Stdout(b"ping".into()));
        child.controller().interrupt();
        let exit = child.wait().await.unwrap();
        assert_eq!((exit.code, exit.signal), (130, Some(2)));
        assert_eq!(child.next().await.unwrap(), Event::Exit(exit));
        assert!(stdin.write("late").await.is_err());

        let many = (0..50).map(|n| tokio::spawn(sandbox.shell(format!("echo {n}")).output()));
        for (n, task) in many.collect::<Vec<_>>().into_iter().enumerate() {
            assert_eq!(task.await.unwrap().unwrap().stdout_text(), format!("{n}\n"));
        }
    }
}
