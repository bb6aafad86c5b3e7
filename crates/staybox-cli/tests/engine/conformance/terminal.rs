//! `shell` and `run` at a real terminal.

use rustix::process::Signal;

use crate::support::*;

const PROMPT: &str = ":/workspace# ";

#[test]
fn the_shell_is_like_a_local_one() {
    for fx in Fixture::each_transport() {
        keys_and_sizes_reach_the_shell(&fx);
        the_terminal_is_restored_after_a_signal(&fx);
        a_background_job_leaves_the_keyboard_alone(&fx);
        let piped = fx.staybox(["shell"]).outcome_given("echo $0; exit 4");
        assert_eq!((piped.code, piped.stdout.as_str(), piped.stderr.as_str()), (4, "bash\n", ""));
        the_terminal_is_restored_when_the_sandbox_goes(&fx);
    }
}

fn shell(fx: &Fixture) -> Terminal {
    let mut terminal = Terminal::start(fx.staybox(["shell"]));
    terminal.expect(PROMPT);
    assert!(terminal.is_raw());
    terminal
}

fn keys_and_sizes_reach_the_shell(fx: &Fixture) {
    let mut terminal = shell(fx);
    terminal.press("echo $TERM $(stty size)\r");
    terminal.expect("xterm-256color 30 100");
    terminal.resize(40, 120);
    terminal.press("until stty size | grep ^4; do sleep 0.02; done\r");
    terminal.expect("40 120");

    terminal.press("sh -c 'echo got $((6 * 7)); exec sleep 700'\r");
    terminal.expect("got 42");
    terminal.press("\x1a");
    terminal.expect("Stopped");
    terminal.expect(PROMPT);
    terminal.press("fg\r");
    // gVisor's /proc names no terminal's foreground, but `fg` continues it only once it is there.
    let in_front = if fx.engine().is_gvisor() { "S" } else { "S+" };
    let state = || fx.sh("ps -C sleep -o stat= | tr -d 'N<'");
    eventually("it is in the foreground, whatever its priority", || state() == in_front);
    terminal.press("\x03");
    terminal.expect(PROMPT);
    terminal.press("exit $(($? - 100))\r");
    assert_eq!((terminal.finish(), terminal.is_raw()), (Some(30), false));
}

fn the_terminal_is_restored_after_a_signal(fx: &Fixture) {
    for signal in [Signal::HUP, Signal::QUIT, Signal::TERM] {
        let mut terminal = Terminal::start(fx.staybox(["run", "-t", "-c", "tty; exec sleep 700"]));
        terminal.expect("/dev/pts/");
        assert!(terminal.is_raw());
        terminal.signal(signal);
        assert_eq!((terminal.finish(), terminal.is_raw()), (Some(128 + signal.as_raw()), false));
    }
}

fn a_background_job_leaves_the_keyboard_alone(fx: &Fixture) {
    let script = r#""$0" run -c 'echo ready; read -t 0.3 line; echo "job [$line]"' &
        wait $!; read line; echo "shell [$line]""#;
    let mut command = fx.command("bash");
    command.args(["-mc", script]).arg(binary());
    let mut terminal = Terminal::start(command);
    terminal.press("typed\r");
    terminal.expect("job []");
    terminal.expect("shell [typed]");
}

fn the_terminal_is_restored_when_the_sandbox_goes(fx: &Fixture) {
    let mut terminal = shell(fx);
    fx.kill_container(&fx.container().name);
    terminal.expect("error: the sandbox stopped");
    assert_eq!((terminal.finish(), terminal.is_raw()), (Some(125), false));
}
