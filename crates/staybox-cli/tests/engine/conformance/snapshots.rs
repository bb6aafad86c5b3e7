//! Snapshots, forks, `update` and `diff`, on the engines that save a system too.

use serde_json::json;

use crate::support::*;

const FIND_WORK: &str = "cat note /etc/package";

fn work(version: impl std::fmt::Display) -> String {
    format!("echo {version} > note; echo {version} > /etc/package")
}

#[test]
fn a_mistake_is_seen_and_undone_even_after_the_container_has_gone() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    assert!(fx.staybox(["snapshot", "save"]).refuses().contains("has no sandbox"));
    fx.sh(&format!("{}; echo > gone; sleep 600 & echo $! > /tmp/pid", work(1)));
    assert_eq!(fx.staybox(["snapshot", "save", "good"]).succeeds(), "good");
    assert!(fx.staybox(["snapshot", "save", "good"]).refuses().contains("already"));
    assert!(fx.staybox(["snapshot", "restore", "god"]).refuses().contains("no snapshot god"));
    assert_eq!(
        fx.sh(&format!(
            "{}; mv gone new; rm /bin/yes; cut -d' ' -f3 /proc/$(cat /tmp/pid)/stat",
            work(2)
        )),
        "S"
    );

    let in_the_workspace = "D /workspace/gone\nA /workspace/new\nM /workspace/note";
    let all = fx.staybox(["diff", "--system"]).succeeds();
    assert_eq!(all, format!("D /bin/yes\nM /etc/package\n{in_the_workspace}"));
    let disk = fx.staybox(["status", "--json"]).json()["disk"].take();
    assert!(disk.as_object().unwrap().values().all(|bytes| bytes.as_u64() > Some(0)), "{disk}");

    let mut command = fx.staybox(["run", "-c", "echo started; sleep 600"]).start();
    command.line();
    assert!(fx.staybox(["snapshot", "restore", "good"]).refuses().contains("--force"));
    fx.staybox(["snapshot", "restore", "good", "--force"]).succeeds();
    assert_eq!(
        fx.sh(&format!("{FIND_WORK}; ls /bin/yes; pidof sleep; ls")),
        "1\n1\n/bin/yes\ngone\nnote"
    );

    fx.note_tasks();
    fx.staybox(["rm"]).succeeds();
    let listed = fx.staybox(["snapshot", "ls", "--json"]).json();
    assert_eq!(column(&listed, "name"), json!(["good", "before-restore"]));
    fx.staybox(["snapshot", "restore", "before-restore"]).succeeds();
    assert_eq!(fx.sh(FIND_WORK), "2\n2");
    fx.staybox(["rm", "--purge"]).succeeds();
    fx.assert_nothing_is_left();
}

#[test]
fn a_busy_database_and_a_mapped_page_are_saved_as_of_one_instant() {
    let fx = Purged::new(Fixture::new().with("image", image::DEBIAN));
    let writer = "
import mmap, os, sqlite3
page = mmap.mmap(os.open('page', os.O_RDWR), 0)
db = sqlite3.connect('db')
db.executescript('pragma synchronous=off; create table t(k integer primary key, v); create index i on t(v)')
for turn in range(10**7):
    db.executemany('replace into t values(?, randomblob(500))', [((turn * 37 + k) % 4000,) for k in range(200)])
    db.commit()
    page[:9] = b'%9d' % turn
    os.pwrite(os.open('/etc/turn', os.O_CREAT | os.O_WRONLY), b'%9d' % turn, 0)
    os.closerange(20, 99)";
    let check = "
import sqlite3
print(sqlite3.connect('db').execute('pragma integrity_check').fetchall(), int(open('page').read()) - int(open('/etc/turn').read()) in (0, 1))";
    fx.sh("printf '%9d' 0 | tee page > /etc/turn");
    fx.staybox(["job", "start", "--", "python3", "-c", writer]).succeeds();
    for name in ["first", "second"] {
        let turn = || fx.sh("cat /etc/turn").trim().parse::<u32>().unwrap();
        let began = turn();
        eventually("the writer has gone on", || turn() > began + 20);
        fx.staybox(["snapshot", "save", name]).succeeds();
    }
    fx.staybox(["snapshot", "restore", "second"]).succeeds();
    assert_eq!(fx.staybox(["run", "python3", "-c", check]).succeeds(), "[('ok',)] True");
}

#[tokio::test]
async fn a_fork_is_as_confined_as_its_parent_and_has_none_of_its_secrets() {
    let fx = Purged::new(Fixture::new().with("image", image::NONROOT));
    let look = "id -u; echo $HOME; cat note ~/package; grep -o '.*:' /proc/net/dev";
    let mut first =
        fx.staybox(["run", "--network=none", "--pids=99", "-e", "TOKEN", "--session=s", "-c"]);
    first.arg(format!("echo 1 | tee note > ~/package; {look}")).env("TOKEN", "hunter22");
    let parents = first.succeeds();
    fx.staybox(["job", "start", "-e", "TOKEN", "--", "sleep", "600"])
        .env("TOKEN", "hunter22")
        .succeeds();
    fx.staybox(["snapshot", "save", "ready"])
        .env("TOKEN", "hunter22")
        .env("STAYBOX_FORWARD_ENV", "TOKEN")
        .succeeds();
    assert!(fx.staybox(["fork", "child", "default"]).refuses().contains("a task default already"));
    assert_eq!(fx.containers().len(), 1);

    fx.staybox(["fork", "child", "--snapshot=ready"]).succeeds();
    let passing = fx.builder().manager().unwrap().fork_ephemeral(Some("ready")).await.unwrap();
    assert_eq!(passing.shell(look).output().await.unwrap().stdout_text().trim_end(), parents);
    let status = passing.status().await.unwrap();
    assert_eq!(
        (status.network.as_deref(), status.pids, status.persistent),
        (Some("none"), Some(99), false)
    );
    passing.close().await.unwrap();

    fx.note_tasks();
    fx.staybox(["rm", "--purge"]).succeeds();
    let child = |args: &[&str]| fx.staybox([args[0], "--task=child"]).args(&args[1..]).succeeds();
    assert_eq!(child(&["run", "-c", look]), parents);
    let search = "grep -rls 'hunter2[2]' /.staybox/state /etc /home /tmp /var/tmp /workspace /proc/1/environ; true";
    assert_eq!(child(&["run", "--user=0", "-c", search]), "");
    assert!(!fx.inspect(&fx.container().name).to_string().contains("hunter22"));
    // Its confinement sticks to it, whatever becomes of its container.
    child(&["reset"]);
    assert_eq!(fx.staybox(["status", "child", "--json"]).json()["network"], "none");
    child(&["rm", "--purge"]);
    fx.assert_nothing_is_left();
}

#[test]
fn update_keeps_every_file_and_drift_names_it() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX).with("network", "bridge"));
    fx.sh(&format!("{}; echo made:x:77:77::/:/bin/sh >> /etc/passwd; sleep 600 &", work(1)));
    let before = fx.container();
    assert!(
        fx.staybox(["up", "--network=none"]).refuses().contains("`staybox update --network none`")
    );
    assert!(fx.staybox(["update", "--image", image::DEBIAN]).refuses().contains("`staybox reset"));
    assert!(fx.staybox(["update", "--network=typo"]).refuses().contains("typo"));
    if fx.engine().updates_limits() {
        fx.staybox(["update", "--pids=500"]).succeeds();
        let said = fx.staybox(["update", "--memory=900m"]).outcome().stderr;
        assert_eq!(said.contains("`memory` limit"), !fx.engine().limits_memory(), "{said}");
    }
    assert_eq!((fx.container(), fx.sh("pidof sleep | wc -w")), (before, "1".into()));

    fx.staybox(["update", "--network=none", "--user=made"]).succeeds();
    assert_eq!(
        fx.sh(&format!("{FIND_WORK}; echo $USER")),
        if fx.engine().has_other_users() { "1\n1\nmade" } else { "1\n1\nroot" }
    );
    let updated = fx.container().id;
    let mut up = fx.staybox(["up"]);
    up.env("STAYBOX_ON_DRIFT", "update").env("STAYBOX_SHM_SIZE", "64m");
    eventually("it is unused, and so updated", || {
        up.outcome().code == 0 && fx.container().id != updated
    });
    assert_eq!(fx.staybox(["status", "--json"]).json()["network"], "none");
    assert_eq!(fx.sh(FIND_WORK), "1\n1");
    assert_eq!(fx.staybox(["snapshot", "ls", "--json"]).json(), json!([]));
}

/// The embedded engine merges layers in its usual number of rounds. Docker needs about 50.
#[test]
fn round_after_round_of_save_restore_and_update_still_works() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    let rounds = rounds(if fx.engine().is_embedded() { 16 } else { 1 });
    for round in 0..rounds {
        let began = std::time::Instant::now();
        fx.sh(&format!(
            "{}; echo > /etc/round-{round}; rm -f /etc/round-{}",
            work(round),
            round.wrapping_sub(3)
        ));
        let name = fx.staybox(["snapshot", "save"]).succeeds();
        fx.sh(&work("spoilt"));
        fx.staybox(["snapshot", "restore", &name]).succeeds();
        fx.staybox(["update", &format!("--shm-size={}m", 64 + round)]).succeeds();
        let found = fx.sh(&format!("{FIND_WORK}; ls /etc | grep -c round-"));
        assert_eq!(found, format!("{round}\n{round}\n{}", (round + 1).min(3)));
        eprintln!("round {round}: {:?}", began.elapsed());
    }
    fx.note_tasks();
    fx.staybox(["rm", "--purge"]).succeeds();
    fx.assert_nothing_is_left();
}

#[test]
fn a_model_can_go_back_and_displaces_only_its_own_snapshots() {
    // An engine that cannot apply limits would add a note to the results.
    let unlimited = Fixture::new().with("memory", "none").with("pids", "none");
    let fx = Purged::new(unlimited.with("image", image::BUSYBOX));
    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp"]));
    mcp.sh(&work(1));
    assert_eq!(mcp.call("snapshot", json!({"name": "safe"})), "Saved as agent-safe.");
    mcp.sh(&work(2));
    assert_eq!(mcp.call("diff", json!({})), "M /workspace/note");
    assert!(mcp.refusal("restore", json!({"name": "safe"})).contains("`status` lists"));
    assert!(
        mcp.call("restore", json!({"name": "agent-safe"})).ends_with("restore before-restore.")
    );
    assert_eq!(mcp.sh(FIND_WORK), "1\n1");
    // The limit is the server's own, and ten saves take Docker too long.
    if fx.engine().is_embedded() {
        fx.staybox(["snapshot", "save", "users"]).succeeds();
        let answers: Vec<_> = (0..10).map(|_| mcp.call("snapshot", json!({}))).collect();
        assert_eq!(answers[9], "Saved as agent-10. Only 10 are kept, so agent-safe was removed.");
        assert!(mcp.call("status", json!({})).contains("snapshot: users"));
    }
}

#[test]
fn rules_and_secrets_outlast_a_restore_and_pass_to_a_fork_without_the_value() {
    let (site, fx) = (Site::start(), Purged::new(Fixture::new()));
    let staybox = |args: &[&str]| site.staybox(&fx, args.iter().copied()).succeeds();
    staybox(&["run", "-c", "echo kept > /etc/package"]);
    staybox(&["snapshot", "save", "unconfined"]);
    staybox(&["update", "--secret", &format!("TOKEN@{}", site.https)]);
    staybox(&["fork", "child"]);
    staybox(&["snapshot", "restore", "unconfined"]);

    let (https, http) = (&site.https, &site.http);
    let script = format!(
        r#"curl -sS -H "Authorization: Bearer $TOKEN" https://{https}/token; echo " $TOKEN"
        curl -sf http://{http}/token || cat /etc/package"#
    );
    for task in ["default", "child"] {
        let found = staybox(&["run", "--task", task, "-c", &script]);
        assert_eq!(found, "real staybox-secret-TOKEN-placeholder\nkept", "{task}");
    }
    let stored = fx.command("grep").args(["-rlF", "-D", "skip", &site.token, "."]).outcome();
    assert_eq!((stored.code, &*stored.stdout), (1, ""));
}
