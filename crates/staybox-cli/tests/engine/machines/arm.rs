//! An Arm build of `staybox`, under emulation, with the x86-64 Docker under test.

use std::process::Command;

use crate::support::*;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");

fn arm_build() -> String {
    std::env::var("STAYBOX_TEST_ARM").expect("this test needs `scripts/test cross`")
}

fn arm_client(fx: &Fixture, args: &[&str]) -> Command {
    let mut command = fx.command(arm_build());
    command.args(args);
    command
}

/// The engine under test, but for what it says of its architecture.
fn posing_as_arm(fx: &Fixture) -> Proxy {
    let mut info = fx.docker(["info", "--format={{json .}}"]).json();
    info["Architecture"] = "aarch64".into();
    Proxy::new(move |call| match call.ends_with("/info") {
        true => Then::Answer(info.to_string()),
        false => Then::Forward,
    })
}

#[test]
fn an_arm_client_gives_an_x86_engine_the_x86_guest() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    // The ELF header's machine: 62 is x86-64.
    let machine = ["run", "-c", "od -An -j18 -N1 -tu1 /proc/1/exe"];
    assert_eq!(arm_client(&fx, &machine).succeeds().trim(), "62");
    let report = arm_client(&fx, &["doctor"]).succeeds();
    assert!(report.contains("another architecture"), "{report}");

    fx.command(format!("{SCRIPTS}/smoke")).arg(arm_build()).succeeds();
}

#[test]
fn an_engine_that_says_it_is_arm_gets_the_arm_guest_which_works() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("transport", "bridge");
    let proxy = posing_as_arm(&fx);
    let script = r#""$0" run -n readlink /proc/1/exe && "$1" "$0" >&2"#;
    let mut emulating = fx.command(format!("{SCRIPTS}/rigs/cross"));
    emulating.args(["emulate", "sh", "-c", script, &arm_build(), &format!("{SCRIPTS}/smoke")]);
    // The rig finds its cache by these.
    let cache = ["HOME", "XDG_CACHE_HOME", "STAYBOX_TEST_CACHE"];
    emulating.envs(std::env::vars().filter(|(name, _)| cache.contains(&name.as_str())));
    let first_process = emulating.env("STAYBOX_ENGINE", proxy.url()).succeeds();
    assert!(first_process.ends_with("qemu-aarch64"), "{first_process}");
}
