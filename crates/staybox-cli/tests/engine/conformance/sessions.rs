//! Shell sessions.

use std::process::Command;

use crate::support::*;

/// A script in a session, from a process of its own.
fn within(fx: &Fixture, session: &str, script: &str) -> Command {
    fx.staybox(["run", "--session", session, "-c", script])
}

/// The status, and all that a script prints in the session `s`.
async fn run(sandbox: &staybox::Sandbox, script: &str) -> (i32, String) {
    let out = sandbox.shell(script).session("s").merge_stderr().output().await.unwrap();
    (out.exit.code, out.stdout_text().trim_end().to_owned())
}

#[test]
fn state_carries_over_between_processes_and_through_sleep() {
    for fx in Fixture::each_transport() {
        let name = "../a b/\n'é";
        let setup = r#"mkdir 'a b' && cd 'a b'; export A=$'x\n"\'\\$\xff\x01'; unset USER; plain=1
            list=(a 'b c'); declare -A map=(['k y']=v); alias hi='echo hello'; shopt -s extglob
            pick() { case $1 in +([0-9])) echo digits;; esac; }; export -f pick"#;
        within(&fx, name, setup).succeeds();
        let check = r#"pwd; [ "$A" = $'x\n"\'\\$\xff\x01' ] && echo "${USER-none}" $plain
            printenv plain; echo "${list[1]}" "${map[k y]}"; hi there; pick 12; cd -"#;
        let expected = "/workspace/a b\nnone 1\nb c v\nhello there\ndigits\n/workspace";
        if fx.engine().can_restart() {
            fx.staybox(["stop"]).succeeds();
        }
        let argv = ["run", "--session", name, "sh", "-c", "pwd; echo ${USER-none} ${A:+set}"];
        assert_eq!(fx.staybox(argv).succeeds(), "/workspace/a b\nnone set");
        assert_eq!(within(&fx, name, check).succeeds(), expected);

        let probe = "echo $PWD ${plain-none}";
        assert_eq!(within(&fx, "other", probe).succeeds(), "/workspace none");
        let as_agent =
            fx.staybox(["run", "-u", "agent", "--session", name, "-c", probe]).succeeds();
        assert_eq!(as_agent, "/workspace none");
        assert!(within(&fx, "", "true").refuses().contains("name is empty"));
        assert!(within(&fx, &"n".repeat(1025), "true").refuses().contains("too long"));

        within(&fx, "venv", "python3 -m venv --without-pip v; PS1='$ '").succeeds();
        let shown = r#"echo "$PATH|$PS1|${VIRTUAL_ENV-}""#;
        let before = within(&fx, "venv", shown).succeeds();
        within(&fx, "venv", ". v/bin/activate").succeeds();
        let python = within(&fx, "venv", "command -v python").succeeds();
        assert_eq!(python, "/workspace/v/bin/python");
        within(&fx, "venv", "deactivate").succeeds();
        assert_eq!(within(&fx, "venv", shown).succeeds(), before);

        within(&fx, "lost", "mkdir gone; cd gone").succeeds();
        fx.sh("rmdir gone");
        let [first, second] = [(); 2].map(|()| within(&fx, "lost", "pwd").outcome());
        assert_eq!((&*first.stdout, &*second.stdout), ("/workspace\n", "/workspace\n"));
        assert!(first.stderr.contains("/workspace/gone") && second.stderr.is_empty(), "{first:?}");
        within(&fx, "lost", "cd /etc").succeeds();
        let explicit = ["run", "--session", "lost", "-w", "/tmp", "-c", "pwd"];
        assert_eq!(fx.staybox(explicit).succeeds(), "/tmp");
    }
}

/// Scripts that could upset the machinery, and whether what they changed before is kept.
const IN_ANY_SHELL: [(&str, bool); 17] = [
    ("exit 3", true),
    ("f() { exit 4; }; f", true),
    ("exec sh -c 'exit 5'", false),
    ("set -e; false; echo unreachable", true),
    ("set -u; echo $nothing", true),
    ("set -x; false", true),
    ("set -x; exit 6", true),
    ("set -aC; umask 777", true),
    ("trap 'echo bye $?' EXIT; false", true),
    ("if then", true),
    ("cat <<EOF\nunfinished", true),
    ("echo a \\", true),
    ("exec 3>/dev/null 4>&3 9<&0 <&- >&- 2>&-", true),
    ("ls /proc/self/fd; absent; echo $# $0", true),
    ("readonly R=1", true),
    ("sleep 600 &", true),
    ("kill -9 $$", false),
];

const IN_BASH: [(&str, bool); 7] = [
    ("f() { exit 8; }; g() { local PATH=/nowhere; f; }; HOME=/nowhere g", true),
    ("trap 'echo bye' EXIT; exit 7", false),
    ("set -o posix; IFS=x; false", true),
    ("builtin() { echo no; }; false", true),
    ("f() { absent; }; f", true),
    ("R=2; echo $R", true),
    ("ulimit -f 0", false),
];

#[tokio::test]
async fn no_script_upsets_its_session_or_sees_the_machinery() {
    let with_sh = Fixture::new().with("image", image::BUSYBOX);
    let with_bash = Fixture::each_transport().map(|fx| (fx, &IN_BASH[..]));
    for (fx, extra) in with_bash.chain([(with_sh, &[][..])]) {
        let sandbox = fx.builder().open().await.unwrap();
        let mut kept = String::new();
        for (step, (script, is_saved)) in IN_ANY_SHELL.iter().chain(extra).enumerate() {
            let script = format!("mkdir -p /tmp/{step}; cd /tmp/{step}; export N={step}\n{script}");
            let plain = sandbox.shell(&script).merge_stderr().output().await.unwrap();
            let plain = (plain.exit.code, plain.stdout_text().trim_end().to_owned());
            assert_eq!(run(&sandbox, &script).await, plain, "{script}");
            if *is_saved {
                kept = format!("/tmp/{step} {step}");
            }
            assert_eq!(
                run(&sandbox, "cat /dev/null; test -d ~ && echo $PWD $N").await,
                (0, kept.clone()),
                "{script}"
            );
        }

        let slow = sandbox.shell("cd /; sleep 600").timeout(std::time::Duration::from_millis(100));
        let out = slow.session("s").output().await.unwrap();
        assert!(out.exit.timed_out);
        assert_eq!(out.directory.unwrap().to_str(), kept.split(' ').next());

        let wreck = "cd /etc; export PATH=/nowhere LD_PRELOAD=/nothing
            alias set=no unset=no export=no eval=no exit=no builtin=no trap=no
            cd() { no; }; printf() { no; }; declare() { no; }; read() { no; }; echo() { no; }";
        assert_eq!(run(&sandbox, wreck).await, (0, String::new()));
        let mend = r"\unset LD_PRELOAD; command echo $PWD $PATH; \export PATH=/bin; false";
        assert_eq!(run(&sandbox, mend).await, (1, "/etc /nowhere".into()));
        assert_eq!(run(&sandbox, "ls -d /etc").await, (0, "/etc".into()));
    }
}

#[tokio::test]
async fn commands_at_once_leave_whole_states() {
    for fx in Fixture::each_transport() {
        let sandbox = fx.builder().open().await.unwrap();
        let mut children = Vec::new();
        for n in 0..8 {
            let script = format!("A={n}; export B={n}; f() {{ echo {n}; }}");
            for session in ["s".to_owned(), n.to_string()] {
                children.push(sandbox.shell(&script).session(session).spawn().await.unwrap());
            }
        }
        for mut child in children {
            assert!(child.wait().await.unwrap().success());
        }
        let probe = "echo $A$B$(f)";
        let (_, shared) = run(&sandbox, probe).await;
        assert_eq!(shared, shared[..1].repeat(3));
        for n in (0..8).map(|n| n.to_string()) {
            let out = sandbox.shell(probe).session(&n).output().await.unwrap();
            assert_eq!(out.stdout_text().trim_end(), n.repeat(3));
        }

        // One that changes nothing does not undo another.
        let mut idle = sandbox.shell("cat").session("s").piped_stdin().spawn().await.unwrap();
        run(&sandbox, "cd /tmp").await;
        idle.wait().await.unwrap();
        assert_eq!(run(&sandbox, "pwd").await.1, "/tmp");
    }
}

#[test]
fn secrets_are_never_saved_and_state_is_bounded() {
    let fx = Fixture::new();
    let given = |script| {
        fx.staybox(["run", "--session", "s", "-e", "TOKEN=hunter2\n\"secret'", "-c", script])
    };
    given(r#"export AUTH="Bearer $TOKEN" OWN=visible; copy=$TOKEN; all=(x "$TOKEN")"#).succeeds();
    let probe = "echo ${TOKEN-no} ${AUTH-no} ${copy-no} ${all-no} $OWN";
    assert_eq!(within(&fx, "s", probe).succeeds(), "no no no no visible");
    given(r#"[ "$AUTH" = "Bearer $TOKEN" ]"#).succeeds();
    let holding = |text| fx.sh(&format!("grep -rls -D skip {text} /.staybox/state /dev | wc -l"));
    assert_eq!(holding("hunter[2]"), "0");
    assert_eq!(holding("visibl[e]"), "1");

    let big = within(&fx, "s", "cd /tmp; printf -v big %5000000s").outcome();
    assert!(big.code == 0 && big.stderr.contains("4 MiB"), "{big:?}");
    assert_eq!(within(&fx, "s", "echo $PWD $OWN").succeeds(), "/workspace visible");

    fx.sh("cd /.staybox/state/sessions; touch -d yesterday old{1..300}");
    within(&fx, "new", "cd /").succeeds();
    assert_eq!(fx.sh("ls /.staybox/state/sessions | wc -l"), "256");
    assert_eq!(within(&fx, "s", "echo $OWN").succeeds(), "visible");

    fx.sh("truncate -s 3 /.staybox/state/sessions/0-*");
    let damaged = within(&fx, "s", "echo ${OWN-anew}").outcome();
    assert!(damaged.stdout == "anew\n" && damaged.stderr.contains("damaged"), "{damaged:?}");
}
