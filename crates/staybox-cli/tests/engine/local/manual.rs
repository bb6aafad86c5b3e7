//! The manual's `console` examples are run, and must print what the page shows. `…` stands for any text.

use crate::support::*;

/// A page's commands, each with its output.
fn examples(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split_once("\n```").unwrap().0);
    let examples = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    examples.map(|example| example.split_once('\n').unwrap_or((example, ""))).collect()
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|at| text.get(at..)).any(|end| fits(rest, end))
}

/// What work on snapshots prints once it has taken a while, as any may on a busy machine.
fn is_progress(line: &str) -> bool {
    ["waiting for other work…", "saving the …: … s", "restoring the …: … s", "comparing: … s"]
        .iter()
        .any(|pattern| fits(pattern, line))
}

/// Types them one after another, in a repository.
fn follow(fx: &Fixture, page: &str) {
    fx.repository("app");
    let path = fx.path_with_script("staybox", &format!(r#"exec {:?} "$@""#, binary()));
    let examples = examples(page);
    assert!(!examples.is_empty());
    for (command, shown) in examples {
        let mut shell = fx.command("bash");
        shell.args(["-c", &format!("exec 2>&1; {command}")]);
        let printed = shell.env("PATH", &path).current_dir(fx.home().join("app")).succeeds();
        let printed = printed.lines().filter(|it| !is_progress(it)).collect::<Vec<_>>().join("\n");
        assert!(fits(shown, &printed), "$ {command}\n{printed}\nbut the page has:\n{shown}");
    }
}

macro_rules! page {
    ($path:literal) => {
        &std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $path)).unwrap()
    };
}

#[test]
fn the_guide_to_coding_can_be_followed() {
    follow(&Purged::new(Fixture::new()), page!("docs/guides/coding.md"));
}

#[test]
fn the_guide_to_evaluations_can_be_followed() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    follow(&fx, page!("docs/guides/evaluations.md"));
}

#[test]
fn the_guide_to_hermes_can_be_followed() {
    follow(&Fixture::new(), page!("docs/guides/hermes.md"));
}

#[test]
fn a_mistake_is_undone_as_the_page_on_snapshots_shows() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    fx.sh("mkdir src; touch src/main.py");
    follow(&fx, page!("docs/snapshots.md"));
}
