//! Mounts that hold staybox's own files, and sources that change under a sandbox.

use crate::support::*;

fn busybox() -> Fixture {
    Fixture::new().with("image", image::BUSYBOX)
}

#[test]
fn here_is_refused_in_the_home_and_above_it() {
    let fx = Fixture::offline();
    for folder in [".", "..", "/"] {
        let error = fx.here(folder, "true").refuses();
        assert!(error.contains("your home") && error.contains("hint: change to"), "{error}");
    }
}

#[test]
fn a_mount_of_the_home_cannot_change_stayboxs_own_files() {
    let fx = busybox();
    let run = |script: &str| {
        let mut command = fx.staybox(["run", "--mount=~:/h", "-c", script]);
        command.env_remove("STAYBOX_HOME").succeeds()
    };
    let attempts = "cd /h; touch mine
        for own in .config/staybox .local/state/staybox .local/share/staybox; do
          touch $own/config.toml && echo wrote in $own
          for path in $own ${own%/*} ${own%%/*}; do mv $path moved && echo moved $path; done
        done; ls .local/state/staybox";
    assert_eq!(run(attempts), "");
    assert!(fx.home().join("mine").exists());

    // The mounts go with the folder, so the next command must not run without them.
    std::fs::remove_dir_all(fx.home().join(".config/staybox")).unwrap();
    assert_eq!(run(attempts), "");
}

#[test]
fn a_config_file_at_the_top_of_a_mount_is_guarded_after_it_is_replaced() {
    let fx = busybox();
    let attempt = "! echo 'mounts = [\"/:/host\"]' >/h/config.toml && ! rm -f /h/config.toml";
    fx.staybox(["run", "--mount=.:/h", "-c", attempt]).succeeds();
    fx.staybox(["config", "set", "timeout_seconds", "60"]).succeeds();
    fx.sh(attempt);

    let error = fx.staybox(["run", "--task=inside", "--mount=state:/s", "true"]).refuses();
    assert!(error.contains("staybox's own") && error.contains(":ro"), "{error}");
}

#[tokio::test]
async fn the_next_command_sees_a_source_that_was_made_again() {
    for fx in Fixture::each_transport() {
        fx.write("shared/name", "first");
        let mount = format!("{}/shared:/m", fx.home().display());
        let sandbox = fx.builder().mount(mount).open().await.unwrap();
        sandbox.write_file("/kept", "kept ").await.unwrap();

        fx.on_host(".", "mv shared old && mkdir shared && printf second >shared/name");
        assert_eq!(fx.sh("cat /kept /m/name; touch /m/new"), "kept second");
        fx.on_host(".", "test ! -e old/new && rm -r shared && mkdir shared");
        sandbox.write_file("/m/name", "third").await.unwrap();
        assert_eq!(fx.on_host(".", "cat shared/name"), "third");
    }
}

#[test]
fn a_changed_source_costs_no_process_and_a_missing_one_is_marked() {
    let fx = busybox();
    fx.write("shared/name", "first");
    let job = fx.staybox(["job", "start", "--mount=shared:/m", "sleep", "600"]).succeeds();
    fx.on_host(".", "mv shared old");
    assert!(fx.staybox(["run", "touch", "/m/new"]).refuses().contains("does not exist"));
    assert!(fx.staybox(["ls"]).succeeds().contains("mount gone"));
    let source = format!("{}/shared", fx.home().display());
    assert_eq!(fx.staybox(["ls", "--json"]).json()[0]["missing_sources"][0], source);

    fx.write("shared/name", "second");
    let error = fx.staybox(["run", "touch", "/m/new"]).refuses();
    assert!(error.contains("was replaced") && error.contains("staybox stop"), "{error}");
    assert_eq!(fx.staybox(["job", "ls", "--json"]).json()[0]["state"], "running");
    fx.staybox(["job", "kill", &job]).succeeds();
    assert_eq!(fx.sh("cat /m/name"), "second");
    assert!(!fx.home().join("old/new").exists());
}
