//! What differs because only a workspace can be saved.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_workspace_is_saved_under_a_busy_writer_and_the_rest_is_said_to_go() {
    let fx = Purged::new(Fixture::new().with("image", image::DEBIAN));
    fx.sh("touch /outside");
    let writer = "
import sqlite3
db = sqlite3.connect('db')
db.executescript('pragma synchronous=off; create table t(k integer primary key, v); create index i on t(v)')
for turn in range(10**7):
    db.executemany('replace into t values(?, randomblob(500))', [((turn * 37 + k) % 4000,) for k in range(200)])
    db.commit()
    open('begun', 'w')";
    fx.staybox(["job", "start", "--", "nice", "python3", "-c", writer]).succeeds();
    fx.sh("until [ -e begun ]; do sleep 0.1; done");
    let saved = fx.staybox(["snapshot", "save", "--json", "busy"]).outcome();
    assert!(saved.stderr.contains("has only the workspace"), "{saved:#?}");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&saved.stdout).unwrap()["system"],
        json!(false)
    );

    let manager = fx.builder().manager().unwrap();
    let refusal = manager.fork_ephemeral(Some("busy")).await.map(drop).unwrap_err();
    assert!(refusal.hint().unwrap().contains("give the fork a name"), "{refusal:#}");
    assert!(fx.staybox(["update", "--shm-size=64m"]).refuses().contains("`staybox reset"));

    let restored = fx.staybox(["snapshot", "restore", "busy"]).outcome();
    assert!(restored.code == 0 && restored.stderr.contains("the image's again"), "{restored:#?}");
    let check =
        "import sqlite3; print(sqlite3.connect('db').execute('pragma integrity_check').fetchall())";
    assert_eq!(fx.staybox(["run", "python3", "-c", check]).succeeds(), "[('ok',)]");
    fx.sh("! test -e /outside");
}

#[test]
fn a_restore_that_is_killed_before_its_pod_may_run_is_finished_by_the_next_open() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX).with("user", "0"));
    let write = |word| fx.sh(&format!("for i in $(seq 3000); do echo {word} > $i; done"));
    write("old");
    fx.staybox(["snapshot", "save", "old"]).succeeds();
    write("now");
    fx.note_tasks();

    let gated = format!("--selector=staybox.restoring,staybox.owner={}", fx.owner());
    let mut pods = fx.kubectl(["get", "pods", "--watch", "--output=name", &gated]).start();
    let restore = fx.staybox(["snapshot", "restore", "old"]).start();
    pods.line();
    drop(restore);

    assert_eq!(fx.sh("cat * | uniq -c | xargs"), "3000 old");
    eventually("no worker is left", || {
        fx.staybox(["reap"]).succeeds();
        !fx.leftovers().iter().any(|it| it.ends_with("-worker") || it.ends_with("-draft"))
    });
    assert_eq!(fx.staybox(["diff", "before-restore"]).succeeds().lines().count(), 3000);
    fx.staybox(["rm", "--purge"]).succeeds();
    fx.assert_nothing_is_left();
}
