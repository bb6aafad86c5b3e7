//! What a task has is not given up for a container that cannot be made, nor loosened by a sweep.

use crate::support::*;

#[test]
fn a_reset_to_a_user_that_the_image_lacks_changes_nothing() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.sh("echo work > note; sleep 600 & echo $! > /tmp/pid");
    let before = fx.container();

    let error = fx.staybox(["reset", "--purge", "--user=typo"]).refuses();

    assert!(error.contains("typo") && error.contains("hint:"), "{error}");
    assert_eq!(fx.sh("kill -0 $(cat /tmp/pid) && cat note"), "work");
    assert_eq!(fx.container(), before);
}

#[test]
fn a_swept_task_has_no_network_even_for_a_client_with_another_home() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.staybox(["up", "--network=none"]).succeeds();
    fx.staybox(["stop"]).succeeds();
    fx.staybox(["reap", "--max-age=0"]).succeeds();
    eventually("it is gone", || fx.containers().is_empty());

    std::fs::remove_dir_all(fx.home().join("state")).unwrap();
    let mut up = fx.staybox(["up", "--json"]);
    up.env("STAYBOX_HOME", fx.home().join("another"));
    assert_eq!(up.json()["network"], "none");
    fx.staybox(["rm", "--purge"]).succeeds();
}
