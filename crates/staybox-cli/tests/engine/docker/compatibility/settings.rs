//! Settings that the released guest does not know.

use super::Build::{Released, Today};
use crate::support::*;

#[test]
fn a_released_guest_says_what_it_lacks_until_its_next_start() {
    let fx = Fixture::new().with("image", image::NONROOT);
    Released.sh(&fx, "", "echo 'export FROM=profile' >>~/.profile");
    let without = Today.staybox(&fx, "run --login -c").arg("echo ran$FROM").outcome();
    assert!(without.stdout == "ran\n" && without.stderr.contains("`login`"), "{without:?}");
    Today.staybox(&fx, "stop").succeeds();
    assert_eq!(Today.sh(&fx, "", "echo $FROM"), "profile");

    Today.staybox(&fx, "reset --sudo --workdir /tmp").succeeds();
    Today.staybox(&fx, "stop").succeeds();
    assert_eq!(Released.sh(&fx, "", "command -v sudo || echo none"), "none");
    assert!(Today.staybox(&fx, "run pwd").refuses().contains("staybox stop"));
    Today.staybox(&fx, "stop").succeeds();
    assert_eq!(Today.sh(&fx, "", "sudo pwd"), "/tmp");

    // The release keeps notes that lack the new flags, which must outlast the container too.
    Today.staybox(&fx, "stop").succeeds();
    Released.sh(&fx, "", "true");
    fx.remove_container(&fx.container().name);
    assert_eq!(Today.staybox(&fx, "run sudo pwd").succeeds(), "/tmp");
}
