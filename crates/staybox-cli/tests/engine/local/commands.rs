//! Commands at sizes, and in troubles, that are too slow to try on every engine.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::time::SystemTime;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn gigabytes_pass_in_flat_memory() {
    for fx in Fixture::each_transport() {
        let size: u64 = if fx.transport() == Transport::Link { 5_000_000_000 } else { 200_000_000 };
        let script =
            format!("dd if=/dev/zero bs=1M count={size} iflag=count_bytes status=none; read");
        let mut run = fx.staybox(["run", "-c", &script]).envs(memory::ONE_ARENA).start();
        let mut output = run.stdout.as_mut().unwrap().take(size);
        let mut buffer = vec![0; 1 << 20];
        while output.read(&mut buffer).unwrap() > 0 {}
        assert_eq!(output.limit(), 0);
        let client = memory::status_of(run.id());
        assert!(memory::peak_kib(&client).unwrap() < 16 << 10, "{client}");
        assert_eq!(run.finish().stdout, "");

        let counted = fx.staybox(["run", "wc", "-c"]).outcome_given(vec![0; 100_000_000]);
        assert_eq!(counted.stdout, "100000000\n");
        let guest = fx.sh("cat /proc/1/status");
        assert!(memory::peak_kib(&guest).unwrap() < 6 << 10, "{guest}");
    }
}

#[test]
fn neither_a_stalled_reader_nor_a_deaf_command_holds_up_ctrl_c() {
    for fx in Fixture::each_transport() {
        let mut run = fx.staybox(["run", "-c", "trap '' INT; yes"]).start();
        assert_eq!(run.line(), "y");
        eventually("the writer is held up", || fx.sh("ps -C yes -o state=") == "S");
        run.signal(Signal::INT);
        eventually("staybox exits", || run.try_wait().unwrap().is_some());
        assert_eq!(run.wait().unwrap().code(), Some(130));
        eventually("the command is gone", || fx.sh("pgrep -x yes || true").is_empty());
    }
}

#[test]
fn on_docker_events_hold_no_secret() {
    let fx = Fixture::new().with("transport", "bridge");
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64().to_string();
    let start = now();
    fx.staybox(["run", "-e", "TOKEN=hunter2", "-c", ": hunter2"]).succeeds();
    let filter = format!("--filter=container={}", fx.container().id);
    let events = fx.docker(["events", "--since", &start, "--until", &now(), &filter]).succeeds();
    assert!(events.contains("exec_start") && !events.contains("hunter2"), "{events}");
}

#[test]
fn closed_standard_streams_are_as_good_as_none() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let script = r#"exec "$0" run -c 'cat; seq 100000; seq 100000 >&2; exit 3' <&- >&- 2>&-"#;
    assert_eq!(fx.command("sh").args(["-c", script]).arg(binary()).outcome().code, 3);
}

#[test]
fn a_deleted_workspace_is_named() {
    let fx = Fixture::new();
    let source = fx.home().join("project");
    std::fs::create_dir(&source).unwrap();
    fx.staybox(["run", "-v", "./project:/workspace", "true"]).succeeds();
    std::fs::remove_dir(&source).unwrap();
    let error = fx.staybox(["run", "true"]).refuses();
    assert!(error.contains("/project") && error.contains("does not exist"), "{error}");
    std::fs::create_dir(&source).unwrap();
    assert_eq!(fx.staybox(["run", "pwd"]).succeeds(), "/workspace");
}

#[tokio::test]
async fn the_guest_stays_small_and_outlasts_a_lack_of_descriptors() {
    let fx = Fixture::new();
    let sandbox = fx.builder().open().await.unwrap();
    let sh =
        async |script| sandbox.shell(script).output().await.unwrap().stdout_text().into_owned();
    let descriptors = async || sh("ls /proc/1/fd | wc -l").await.trim().parse::<u32>().unwrap();
    let at_first = descriptors().await;

    for _ in 0..20 {
        let burst = (0..50).map(|_| sandbox.command(["head", "-c", "200000", "/dev/zero"]));
        for task in burst.map(|it| tokio::spawn(it.output())).collect::<Vec<_>>() {
            assert_eq!(task.await.unwrap().unwrap().stdout.len(), 200_000);
        }
    }
    eventually_async("the guest has tidied up", async || {
        let status = sh("cat /proc/1/status").await;
        let (descriptors, kib) = (descriptors().await, memory::current_kib(&status).unwrap());
        eprintln!("{descriptors} descriptors, from {at_first}; {kib} KiB");
        descriptors <= at_first + 2 && kib < 400
    })
    .await;

    // The limit is below the descriptors that are open, until the script gets its input.
    let script = "prlimit -p 1 -n3:; echo short; read; prlimit -p 1 -n1024:";
    let mut shortage = sandbox.shell(script).piped_stdin().spawn().await.unwrap();
    shortage.next().await.unwrap();
    let link = fx.command("find").args([".", "-name", "link.sock"]).succeeds();
    let mut latecomer = UnixStream::connect(fx.home().join(link)).unwrap();
    let refused = sandbox.command(["true"]).output().await.unwrap_err();
    assert!(refused.to_string().contains("Too many open files"), "{refused}");
    assert!(shortage.wait().await.unwrap().success());
    latecomer.set_read_timeout(Some(PATIENCE)).unwrap();
    latecomer.read_exact(&mut [0; 4]).expect("the latecomer is greeted");
}

#[test]
fn a_fifo_or_a_device_in_place_of_the_user_database_does_not_stop_the_guest() {
    let fx = Fixture::new();
    fx.sh("rm /etc/passwd /etc/group; mkfifo /etc/group; ln -s /dev/zero /etc/passwd");
    assert_eq!(fx.sh("echo $USER"), "root");
}

#[test]
fn a_command_that_asks_to_be_traced_runs_to_its_end() {
    let program = "import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0)
os.execvp('sh', ['sh', '-c', 'exit 7'])";
    assert_eq!(Fixture::new().staybox(["run", "python3", "-c", program]).outcome().code, 7);
}
