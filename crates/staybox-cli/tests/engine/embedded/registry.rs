//! Pulls from the rig's real registry, which wants a password.

use std::fs;

use base64::Engine as _;
use rustix::process::Signal;

use super::{alone, assert_at_rest, make_image};
use crate::support::*;

/// Uploads what `make_image` made, with its layers under gzip.
const PUSH: &str = r#"set -e
    send() { curl --silent --fail --user "$LOGIN" "$@"; }
    blob() {
        digest=sha256:$(sha256sum < $1 | cut -c -64)
        place=$(send -X POST -o /dev/null -w '%header{location}' "$REPOSITORY/blobs/uploads/")
        send -T $1 "$place&digest=$digest"
        printf '{"mediaType": "%s", "digest": "%s", "size": %s}' $2 $digest $(wc -c < $1)
    }
    gzip -1 layer.tar 1.tar
    oci=application/vnd.oci.image layer=application/vnd.oci.image.layer.v1.tar+gzip
    printf '{"schemaVersion": 2, "config": %s, "layers": [%s, %s]}' \
        "$(blob config.json $oci.config.v1+json)" "$(blob layer.tar.gz $layer)" "$(blob 1.tar.gz $layer)" |
        send -X PUT -H "Content-Type: $oci.manifest.v1+json" --data-binary @- "$REPOSITORY/manifests/1""#;

/// A home that is logged in, and whose image only the registry has.
fn published() -> (Fixture, String) {
    let variable = |name| std::env::var(name).expect("this test needs scripts/rigs/embedded");
    let (registry, login) =
        (variable("STAYBOX_TEST_REGISTRY"), variable("STAYBOX_TEST_REGISTRY_LOGIN"));
    let fx = alone();
    make_image(&fx, "head -c 8000000 /dev/urandom > noise && tar -cf 1.tar noise");
    let repository = format!("http://{registry}/v2/{}", fx.owner());
    fx.command("sh")
        .args(["-c", PUSH])
        .envs([("LOGIN", &login), ("REPOSITORY", &repository)])
        .succeeds();

    let auth = base64::engine::general_purpose::STANDARD.encode(login);
    let config = serde_json::json!({ "auths": { &registry: { "auth": auth } } });
    fs::create_dir(fx.home().join(".docker")).unwrap();
    fs::write(fx.home().join(".docker/config.json"), config.to_string()).unwrap();
    let image = format!("{registry}/{}:1", fx.owner());
    (fx.with("image", &image), image)
}

#[test]
fn dockers_login_is_used_and_a_refusal_gives_the_registrys_reason() {
    let (fx, image) = published();
    let error = fx.staybox(["up"]).env("DOCKER_CONFIG", "absent").refuses();
    assert!(error.contains("authentication required") && error.contains("docker login"), "{error}");
    let error = fx.staybox(["up", "--image", &format!("{image}-typo")]).refuses();
    assert!(error.contains("manifest unknown") && error.contains("--image host"), "{error}");
    assert_eq!(fx.containers(), []);

    let pulled = fx.staybox(["run", "-c", "wc -c < /noise"]).outcome();
    assert!(pulled.stdout == "8000000\n" && pulled.stderr.contains("pulling"), "{pulled:?}");
}

#[test]
fn processes_pull_one_image_together_and_one_may_be_killed_halfway() {
    let (fx, _) = published();
    let store = fx.store();
    let doomed = fx.staybox(["up", "--task=doomed"]).start();
    let is_unpacking =
        || store.entries("images-1/scratch").iter().any(|it| it.join("fs/noise").exists());
    let began = std::time::Instant::now();
    while !is_unpacking() && store.entries("images-1/names").is_empty() {
        assert!(began.elapsed() < PATIENCE);
        std::thread::yield_now();
    }
    doomed.signal(Signal::KILL);
    doomed.finish();

    let run =
        |task| fx.staybox(["run", "--ephemeral", "--task", task, "-c", "wc -c < /noise"]).start();
    for puller in ["a", "b", "c"].map(run) {
        let outcome = puller.finish();
        assert_eq!(outcome.stdout, "8000000\n", "{outcome:?}");
    }
    assert_eq!(store.entries("images-1/layers").len(), 2);
    fx.staybox(["rm", "--all", "--force"]).succeeds();
    assert_at_rest(&fx);
}
