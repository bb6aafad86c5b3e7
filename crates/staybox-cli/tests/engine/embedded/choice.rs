//! When the embedded engine is used, and what it says of itself.

use crate::support::*;

fn automatic() -> Fixture {
    let fixture = Fixture::new().with("image", "host");
    // The fixture clears up in the store that `auto` leads to.
    let url = format!("embedded://{}/data/embedded", fixture.home().display());
    fixture.with("engine", &url)
}

#[test]
fn with_nothing_installed_it_needs_no_setting_and_no_program_on_the_path() {
    let fx = automatic();
    let mut run = fx.staybox(["run", "-c", "echo $((6 * 7))"]);
    assert_eq!(run.env_remove("STAYBOX_ENGINE").env("PATH", "/nonexistent").succeeds(), "42");
    assert!(fx.container().is_running());
    assert_eq!(
        fx.staybox(["status", "--json", "--engine=embedded"]).json()["id"],
        fx.container().id
    );
}

#[test]
fn an_engine_that_is_installed_or_configured_and_down_is_an_error() {
    let fx = automatic();
    let path = fx.path_with_script("podman", "exit 1");
    let socket = format!("unix://{}/absent.sock", fx.home().display());
    for (variable, value) in [("PATH", &path), ("DOCKER_HOST", &socket)] {
        let error = fx.staybox(["up"]).env_remove("STAYBOX_ENGINE").env(variable, value).refuses();
        assert!(
            error.contains("cannot reach the engine") && error.contains("--engine embedded"),
            "{error}"
        );
    }
    assert_eq!(fx.containers(), []);
}

#[test]
fn a_task_is_not_lost_when_another_engine_is_installed() {
    let fx = automatic();
    fx.staybox(["run", "-c", "echo kept > note"]).env_remove("STAYBOX_ENGINE").succeeds();
    let path = fx.path_with_script("docker", "exit 1");
    let mut read = fx.staybox(["run", "cat", "note"]);
    assert_eq!(read.env_remove("STAYBOX_ENGINE").env("PATH", path).succeeds(), "kept");
}

#[test]
fn what_only_a_daemon_can_give_is_refused_and_leaves_nothing() {
    let fx = Fixture::new();
    for flag in ["--gpus=all", "--network=mine", "--engine=embedded://relative"] {
        let error = fx.staybox(["up", flag]).refuses();
        assert!(error.contains("the embedded engine cannot") && error.contains("hint:"), "{error}");
    }
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn a_mount_that_holds_the_store_neither_shows_it_nor_lets_it_be_moved() {
    let fx = Fixture::new().with("image", "host");
    let url = format!("embedded://{}/top/middle/store", fx.home().display());
    let fx = fx.with("engine", &url);
    let script = "cd /m; ls -A middle/store; exec 2>/dev/null
        ! touch middle/store/x && ! mv middle moved && touch middle/beside";
    std::fs::create_dir(fx.home().join("top")).unwrap();
    assert_eq!(fx.staybox(["run", "--mount=top:/m", "-c", script]).succeeds(), "");
    assert!(fx.home().join("top/middle/beside").exists());
}

#[test]
fn doctor_says_what_this_user_gets() {
    let fx = Fixture::new();
    let checks = fx.staybox(["doctor", "--json"]).json();
    let health = |name: &str| {
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == name);
        check.unwrap_or_else(|| panic!("{name}: {checks}"))["health"] == "ok"
    };
    let engine = fx.engine();
    let expected = [true, true, engine.limits_memory(), engine.has_other_users()];
    assert_eq!(["engine", "image", "limits", "users"].map(health), expected, "{checks}");
    assert_eq!(fx.containers(), []);
}
