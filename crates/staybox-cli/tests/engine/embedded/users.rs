//! Users and owners, with subordinate ids and without.

use std::path::PathBuf;

use super::{alone_with_an_image, assert_at_rest};
use crate::support::*;

#[test]
fn a_purge_deletes_the_files_of_every_id_in_closed_directories() {
    let fx = alone_with_an_image();
    let script = "for top in /workspace /tmp; do for id in 1 1000 65534; do
            mkdir -p $top/$id/in && touch $top/$id/in/file && chown -R $id:$id $top/$id && chmod -R 0 $top/$id
        done; done; stat -c %u 1 1000 65534";
    let owners = if fx.engine().has_other_users() { "1\n1000\n65534" } else { "0\n0\n0" };
    assert_eq!(fx.sh(script), owners);

    fx.staybox(["rm", "--purge"]).succeeds();

    for part in ["containers", "workspaces", "scratch"] {
        assert_eq!(fx.store().entries(&format!("sandboxes-1/{part}")), [""; 0].map(PathBuf::from));
    }
    assert_at_rest(&fx);
}

#[test]
fn an_images_user_is_applied_or_else_warned_of() {
    let fx = Fixture::new().with("image", image::NONROOT);
    let Outcome { stdout, stderr, .. } = fx.staybox(["run", "-c", "touch ~/x && id -un"]).outcome();
    let expected =
        if fx.engine().has_other_users() { ("agent\n", false) } else { ("root\n", true) };
    assert_eq!((&*stdout, stderr.contains("as root and not as agent")), expected, "{stderr}");
    let named = fx.staybox(["run", "--user=nobody", "true"]).outcome();
    assert_eq!((named.code, named.stderr.contains("not as nobody")), (0, expected.1), "{named:?}");
}
