//! A release that knows no rules gives a sandbox that has some no network.

use super::Build::{Released, Today};
use crate::support::*;

#[test]
fn the_release_never_gives_more_than_the_rules() {
    let (fx, site) = (Fixture::new(), Site::start());
    let fetch = format!("curl -s {}/token || true", site.http);
    let network =
        || fx.docker(["inspect", "-f={{.HostConfig.NetworkMode}}", &fx.container().id]).succeeds();
    Today.staybox(&fx, &format!("up --allow {}", site.http)).succeeds();
    assert_eq!(Today.sh(&fx, "", &fetch), "not real");

    Released.staybox(&fx, "stop").succeeds();
    assert_eq!((Released.sh(&fx, "", &fetch), network()), (String::new(), "none".into()));
    let warning = Today.staybox(&fx, "run true").outcome().stderr;
    assert!(warning.contains("an older staybox started this sandbox"), "{warning}");
    Today.staybox(&fx, "stop").succeeds();
    assert_eq!(Today.sh(&fx, "", &fetch), "not real");

    Released.staybox(&fx, "reset").succeeds();
    assert_eq!((Released.sh(&fx, "", &fetch), network()), (String::new(), "none".into()));
}
