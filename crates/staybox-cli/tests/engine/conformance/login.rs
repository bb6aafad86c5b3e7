//! Programs that a profile sets up.

use crate::support::*;

/// As installers do it. Debian's `.bashrc` returns before these lines unless it is interactive.
const INSTALL: &str = r#"
tool() { mkdir -p "$1"; printf '#!/bin/sh\necho %s\n' "$2" >"$1/$2"; chmod +x "$1/$2"; }
tool ~/.nvm/bin node; tool ~/.cargo/bin cargo; tool ~/conda/bin conda
echo 'export NVM_DIR=~/.nvm PATH=~/.nvm/bin:$PATH; echo Welcome' >>~/.bashrc
echo 'PATH=~/.cargo/bin:$PATH; echo once >>~/logins; sleep 700 &' >>~/.profile
"#;

#[test]
fn they_are_found_with_login_and_its_absence_is_named() {
    let fx = Fixture::new().with("image", image::NONROOT);
    let run = |args: &[&str]| fx.staybox([&["run"], args].concat()).outcome();
    // Creating it may warn of a limit.
    fx.staybox(["up"]).succeeds();
    assert_eq!(run(&["node"]).stderr, "staybox: node: command not found\n");
    let image_path = fx.sh("echo $PATH");
    fx.sh(INSTALL);
    let add_conda = "echo 'PATH=$PATH:~/conda/bin' >/etc/profile.d/conda.sh";
    assert_eq!(run(&["-u", "root", "-c", add_conda]).code, 0);

    for without in [run(&["node"]), run(&["-c", "node"])] {
        assert!(without.code == 127 && without.stderr.contains("--login"), "{without:?}");
    }
    let closed = run(&["-e", "PATH=/root/.cargo/bin:/usr/bin", "-c", "cargo"]).stderr;
    assert!(closed.contains("/root/.cargo/bin, which agent may not enter"), "{closed}");

    let with = run(&["--login", "-c", "node; cargo; conda; echo $NVM_DIR"]);
    assert_eq!((&*with.stdout, &*with.stderr), ("node\ncargo\nconda\n/home/agent/.nvm\n", ""));
    // The flag has stuck, and needed no new container.
    assert_eq!(run(&["node"]).stdout, "node\n");
    assert!(
        fx.sh("echo $PATH").contains(&format!(".cargo/bin:/home/agent/.nvm/bin:{image_path}:"))
    );
    assert_eq!(run(&["-e", "NVM_DIR=given", "printenv", "NVM_DIR"]).stdout, "given\n");
    let job = fx.staybox(["job", "start", "cargo"]).succeeds();
    fx.staybox(["job", "wait", &job]).succeeds();
    assert_eq!(fx.sh("cat ~/logins; pgrep -c sleep; true"), "once\n0");

    fx.sh("rm ~/.profile; echo 'export LATER=1' >>~/.bashrc");
    assert_eq!(run(&["--session=s", "-c", "echo $LATER; echo exit >>~/.bashrc"]).stdout, "1\n");
    let broken = run(&["echo", "still"]);
    assert!(broken.stdout == "still\n" && broken.stderr.contains("ends the shell"), "{broken:?}");
    assert_eq!(run(&["--login=off", "true"]).stderr, "");
}
