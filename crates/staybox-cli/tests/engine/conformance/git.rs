//! Git under `--here`.

use crate::support::*;

#[test]
fn a_commit_in_a_linked_worktree_is_the_users_and_other_worktrees_survive() {
    let fx = Fixture::new();
    fx.repository("main");
    fx.on_host("main", "git worktree add -q ../feature && git worktree add -q ../other");
    if !fx.engine().is_local() {
        return assert!(fx.here("feature", "true").refuses().contains("staybox cp"));
    }
    let script = "echo 2 >second && git add second && git commit -qm second && pwd
                  git worktree prune; ! git worktree add --detach /tmp/new && ! git private";
    assert_eq!(fx.here("feature/src", script).succeeds(), "/workspace/src");

    let log = fx.on_host("main", "git log -1 --format='%an <%ae>' --name-only feature");
    assert_eq!(log, "Ada \"L\" Zoë <ada@example.com>\n\nsrc/second");
    assert_eq!(fx.on_host("other", "git status --short && git worktree list | wc -l").trim(), "3");
    assert_eq!(fx.on_host(".", "find main feature ! -user $(id -u)"), "");
}
