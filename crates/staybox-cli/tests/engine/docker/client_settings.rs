//! What the `docker` command's own settings mean for a sandbox.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn dockers_proxies_reach_commands_and_their_password_reaches_no_label_or_log() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let proxy = "http://me:hunter2@proxy.invalid:3128";
    let config = json!({ "proxies": { "default": { "httpsProxy": proxy, "noProxy": "near" } } });
    fs::create_dir(fx.home().join(".docker")).unwrap();
    fs::write(fx.home().join(".docker/config.json"), config.to_string()).unwrap();

    let script = "echo $HTTPS_PROXY $https_proxy $no_proxy";
    let out = fx.staybox(["run", "-c", script]).env("STAYBOX_LOG", "trace").outcome();
    assert_eq!(out.stdout, format!("{proxy} {proxy} near\n"));
    assert!(
        out.stderr.contains("/containers/create") && !out.stderr.contains("hunter2"),
        "{out:?}"
    );
    assert!(!fx.labels(&fx.container().name).to_string().contains("hunter2"));
    let mut search = fx.command("grep");
    assert_eq!(search.args(["-rl", "--exclude-dir=.docker", "hunter2", "."]).outcome().stdout, "");

    let own = fx.staybox(["run", "-e", "no_proxy=mine", "-c", "echo $no_proxy"]).succeeds();
    assert_eq!(own, "mine");
    let offline = ["run", "--ephemeral", "--network=none", "-c", script];
    assert_eq!(fx.staybox(offline).succeeds(), "");
}
