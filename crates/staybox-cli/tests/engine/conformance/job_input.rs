//! Jobs that take input, waits for text and ports, and commands that become jobs.

use std::time::Duration;

use staybox::{Event, JobState};

use crate::support::*;

const PROMPT: &str = r"\(Pdb\) $";

fn job(fx: &Fixture, args: &[&str]) -> std::process::Command {
    fx.staybox(["job"].iter().chain(args))
}

#[test]
fn a_job_is_talked_to_and_waited_for_from_any_process() {
    let fx = Fixture::new();
    a_debugger_is_stepped_through(&fx);
    input_is_passed_exactly(&fx);
    a_wait_ends_with_its_condition_its_limit_or_the_job(&fx);
    attaching_and_leaving_do_not_end_a_job(&fx);
}

fn a_debugger_is_stepped_through(fx: &Fixture) {
    fx.sh(r"printf 'import time\ntime.sleep(0.2); x = 6 * 7\nprint(x)\n' > app.py");
    for how in ["--stdin", "-t"] {
        let id = job(fx, &["start", how, "python3", "-m", "pdb", "app.py"]).succeeds();
        let prompt = || job(fx, &["wait", &id, "--for-text", PROMPT]).succeeds();
        let ask = |line| job(fx, &["send", &id, line]).succeeds() + &prompt();
        assert!(prompt().contains("-> import time"));
        assert!(ask("next").contains("-> time.sleep"));
        assert!(ask("next\n").contains("-> print(x)"));
        assert_eq!(ask("p x"), if how == "-t" { "p x\r\n42\r\n(Pdb)" } else { "42\n(Pdb)" });

        let earlier =
            |more: &[&str]| job(fx, &["wait", &id, "--for-text=import"]).args(more).outcome();
        let missed = earlier(&["--timeout", "0.05"]);
        assert!(missed.code == 124 && missed.stderr.contains("--offset 0"), "{missed:?}");
        assert_eq!(earlier(&["--offset", "0"]).code, 0);
        job(fx, &["send", &id, "--eof"]).succeeds();
        job(fx, &["wait", &id]).succeeds();
    }
}

fn input_is_passed_exactly(fx: &Fixture) {
    let id = job(fx, &["start", "--stdin", "cat"]).succeeds();
    let data: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    job(fx, &["send", &id, "-n", "a"]).succeeds();
    job(fx, &["send", &id, "-1"]).succeeds();
    assert_eq!(job(fx, &["send", &id, "--eof"]).outcome_given(data.clone()).code, 0);
    assert!(job(fx, &["logs", "-f", &id]).outcome().bytes == [b"a-1\n", &data[..]].concat());
    assert!(job(fx, &["send", &id, "late"]).refuses().contains("is over"));
}

fn a_wait_ends_with_its_condition_its_limit_or_the_job(fx: &Fixture) {
    // It outlives the main process, and serves one connection only.
    let server = "import socket; open('go').read(); s = socket.create_server(('127.0.0.1', 8000))
print('up', flush=True); s.accept()[0].send(b'first')";
    let id = job(fx, &["start", "-c", &format!("mkfifo go; python3 -c \"{server}\" &")]).succeeds();
    let wait = |args: &[&str]| job(fx, &[&["wait", &id], args].concat());
    wait(&[]).succeeds();
    assert!(job(fx, &["send", &id, "x"]).refuses().contains("--stdin"));
    assert_eq!(wait(&["--for-port", "8000", "--timeout", "0.05"]).outcome().code, 124);
    let [port, text, never] =
        [["--for-port", "8000"], ["--for-text", "^up$"], ["--for-text", "no"]]
            .map(|args| wait(&args).start());
    fx.sh("echo > go");
    assert_eq!((port.finish().code, &*text.finish().stdout), (0, "up\n"));
    assert_eq!(fx.sh("cat </dev/tcp/127.0.0.1/8000"), "first");
    for out in [never.finish(), wait(&["--for-port", "8001"]).outcome()] {
        assert!(out.code == 1 && out.stderr.contains("ended with status 0"), "{out:?}");
    }
    assert!(wait(&["--for-text", "("]).refuses().contains("unclosed group"));
    assert!(wait(&["--for-port", "0"]).refuses().contains("port 0"));
}

fn attaching_and_leaving_do_not_end_a_job(fx: &Fixture) {
    let script = "echo earlier; while read x; do echo got $x; stty size; done; exit 4";
    let id = job(fx, &["start", "-t", "-c", script]).succeeds();
    let mut terminal = Terminal::start(job(fx, &["attach", &id]));
    terminal.expect("earlier");
    eventually("the terminal is raw", || terminal.is_raw());
    terminal.press("a\r");
    terminal.expect("got a\r\n30 100");
    terminal.press("\x1d");
    assert_eq!((terminal.finish(), terminal.is_raw()), (Some(0), false));

    let out = job(fx, &["attach", "--tail", "0", &id]).outcome_given("b\n\x04");
    assert!(out.code == 4 && out.stdout.starts_with("b\r\ngot b"), "{out:?}");
}

#[tokio::test]
async fn a_command_goes_on_as_a_job() {
    let fx = Fixture::new().with("timeout_seconds", "2");
    let sandbox = fx.builder().open().await.unwrap();
    let run = |script| sandbox.shell(script).session("s");
    let stdout = async |script| run(script).timeout(None).output().await.unwrap().stdout;
    let detached = async |command: staybox::Command| {
        let detached = command.spawn().await.unwrap().detach().await.unwrap();
        (detached.output, detached.job.unwrap())
    };

    // It outlasts the configured timeout, and no output is lost or repeated on the way.
    let (mut output, job) = detached(run("seq 500000; sleep 2.5; echo end >&2; cd /tmp")).await;
    let log = job.logs().follow().read().await.unwrap();
    output.extend(log.bytes);
    assert!(output == stdout("seq 500000; echo end").await);
    assert!(log.status.exit.unwrap().success() && log.status.command.starts_with("seq"));
    assert_eq!(stdout("pwd; mkfifo go").await, b"/tmp\n");

    // A later command's change to the session stands.
    let (_, job) = detached(run("cat /tmp/go; cd /etc")).await;
    stdout("cd /usr").await;
    stdout("echo > /tmp/go").await;
    assert_eq!(job.wait(None).await.unwrap().state, JobState::Exited);
    assert_eq!(stdout("pwd").await, b"/usr\n");

    let (_, job) = detached(run("sleep 600").timeout(Duration::from_secs(2))).await;
    assert!(job.wait(None).await.unwrap().exit.unwrap().timed_out);

    let mut child = run("cat").timeout(None).piped_stdin().spawn().await.unwrap();
    assert!(child.detach().await.unwrap().job.is_none());
    child.take_stdin().unwrap().write("still here").await.unwrap();
    assert_eq!(child.next().await.unwrap(), Event::Stdout(b"still here".into()));
    assert!(child.wait().await.unwrap().success());
    assert!(child.detach().await.unwrap().job.is_none());
}
