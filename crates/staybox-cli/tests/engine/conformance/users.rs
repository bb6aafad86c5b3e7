//! Commands run in any image, as any user.

use crate::support::*;

const CAN_WRITE: &str = r#"touch here "$HOME/there" && cat /dev/stdin >/dev/stdout 2>/dev/stderr &&
    echo "$(id -u) $USER $HOME""#;

fn each_transport(image: &str) -> impl Iterator<Item = Fixture> {
    Fixture::each_transport().map(move |fx| fx.with("image", image))
}

#[test]
fn the_images_user_can_write_and_root_is_at_hand() {
    for fx in each_transport(image::NONROOT) {
        assert_eq!(fx.sh(CAN_WRITE), "1000 agent /home/agent");
        let as_user = |user, script| fx.staybox(["run", "-u", user, "-c", script]);
        as_user("root", "useradd --groups staff --uid 1234 late").succeeds();
        assert_eq!(
            as_user("late", "id -Gn; cd; touch x; pwd").succeeds(),
            "late staff\n/home/late"
        );
        assert!(as_user("ghost", "true").refuses().contains(r#"no user named "ghost""#));
        assert_eq!(fx.sh("grep CapEff /proc/self/status"), "CapEff:\t0000000000000000");
        assert_eq!(fx.sh("stat -c '%U %a' /dev/staybox.sock"), "root 600");
    }
}

#[test]
fn a_uid_needs_no_entry() {
    for fx in each_transport(image::NOPASSWD) {
        assert_eq!(fx.sh(CAN_WRITE), "4242 4242 /home/4242");
    }
}

#[tokio::test]
async fn an_image_needs_no_bash_and_its_entrypoint_is_ignored() {
    for fx in each_transport(image::ENTRYPOINT) {
        assert_eq!(fx.sh("echo $0 $FROM_IMAGE $PWD $HOME"), "sh yes /workspace /root");
        let sandbox = fx.builder().open().await.unwrap();
        let script = format!("# {}\ncat; echo $0", "x".repeat(1 << 20));
        let out = sandbox.shell(script).stdin("big ").output().await.unwrap();
        assert_eq!(out.stdout_text(), "big sh\n");
    }
}

#[test]
fn an_image_needs_no_shell() {
    for fx in each_transport(image::NOSHELL) {
        // Creating it may warn of a limit.
        fx.staybox(["up", "--login"]).succeeds();
        let alone = fx.staybox(["run", "--login", "echo", "alone"]).outcome();
        assert_eq!((alone.code, &*alone.stdout, &*alone.stderr), (0, "alone\n", ""));
        let out = fx.staybox(["run", "-c", "true"]).outcome();
        assert_eq!((out.code, out.stderr.as_str()), (127, "staybox: sh: command not found\n"));
    }
}
