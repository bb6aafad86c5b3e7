//! A sandbox that is not what the settings now ask for.

use crate::support::*;

fn fixture() -> Fixture {
    Mode::Native.fixture()
}

/// Runs the command that an error or a warning suggests.
fn follow_advice(fx: &Fixture, message: &str, env: (&str, &str)) {
    let advice = message.split('`').find(|part| part.starts_with("staybox ")).unwrap();
    let script = advice.replacen("staybox", r#""$0""#, 1);
    fx.command("sh").env(env.0, env.1).args(["-c", &script]).arg(binary()).succeeds();
}

#[test]
fn two_clients_with_different_settings_take_turns_and_lose_nothing() {
    for on_drift in ["warn", "recreate"] {
        let fx = fixture().with("on_drift", on_drift);
        fx.sh("sleep 600 & echo $! > /tmp/pid");
        let first = fx.container();
        for image in [image::DEBIAN, image::BUSYBOX, image::DEBIAN] {
            let check = ["run", "-c", "kill -0 $(cat /tmp/pid)"];
            let outcome = fx.staybox(check).env("STAYBOX_IMAGE", image).outcome();
            assert_eq!(outcome.code, 0, "{outcome:#?}");
            assert_eq!(outcome.stderr.contains("staybox reset"), image == image::DEBIAN);
        }
        assert_eq!(fx.container(), first);
    }
}

#[test]
fn a_network_that_is_now_withheld_is_refused_with_a_fix_that_works() {
    let (fx, task, no_network) = (fixture(), "--task=it's mine", ("STAYBOX_NETWORK", "none"));
    fx.staybox(["run", task, "-c", "echo kept > note"]).succeeds();
    let mut run = fx.staybox(["run", task, "-c", "cat note; ls /sys/class/net | grep -c eth || :"]);
    run.env(no_network.0, no_network.1);

    let error = run.refuses();
    assert!(error.contains("its network is bridge, not none"), "{error}");
    fx.staybox(["stop", task]).succeeds();
    assert_eq!(run.refuses(), error);
    assert_eq!(fx.container().state, "exited");

    follow_advice(&fx, &error, no_network);
    assert_eq!(run.succeeds(), "kept\n0");
}

#[test]
fn a_flag_sticks_through_reset_and_outside_removal_until_rm() {
    let fx = fixture();
    let image_in_use = || {
        let outcome = fx.staybox(["up", "--json"]).outcome();
        assert!(!outcome.stderr.contains("not as asked"), "{outcome:#?}");
        serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap()["image"].take()
    };
    fx.sh("true");
    let error = fx.staybox(["up", "--image", image::NOPASSWD]).refuses();
    follow_advice(&fx, &error, ("UNUSED", ""));
    assert_eq!(image_in_use(), image::NOPASSWD);

    std::fs::remove_dir_all(fx.home().join("state")).unwrap();
    fx.staybox(["reset"]).succeeds();
    assert_eq!(image_in_use(), image::NOPASSWD);
    fx.remove_container(&fx.container().name);
    assert_eq!(image_in_use(), image::NOPASSWD);

    fx.staybox(["rm"]).succeeds();
    assert_eq!(image_in_use(), image::BUSYBOX);
}

#[test]
fn on_docker_limits_change_in_place_and_a_user_applies_to_one_command() {
    let fx = fixture();
    fx.staybox(["up", "--memory=256m"]).succeeds();
    let first = fx.container();

    fx.staybox(["up", "--memory=512m", "--cpus=0.5", "--pids=99"]).succeeds();
    assert_eq!(fx.staybox(["run", "--user=nobody", "--", "id", "-u"]).succeeds(), "65534");
    assert_eq!(fx.sh("id -u"), "0");

    let host = fx.inspect(&first.name)["HostConfig"].take();
    let limits = ["Memory", "MemorySwap", "PidsLimit"].map(|key| host[key].as_u64().unwrap());
    assert_eq!(limits, [512 << 20, 512 << 20, 99]);
    assert_eq!(fx.staybox(["status", "--json"]).json()["cpus"], 0.5);
    assert_eq!(fx.container(), first);
}

#[test]
fn on_drift_can_fail_or_recreate_an_unused_sandbox() {
    let fx = fixture();
    fx.sh("echo kept > note");
    let first = fx.container();
    let run = |on_drift, image| {
        let mut run = fx.staybox(["run", "-c", "cat note; id -u"]);
        run.env("STAYBOX_ON_DRIFT", on_drift).env("STAYBOX_IMAGE", image).outcome()
    };

    assert_eq!(run("fail", image::NOPASSWD).code, 125);
    assert_eq!(run("recreate", "localhost:1/absent").code, 125);
    assert_eq!(fx.staybox(["reset", "--image=localhost:1/absent"]).outcome().code, 125);
    assert_eq!(fx.container(), first);

    let recreated = run("recreate", image::NOPASSWD);
    let uid = if fx.engine().has_other_users() { 4242 } else { 0 };
    assert_eq!(recreated.stdout, format!("kept\n{uid}\n"), "{recreated:#?}");
    assert!(recreated.stderr.contains("new container"), "{recreated:#?}");
}
