//! Copies that are cut short, or that meet something other than a file.

use rustix::process::Signal;

use crate::support::*;

/// A fixture with the same files on both sides. `huge` takes far too long to copy.
fn fixture() -> Fixture {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let setup = "mkdir to; echo data > small; truncate -s 64G huge";
    on_host(&fx, setup);
    fx.sh(setup);
    fx
}

fn on_host(fx: &Fixture, script: &str) -> String {
    fx.command("bash").args(["-c", script]).arg(binary()).succeeds()
}

/// Starts to copy `huge` to `to/new`, and holds the copy still once that file is open.
fn stalled_copy(fx: &Fixture, inward: bool) -> Running {
    let paths = if inward { ["huge", ":to/new"] } else { [":huge", "to/new"] };
    let copy = fx.staybox(["cp"]).args(paths).start();
    let open_files = |pid| format!("ls -l /proc/{pid}/fd; true");
    eventually("it has begun", || match inward {
        true => fx.sh(&open_files(1)).contains("/to/"),
        false => on_host(fx, &open_files(copy.id())).contains("/to/"),
    });
    copy.signal(Signal::STOP);
    copy
}

#[test]
fn a_copy_that_is_cut_short_leaves_nothing_and_takes_nothing() {
    let fx = fixture();
    for inward in [true, false] {
        let at_destination = |script| if inward { fx.sh(script) } else { on_host(&fx, script) };
        for cut in ["kill the client", "stop", "reset", "kill the container"] {
            let copy = stalled_copy(&fx, inward);
            assert_eq!(at_destination("ls -A to"), "", "{cut}");
            at_destination("echo theirs > to/new");
            match cut {
                "kill the client" => copy.signal(Signal::KILL),
                "kill the container" => fx.kill_container(&fx.container().name),
                verb => drop(fx.staybox([verb, "--force"]).succeeds()),
            }
            copy.signal(Signal::CONT);
            assert_ne!(copy.finish().code, 0, "{cut}");
            eventually("it is let go", || !fx.sh("ls -l /proc/1/fd; true").contains("/to/"));
            assert_eq!(at_destination("ls -A to; cat to/new; rm to/new"), "new\ntheirs", "{cut}");
        }
    }
}

#[test]
fn a_copy_under_way_counts_as_a_running_command() {
    let fx = fixture();
    for inward in [true, false] {
        let _copy = stalled_copy(&fx, inward);
        for verb in ["stop", "reset", "rm"] {
            assert!(fx.staybox([verb]).refuses().contains("--force"));
        }
    }
    eventually("it stops", || fx.staybox(["stop"]).outcome().code == 0);
}

#[tokio::test]
async fn a_write_under_way_holds_up_a_stop_and_is_undone_by_a_forced_one() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let sandbox = fx.builder().open().await.unwrap();
    let mut writer = sandbox.create_file("made/for/it").await.unwrap();
    writer.write("a part").await.unwrap();
    assert!(fx.staybox(["stop"]).refuses().contains("--force"));
    fx.staybox(["stop", "--force"]).succeeds();
    assert_eq!(writer.commit().await.unwrap_err().kind(), staybox::ErrorKind::Lost);
    assert_eq!(fx.sh("ls -A"), "");
}

#[test]
fn a_device_or_a_fifo_is_never_replaced() {
    let fx = fixture();
    let setup = "mkfifo to/small; ln -s to/small link; mkdir -p tree links
        cp small tree; ln -s nowhere links/small";
    on_host(&fx, setup);
    fx.sh(setup);
    let cases = [("small", "to/small"), ("small", "link"), ("tree/.", "to"), ("links/.", "to")];
    for (source, destination) in cases {
        for (from, to) in [("", ":"), (":", "")] {
            let paths = [format!("{from}{source}"), format!("{to}{destination}")];
            let refusal = fx.staybox(["cp"]).args(&paths).refuses();
            assert!(refusal.contains("not a regular file"), "{paths:?}: {refusal}");
        }
    }
    assert!(fx.staybox(["cp", "small", ":/dev/null"]).refuses().contains("not a regular file"));
    let intact = "test -p to/small && test -L link && test -c /dev/null && ls -A to";
    assert_eq!([on_host(&fx, intact), fx.sh(intact)], ["small"; 2]);
    assert!(fx.staybox(["cp", ":small", "/dev/fd/1"]).refuses().contains("staybox run cat"));
}

#[test]
fn a_pipe_as_the_source_gives_its_data() {
    let fx = fixture();
    on_host(&fx, r#""$0" cp <(echo hi) :substituted"#);
    on_host(&fx, r#"seq 100000 | "$0" cp /dev/stdin :piped"#);
    on_host(&fx, r#""$0" cp /dev/stdin :redirected < small"#);
    let arrived = fx.sh("cat substituted redirected; seq 100000 | cmp piped - && stat -c %a piped");
    assert_eq!(arrived, "hi\ndata\n644");
}
