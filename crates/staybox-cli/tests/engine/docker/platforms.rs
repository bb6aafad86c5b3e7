//! Images for another architecture than the engine's.

use std::fs;

use crate::support::*;

const OWN: &str = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
const OTHER: &str = if cfg!(target_arch = "x86_64") { "arm64" } else { "amd64" };

/// An image that claims the other architecture. Its one program is native, so it needs no emulator.
struct Foreign(Fixture, String);

impl Foreign {
    fn new() -> Self {
        let fx = Fixture::new();
        // No registry listens there, so a pull fails at once.
        let image = format!("127.0.0.1:1/{}:1", fx.owner());
        let layer = "cp /bin/busybox echo && tar -cf layer.tar echo && sha256sum < layer.tar";
        let digest = fx.command("sh").args(["-c", layer]).succeeds();
        let config = serde_json::json!({
            "architecture": OTHER,
            "os": "linux",
            "config": { "Labels": { "test": fx.owner() } },
            "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", &digest[..64])] },
        });
        let manifest = serde_json::json!([{ "Config": "config", "RepoTags": [image], "Layers": ["layer.tar"] }]);
        fs::write(fx.home().join("config"), config.to_string()).unwrap();
        fs::write(fx.home().join("manifest.json"), manifest.to_string()).unwrap();
        fx.command("tar").args(["-cf", "image", "config", "manifest.json", "layer.tar"]).succeeds();
        fx.docker(["load", "--input", "image"]).succeeds();
        Self(fx.with("image", &image), image)
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        self.0.staybox(["rm", "--all", "--purge", "--force"]).outcome();
        self.0.docker(["rmi", "--force", &self.1]).outcome();
    }
}

#[test]
fn the_platform_picks_the_image_and_sticks() {
    let Foreign(fx, _) = &Foreign::new();
    let unasked = fx.staybox(["run", "--ephemeral", "/echo", "ran"]).outcome();
    assert_eq!(unasked.stdout, "ran\n");
    assert!(unasked.stderr.contains(&format!("is for linux/{OTHER}")), "{unasked:?}");

    let asked = fx.staybox(["run", "--platform", OTHER, "/echo", "ran"]).outcome();
    assert_eq!((asked.stdout.as_str(), asked.stderr.as_str()), ("ran\n", ""));
    let error = fx.staybox(["up", "--platform", OWN]).refuses();
    assert!(error.contains(&format!("its platform is linux/{OTHER}, not linux/{OWN}")), "{error}");
    // Without the flag that stuck, this variable would call for a pull.
    fx.staybox(["reset"]).env("DOCKER_DEFAULT_PLATFORM", OWN).succeeds();
}

#[test]
fn an_image_for_another_platform_than_is_wanted_is_pulled_again() {
    let (Foreign(fx, _), proxy) = (&Foreign::new(), Proxy::watching());
    for variable in ["STAYBOX_PLATFORM", "DOCKER_DEFAULT_PLATFORM"] {
        let error = fx.staybox(["up", "--engine", &proxy.url()]).env(variable, OWN).refuses();
        assert!(error.contains("cannot pull"), "{error}");
        let calls = proxy.take_calls();
        let pull = calls.iter().find(|call| call.contains("/images/create")).unwrap();
        assert!(pull.ends_with(&format!("platform=linux%2F{OWN}")), "{pull}");
    }
    let error = fx.staybox(["up", "--image=host", "--platform", OTHER]).refuses();
    assert!(error.contains("this machine's"), "{error}");
    let error = fx.staybox(["up", "--platform=linux/amd46"]).refuses();
    assert!(error.contains("linux/amd64"), "{error}");
    assert_eq!(fx.containers(), []);
}
