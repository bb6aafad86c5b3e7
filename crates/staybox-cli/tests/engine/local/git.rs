//! Repositories of every shape, and a sandbox that would reach beyond its own.

use crate::support::*;

const COMMIT: &str = "echo 2 >second && git add second && git commit -qm second";

#[test]
fn git_works_in_a_submodule_and_in_a_worktree_that_has_one() {
    let fx = Fixture::new();
    fx.repository("library");
    fx.repository("main");
    let script = "git submodule -q add ../library lib/inner && git commit -qm inner
                  git worktree add -q ../feature && git -C ../feature submodule -q update --init";
    fx.on_host("main", script);

    let script = format!("{COMMIT} && git rev-parse --show-toplevel");
    assert_eq!(fx.here("main/lib/inner/src", &script).succeeds(), "/workspace");
    assert_eq!(fx.on_host("main/lib/inner", "git show --format= --name-only"), "src/second");

    let script = format!("cd lib/inner && {COMMIT} && cd /workspace && git status --short");
    assert_eq!(fx.here("feature", &script).succeeds(), " M lib/inner");
}

#[test]
fn a_rewritten_git_file_gets_nothing_mounted() {
    let fx = Fixture::new();
    fx.repository("private");
    fx.repository("main");
    fx.on_host("main", "git worktree add -q ../feature");
    fx.on_host("private", "git worktree add -q ../theirs");
    let private = fx.home().join("private/.git").display().to_string();
    let reset = || fx.staybox(["reset", "--here"]).current_dir(fx.home().join("feature")).outcome();
    let is_mounted = || fx.inspect(&fx.container().name)["Mounts"].to_string().contains(&private);

    fx.here("feature", &format!("echo {private} >$(git rev-parse --git-dir)/commondir")).succeeds();
    assert_eq!((reset().code, is_mounted()), (0, false));
    fx.here("feature", &format!("echo gitdir: {private}/worktrees/theirs >.git")).succeeds();
    let outcome = reset();
    assert!(outcome.code == 0 && outcome.stderr.contains("does not point back"), "{outcome:?}");
    assert!(!is_mounted());
}

#[test]
fn a_worktree_that_the_host_adds_later_survives_a_prune() {
    let fx = Fixture::new();
    fx.repository("main");
    fx.here("main", COMMIT).succeeds();
    fx.on_host("main", "git gc -q && git worktree prune && git worktree add -q ../later");
    let host_path = fx.home().join("main");
    let script =
        format!("git worktree prune; cd {} && git worktree prune; true", host_path.display());
    fx.here("main", &script).succeeds();
    assert_eq!(fx.on_host("later", "git log -1 --format=%an"), "Ada \"L\" Zoë");
    assert_eq!(fx.on_host("main", "git fsck && git worktree list | wc -l").trim(), "2");
}

#[test]
fn git_does_not_mind_who_owns_a_mounted_repository() {
    let fx = Fixture::new();
    fx.repository("main");
    let script =
        "cd /src && git log --format=%s && git clone -q /src /tmp/copy && ! git config user.name";
    // Not the owner, whoever runs this test.
    let run = ["run", "--user=4321", "--mount=main:/src:ro", "-c", script];
    assert_eq!(fx.staybox(run).succeeds(), "first");
    assert_eq!(
        fx.staybox(["run", "--user=root", "git", "-C", "/src", "status", "-s"]).succeeds(),
        ""
    );
}

#[test]
fn the_project_is_also_at_its_host_path_with_what_is_mounted_within_it() {
    let fx = Fixture::new();
    let root =
        fx.write("app/keep/file", "").parent().unwrap().parent().unwrap().display().to_string();
    fx.write("app/tool", format!("#!{root}/.venv/bin/python\nimport sys; print(sys.prefix)"));
    let script = format!("cd {root} && python3 -m venv --without-pip .venv && chmod +x tool");
    fx.here("app", &script).arg("--mount=keep:/workspace/keep:ro").succeeds();

    let script =
        format!("./tool && grep -c {root}/.venv .venv/pyvenv.cfg && ! touch {root}/keep/file");
    assert_eq!(fx.here("app", &script).succeeds(), format!("{root}/.venv\n1"));
    let status = fx.staybox(["status", "--here", "--json"]).current_dir(&root).json();
    let mounts = [format!("{root}:/workspace"), format!("{root}/keep:/workspace/keep:ro")];
    assert_eq!(status["mounts"], serde_json::json!(mounts));
}

#[test]
fn plain_here_keeps_the_mounts_and_the_user_that_flags_gave() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    fx.write("app/README", "");
    fx.write("data/name", "data");
    let in_app = |args: &[&str]| fx.staybox(args).current_dir(fx.home().join("app")).succeeds();
    in_app(&["up", "--here", "--mount=../data:/x", "--user=nobody"]);
    let first = fx.container().id;
    let outcome = fx.here("app", "cat /x/name; id -u").outcome();
    let expected = if fx.engine().has_other_users() { "data65534\n" } else { "data0\n" };
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (expected, ""));
    assert_eq!(fx.container().id, first);

    in_app(&["reset", "--here"]);
    assert_eq!(fx.here("app", "cat /x/name").succeeds(), "data");
    in_app(&["reset", "--here", "--mount=../data:/y"]);
    assert_eq!(fx.here("app", "! test -e /x && cat /y/name").succeeds(), "data");
}
