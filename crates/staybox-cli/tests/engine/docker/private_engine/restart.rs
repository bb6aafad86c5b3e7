//! The engine goes down under a live handle.

use staybox::{ErrorKind, State};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_outlives_a_restart_and_a_crash_of_its_engine() {
    let docker = PrivateDocker::new();
    let fx = Fixture::on(&docker);
    let linked = fx.builder().task("linked").open().await.unwrap();
    let bridged = fx.builder().task("bridged").set("transport", "bridge").open().await.unwrap();
    let handles = [linked, bridged].map(|sandbox| (sandbox.id(), sandbox));

    for go_down in [PrivateDocker::stop, PrivateDocker::crash] {
        go_down(&docker);
        let error = handles[0].1.shell("true").output().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::EngineUnreachable, "{error:#}");
        docker.start();
        for (id, sandbox) in &handles {
            assert_eq!(sandbox.status().await.unwrap().state, State::Asleep);
            assert!(sandbox.shell("true").output().await.unwrap().exit.success());
            assert_eq!(sandbox.id(), *id);
        }
    }
}
