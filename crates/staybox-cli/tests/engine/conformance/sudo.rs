//! `sudo` for a plain user, in images that have none.

use rustix::process::Signal;

use crate::support::*;

/// The end of the prompt that Debian gives a plain user.
const PROMPT: &str = "\x1b[00m$ ";

/// A script, and what it prints.
const FORMS: &[(&str, &str)] = &[
    ("sudo id -u; sudo -n -- id -un; sudo -u nobody id -un", "0\nroot\nnobody"),
    ("sudo -u '#77' -g staff sh -c 'echo $(id -u) $(id -gn)'", "77 staff"),
    ("sudo sh -c 'echo $HOME $USER $SUDO_USER $SUDO_UID $PWD'", "/root root agent 1000 /workspace"),
    ("export A=kept; sudo B='x y' sh -c 'echo $A/$B'", "/x y"),
    ("export A=kept; sudo -E sh -c 'echo $A $HOME'", "kept /home/agent"),
    ("export A=kept; sudo -EH sh -c 'echo $A $HOME'", "kept /root"),
    ("sudo -i pwd; sudo -s echo '$USER' 'a  b;'; echo 'id -u' | sudo -s", "/root\nroot a  b;\n0"),
    ("echo text | sudo tee /etc/new | tr t T; stat -c '%U %a' /etc/new", "TexT\nroot 644"),
    ("sudo sh -c 'echo out; echo err >&2' 2>&1 >/dev/null", "err"),
    ("sudo yes | head -n 1; echo ${PIPESTATUS[0]}", "y\n141"),
    ("sudo sh -c 'exit 7'; echo $?; sudo sh -c 'kill $$'; echo $?", "7\n143"),
    ("sudo absent; echo $?; sudo -u ghost true; echo $?; sudo -Z; echo $?", "127\n1\n1"),
    ("mkdir -m 700 private; cd private; sudo -u nobody printenv PWD", "/workspace/private"),
    ("sudo -v && sudo -k && sudo -u nobody sudo id -u; bash -lc 'sudo id -u'", "0\n0"),
    ("echo 'id -u' >bare; chmod +x bare; sudo ./bare; sudo /usr/bin/id -u", "0\n0"),
    ("setpriv --dump | grep no_new_privs", "no_new_privs: 1"),
];

fn with_sudo() -> Fixture {
    Fixture::new().with("image", image::NONROOT).with("sudo", "true")
}

#[test]
fn it_takes_the_usual_forms_and_signals() {
    let fx = with_sudo();
    for (script, expected) in FORMS {
        assert_eq!(fx.sh(script), *expected, "{script}");
    }
    let script = "trap 'echo caught; exit 3' TERM; echo ready; sleep 700 & wait";
    let mut run = fx.staybox(["run", "sudo", "sh", "-c", script]).start();
    assert_eq!(run.line(), "ready");
    run.signal(Signal::TERM);
    assert_eq!(run.finish().stdout, "caught\n");

    the_callers_end_is_the_end_of_all_that_it_started(&fx);
    a_terminal_works_as_without_it(&fx);
    let refusal = fx.staybox(["run", "true"]).env("STAYBOX_SUDO", "off").refuses();
    assert!(refusal.contains("its sudo is on, not off"), "{refusal}");
}

fn the_callers_end_is_the_end_of_all_that_it_started(fx: &Fixture) {
    let sleepers = || fx.sh("ps -C sleep -o user=,args= | sort | tr -s ' '");
    let daemon = |seconds| format!("sudo sh -c 'trap \"\" TERM; setsid sleep {seconds} &'");
    fx.sh(&daemon(701));
    let script = format!("{}; sudo sh -c 'echo ready; sleep 703'", daemon(702));
    let mut seconds = 1;
    eventually("the timeout comes after both have started", || {
        let timed = fx.staybox(["run", &format!("--timeout={seconds}"), "-c", &script]).outcome();
        assert_eq!(timed.code, 124, "{timed:?}");
        seconds *= 2;
        timed.stdout == "ready\n"
    });
    eventually("only the first command's daemon is left", || sleepers() == "root sleep 701");

    let mut killed = fx.staybox(["run", "-c", &script]).start();
    assert_eq!(killed.line(), "ready");
    killed.signal(Signal::KILL);
    eventually("only the first command's daemon is left", || sleepers() == "root sleep 701");

    fx.sh("sudo pkill -9 -f 'sleep 701'");
    eventually("nothing is left", || fx.staybox(["ps", "--json"]).json() == serde_json::json!([]));
}

fn a_terminal_works_as_without_it(fx: &Fixture) {
    let mut terminal = Terminal::start(fx.staybox(["shell"]));
    terminal.expect(PROMPT);
    // Under gVisor no program can open /dev/tty.
    let source = if fx.engine().is_gvisor() { "" } else { "</dev/tty" };
    let prompt =
        format!("sudo sh -c 'echo $((6 * 7))?; read a {source}; echo got $a $(stty size)'");
    terminal.press(&format!("{prompt}\r"));
    terminal.expect("42?");
    terminal.press("yes\r");
    terminal.expect("got yes 30 100");
    terminal.expect(PROMPT);

    terminal.press("sudo -i\r");
    terminal.expect(":~# ");
    // gVisor tells no program that its terminal has a new size.
    if !fx.engine().is_gvisor() {
        terminal.resize(40, 120);
        terminal.press("until stty size | grep ^4; do sleep 0.02; done\r");
        terminal.expect("40 120");
    }
    terminal.press("sh -c 'echo $((6 * 8)); exec sleep 700'\r");
    terminal.expect("48");
    terminal.press("\x03");
    terminal.expect(":~# ");
    terminal.press("exit\r");
    terminal.expect(PROMPT);

    // In a pipeline it shares the caller's terminal.
    terminal.press("sudo sh -c 'echo $((6 * 9)); exec sleep 700' | cat\r");
    terminal.expect("54");
    terminal.press("\x03");
    terminal.expect(PROMPT);
    terminal.press("exit $(($? - 100))\r");
    assert_eq!(terminal.finish(), Some(30));
}

#[test]
fn without_the_setting_it_names_the_flag_and_works_for_root_alone() {
    let fx = Fixture::new().with("image", image::NOPASSWD);
    for command in [&["run", "sudo", "id"][..], &["run", "-c", "sudo id"]] {
        let out = fx.staybox(command).outcome();
        assert!(out.code == 1 && out.stdout.is_empty() && out.stderr.contains("--sudo"), "{out:?}");
    }
    assert_eq!(fx.sh("stat -c '%u %a' /dev/staybox-sudo.sock"), "0 600");
    let as_root = ["run", "-u", "root", "/usr/local/bin/sudo", "-u", "nobody", "id", "-u"];
    assert_eq!(fx.staybox(as_root).succeeds(), "65534");
    let own =
        "mkdir -p /usr/bin; printf '#!/bin/sh\\necho own' >/usr/bin/sudo; chmod +x /usr/bin/sudo
        /usr/local/bin/sudo id";
    assert_eq!(fx.staybox(["run", "-u", "root", "-c", own]).succeeds(), "own");
    assert!(fx.staybox(["run", "--sudo", "true"]).refuses().contains(" --sudo` applies"));
}
