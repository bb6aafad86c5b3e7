//! A live handle, when the cluster takes its connection or its pod away.

use std::sync::{Arc, Mutex};

use staybox::{ErrorKind, Notice};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_outlives_its_connection_and_then_its_pod() {
    let fixture = Fixture::new();
    let notices = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&notices);
    let builder = fixture.builder().on_notice(move |notice| heard.lock().unwrap().push(notice));
    let sandbox = builder.open().await.unwrap();
    let (name, first) = (sandbox.name().to_owned(), sandbox.id());
    let run = async |script: &str| sandbox.shell(script).output().await;
    run("touch kept /outside").await.unwrap();

    let cut = run("echo ran >> count; pkill -KILL -fx '/proc/1/exe bridge'; sleep 600").await;
    assert_eq!(cut.unwrap_err().kind(), ErrorKind::Lost);
    assert_eq!(run("cat count /outside").await.unwrap().stdout_text(), "ran\n");
    assert_eq!(sandbox.id(), first);
    assert_eq!(*notices.lock().unwrap(), []);

    fixture.remove_container(&name);
    assert_eq!(run("ls kept /outside").await.unwrap().stdout_text(), "kept\n");
    assert_ne!(sandbox.id(), first);
    assert!(matches!(notices.lock().unwrap()[..], [Notice::Replaced(_)]));
}

#[test]
fn a_client_that_is_killed_in_mid_stream_leaves_no_bridge_and_no_command() {
    let fixture = Fixture::new();
    let mut client = fixture.staybox(["run", "yes", "flood"]).start();
    assert_eq!(client.line(), "flood");
    drop(client);
    eventually("only this command's own bridge is left", || {
        fixture.sh("pgrep -cfx '/proc/1/exe bridge'; pgrep -cx yes; true") == "1\n0"
    });
}
