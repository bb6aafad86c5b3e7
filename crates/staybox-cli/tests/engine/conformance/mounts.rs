//! Host paths in a sandbox. An engine that is not on this machine must refuse them.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::support::*;

fn assert_refused(fx: &Fixture, flag: &str) {
    let folder = fx.write("project/README", "").with_file_name("");
    let error = fx.staybox(["run", flag, "true"]).current_dir(folder).refuses();
    assert!(error.contains("staybox cp"), "{error}");
    assert_eq!(fx.containers().len(), 0);
}

#[test]
fn a_source_is_resolved_as_a_shell_user_expects() {
    let fx = Fixture::new();
    if !fx.engine().is_local() {
        return assert_refused(&fx, "--mount=.:/data");
    }
    for name in ["tilde", "relative", "a space", "a,comma", "real"] {
        fs::create_dir(fx.home().join(name)).unwrap();
        fs::write(fx.home().join(name).join("name"), format!("{name}\n")).unwrap();
    }
    symlink("real", fx.home().join("link")).unwrap();

    let error = fx.staybox(["run", "-v", "missing:/m", "true"]).refuses();
    assert!(error.contains("/missing") && error.contains("hint:"), "{error}");
    assert!(!fx.home().join("missing").exists());
    assert_eq!(fx.containers().len(), 0);

    let mounts =
        ["~/tilde:/m/1:ro", "relative:/m/2", "./a space:/m/3 3", "a,comma:/m/4,4", "link:/m/5"];
    let script = "cat /m/*/name; touch /m/2/new; ! touch /m/1/new";
    let args = ["run", "-c", script].into_iter().chain(mounts.iter().flat_map(|it| ["-v", it]));
    assert_eq!(fx.staybox(args).succeeds(), "tilde\nrelative\na space\na,comma\nreal");
    assert!(fx.home().join("relative/new").exists());
}

#[test]
fn here_works_in_the_repository_as_the_caller() {
    let fx = Fixture::new();
    if !fx.engine().is_local() {
        return assert_refused(&fx, "--here");
    }
    let root = fx.home().join("app");
    for folder in [".git", "src"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    let run_in = |folder, script| {
        fx.staybox(["run", "--here", "-c", script]).current_dir(root.join(folder)).succeeds()
    };
    assert_eq!(run_in("src", "pwd; echo kept > made"), "/workspace/src");
    assert_eq!(run_in(".", "cat src/made"), "kept");
    assert_eq!(fx.containers().len(), 1);
    let owner = |path| fs::metadata(root.join(path)).unwrap().uid();
    assert_eq!(owner("src/made"), owner("src"));
}

#[test]
fn a_sandbox_cannot_redirect_a_mount_that_lies_within_another() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    if !fx.engine().is_local() {
        return assert_refused(&fx, "--mount=outer:/outer");
    }
    let private = fx.home().join("private");
    fs::create_dir(&private).unwrap();
    fs::create_dir_all(fx.home().join("outer/inner")).unwrap();
    let mounts = ["--mount=outer:/outer", "--mount=outer/inner:/inner"];
    let plant = format!("cd /outer && mv inner moved && ln -s {} inner", private.display());
    fx.staybox(["run", "-c", &plant]).args(mounts).succeeds();
    fx.staybox(["stop"]).succeeds();

    for (command, flags) in [("up", &[][..]), ("reset", &[]), ("reset", &mounts)] {
        let error = fx.staybox([command]).args(flags).refuses();
        assert!(error.contains("symlink"), "{error}");
    }
    fs::remove_file(fx.home().join("outer/inner")).unwrap();
    fs::rename(fx.home().join("outer/moved"), fx.home().join("outer/inner")).unwrap();
    fx.sh("test -d /inner");
}
