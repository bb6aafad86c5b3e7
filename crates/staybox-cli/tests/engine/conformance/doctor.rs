//! What `doctor` says of an engine is so.

use crate::support::*;

#[test]
fn a_trial_proves_the_transport_and_a_mount_and_leaves_nothing() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let checks = fx.staybox(["doctor", "--try", "--json"]).json();
    let proven = |name: &str| {
        let check = checks.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(check["assumed"], false, "{check}");
        (check["health"].as_str().unwrap(), check["detail"].as_str().unwrap())
    };
    assert_eq!(proven("sandbox").0, "ok", "{checks}");
    assert_eq!(proven("transport").1 == "link", fx.transport() == Transport::Link, "{checks}");
    assert_eq!(proven("mount").0 == "ok", fx.engine().is_local(), "{checks}");
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}
