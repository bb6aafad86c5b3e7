//! The MCP server under strain: long output, odd files, cancellation, resets and the end.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn connect(fx: &Fixture) -> Mcp {
    Mcp::connect(&mut fx.staybox(["mcp"]))
}

fn saved_path(reply: &str) -> &str {
    reply.split(' ').find(|word| word.starts_with("/tmp/")).expect(reply)
}

/// How many processes in the default task have this command line.
fn running(fx: &Fixture, command: &str) -> usize {
    let processes = fx.staybox(["ps", "--json"]).json();
    processes.as_array().unwrap().iter().filter(|it| it["command"] == command).count()
}

#[test]
fn long_output_is_cut_and_kept_in_the_sandbox() {
    let fx = Fixture::new().with("image", image::NONROOT);
    let mut mcp = connect(&fx);
    let decorated = r"printf '\033[31mout\033[0m\n'; echo err >&2; printf '1%%\r99%%\rdone'";
    assert_eq!(mcp.sh(decorated), "out\nerr\ndone");
    assert_eq!(mcp.sh("ls /tmp"), "");

    let reply = mcp.call("run", json!({"command": "seq 100000"}));
    assert!(reply.len() <= 30_000 && reply.starts_with("1\n2\n"));
    assert!(reply.ends_with("\n100000\n[exit status 0]"));
    let path = saved_path(&reply);
    let middle = json!({"path": path, "start_line": 50_000, "end_line": 50_000});
    assert!(mcp.call("read_file", middle).starts_with(" 50000\t50000\n"));
    mcp.sh(&format!("seq 100000 | cmp - {path}"));

    mcp.call("run", json!({"command": "seq 100000", "background": true}));
    let log = mcp.call("job_output", json!({"job": 1, "wait": 60}));
    assert!(log.ends_with("\n100000\n[Job 1: exit status 0. Next offset: 588895.]"));
    mcp.sh(&format!("cmp {path} {}", saved_path(&log)));

    for _ in 0..10 {
        mcp.sh("seq 20000");
    }
    assert_eq!(mcp.sh(&format!("ls /tmp | wc -l; test ! -e {path}")), "10");

    mcp.server.finish();
    fx.staybox(["run", "-u", "root", "chmod", "755", "/tmp"]).succeeds();
    assert!(connect(&fx).sh("seq 20000").contains("They could not be saved: "));
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_of_output_costs_no_memory_and_a_bounded_file() {
    let fx = Fixture::new();
    let mut mcp = connect(&fx);
    let pid = mcp.server.id();
    let peak_kib = || memory::peak_kib(&memory::status_of(pid)).unwrap();
    mcp.sh("true");
    let before = peak_kib();

    let reply = mcp.sh(r"head -c 70000000 /dev/zero | tr '\0' x; echo end");
    assert!(reply.contains("The first 64 MiB of the output are in") && reply.ends_with("xend"));
    let path = saved_path(&reply);
    assert_eq!(mcp.sh(&format!("wc -c < {path}")), (64 << 20).to_string());
    assert!(mcp.call("read_file", json!({"path": path})).contains("x [67106864 more bytes]\n"));
    let edit = json!({"path": path, "old_string": "x", "new_string": "y"});
    assert!(mcp.refusal("edit_file", edit).contains("over 32"));
    assert!(peak_kib() < before + (16 << 10), "{before} KiB grew to {}", peak_kib());
}

#[test]
fn files_of_every_kind_are_read_or_refused_with_advice() {
    let fx = Fixture::new();
    let mut mcp = connect(&fx);
    mcp.sh(r"printf '\211PNG\r\n\032\n\0' > picture; cp picture huge; truncate -s 4M huge
        truncate -s 100G blob; mkfifo pipe; mkdir folder");
    let id = mcp.begin("read_file", json!({"path": "picture"}));
    let data = BASE64_STANDARD.encode(b"\x89PNG\r\n\x1a\n\0");
    let image = json!([{"type": "image", "mimeType": "image/png", "data": data}]);
    assert_eq!(mcp.response(id)["result"]["content"], image);

    let listing = "[A directory. Entries: 5.]\nblob\nfolder/\nhuge\npicture\npipe\n";
    assert_eq!(mcp.call("read_file", json!({"path": "."})), listing);
    let refused = [
        ("huge", "Scale it down"),
        ("blob", "binary file of 100.00 GiB"),
        ("pipe", "regular file"),
        ("/dev/zero", "regular file"),
        ("absent", "absent"),
    ];
    for (path, advice) in refused {
        let refusal = mcp.refusal("read_file", json!({"path": path}));
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn edits_sent_at_once_all_land_and_touch_nothing_else() {
    let fx = Fixture::new();
    let mut mcp = connect(&fx);
    mcp.sh(r"printf 'caf\351\r\none\r\ntwo\r\nthree' > file; chmod 750 file; ln -s file link");
    let edit = |old: &str, new: &str| json!({"path": "link", "old_string": old, "new_string": new});
    let edits = [("one", "1\n1"), ("two", "2"), ("three", "3")];
    for id in edits.map(|(old, new)| mcp.begin("edit_file", edit(old, new))) {
        mcp.result(id).unwrap();
    }
    assert!(mcp.refusal("edit_file", edit("1", "x")).contains("at lines 2, 3."));
    assert!(mcp.refusal("edit_file", edit("four", "x")).contains("not in the file"));
    let check = r"printf 'caf\351\r\n1\r\n1\r\n2\r\n3' | cmp - file && stat -c %A file link";
    assert_eq!(mcp.sh(check), "-rwxr-x---\nlrwxrwxrwx");

    let all = json!({"path": "link", "old_string": "1", "new_string": "x", "replace_all": true});
    assert!(mcp.call("edit_file", all).starts_with("Edited link in 2 places."));
    mcp.sh(r"printf 'caf\351\r\nx\r\nx\r\n2\r\n3' | cmp - file");
}

#[test]
fn a_timeout_or_a_cancel_kills_the_command_and_leaves_the_session() {
    let fx = Fixture::new();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp", "--timeout", "1"]));
    mcp.call("run", json!({"command": "cd /usr", "timeout": 60}));
    mcp.call("run", json!({"command": "sleep 1001", "background": true}));
    let timed_out = mcp.refusal("run", json!({"command": "sleep 1002"}));
    assert!(timed_out.contains("Timed out") && timed_out.contains("`background`"), "{timed_out}");

    let id = mcp.begin("run", json!({"command": "setsid sleep 1003 & sleep 1003", "timeout": 600}));
    eventually("the command is running", || running(&fx, "sleep 1003") == 2);
    mcp.notify("notifications/cancelled", json!({"requestId": id}));
    eventually("it has been killed", || running(&fx, "sleep 1003") == 0);

    assert_eq!([running(&fx, "sleep 1001"), running(&fx, "sleep 1002")], [1, 0]);
    assert_eq!(mcp.call("run", json!({"command": "pwd", "timeout": 60})), "/usr\n[exit status 0]");
}

#[test]
fn the_end_of_the_connection_ends_commands_and_spares_the_sandbox() {
    let fx = Fixture::new();
    fx.sh("sleep 1001 &");
    let container = fx.container();
    for (signal, status) in [(None, 0), (Some(Signal::TERM), 143)] {
        let mut mcp = connect(&fx);
        mcp.begin("run", json!({"command": "sleep 1002"}));
        eventually("the command is running", || running(&fx, "sleep 1002") == 1);
        if let Some(signal) = signal {
            mcp.server.signal(signal);
            eventually("the server has ended", || mcp.server.try_wait().unwrap().is_some());
        }
        assert_eq!(mcp.server.finish().code, status);
        eventually("the command has been killed", || running(&fx, "sleep 1002") == 0);
    }
    assert_eq!((fx.container(), running(&fx, "sleep 1001")), (container, 1));
}

#[test]
fn an_ephemeral_sandbox_is_not_reset_and_goes_with_the_connection() {
    let fx = Fixture::new();
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp", "--ephemeral"]));
    mcp.sh("touch note");
    assert!(mcp.refusal("reset", json!({})).contains("would lose its workspace"));
    assert!(mcp.call("status", json!({})).contains("ephemeral"));
    assert_eq!(mcp.sh("ls"), "note");
    assert_eq!(mcp.server.finish().code, 0);
    assert_eq!(fx.containers(), []);
}

#[test]
fn reset_spares_other_commands_the_workspace_and_exposed_ports() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let mut mcp = connect(&fx);
    mcp.sh("echo kept > index.html; touch /installed");
    let exposed = mcp.call("expose_port", json!({"port": 8000}));

    let mut other = fx.staybox(["run", "-c", "echo in; cat; ls /installed"]).start();
    assert_eq!(other.line(), "in");
    assert!(mcp.refusal("reset", json!({})).starts_with("Nothing was reset"));
    assert_eq!(other.finish().stdout, "/installed\n");

    assert!(mcp.call("reset", json!({})).ends_with("as they were."));
    mcp.sh("test ! -e /installed && httpd -p 8000 -h /workspace");
    assert!(fetch(&exposed).ends_with("\r\n\r\nkept\n"));
}

#[test]
fn the_model_hears_once_that_its_container_was_replaced() {
    let fx = Fixture::new();
    let mut mcp = connect(&fx);
    mcp.sh("echo kept > note");
    fx.remove_container(&fx.container().name);
    let reply = mcp.call("run", json!({"command": "cat note"}));
    assert!(reply.starts_with("kept\n[exit status 0]\n[Note: "), "{reply}");
    assert!(reply.contains("workspace kept"), "{reply}");
    assert_eq!(mcp.sh("cat note"), "kept");
}
