use super::*;

const YAML: &str = ".hermes/config.yaml";

#[track_caller]
fn assert_refused(file: &str, text: &str, line: usize, cause: &str) {
    let builder = Builder::default().hermes(file == YAML);
    let builder = if file == "vars" { builder.env_file(file) } else { builder };
    let refusal = World::new().file(file, text).refusal(builder);
    assert_has(&refusal, &[&format!("line {line} "), file, cause]);
}

#[test]
fn a_markdown_fence_is_named() {
    for (file, text) in [(CONFIG, "pids = 1"), ("vars", "A=1"), (YAML, "terminal:\n  cwd: x")] {
        assert_refused(file, &format!("```text\n{text}\n```\n"), 1, "Markdown code fence");
        let last = text.lines().count() + 1;
        assert_refused(file, &format!("{text}\r\n```\r\n"), last, "Markdown code fence");
    }
}

#[test]
fn characters_that_look_like_others_are_named() {
    for (file, text, cause) in [
        (CONFIG, "\nimage = 'hunter2'\u{a0}", "non-breaking space"),
        (CONFIG, "[env]\n\u{202f}A = 'hunter2'", "non-breaking space"),
        (CONFIG, "\n\u{200b}image = 'x'", "zero-width"),
        (CONFIG, "\nimage = “hunter2”", "curly quote"),
        ("vars", "A=1\n\u{feff}B=hunter2", "zero-width"),
        (YAML, "a: 1\nmodel:\u{a0}hunter2\nb: 2", "non-breaking space"),
        // These two are valid YAML, in which the network would stay on.
        (YAML, "terminal:\n\u{a0}\u{a0}docker_network: false", "non-breaking space"),
        (YAML, "terminal:\n  docker_network:\u{a0}false", "non-breaking space"),
    ] {
        assert_refused(file, text, 2, cause);
    }
}

#[test]
fn within_a_value_they_are_text() {
    let yaml = "prompt: |\n  ```\n  \u{a0}x\nterminal:\n  docker_env:\n    A: a\u{a0}“b”\n";
    let world = World::new().file(YAML, yaml).file("vars", "B=\u{a0}'c'\nC=d\u{a0}e\u{a0}# note");
    let settings = world.settings(Builder::default().hermes(true).env_file("vars"));
    assert_eq!(variables(&settings), ["A=a\u{a0}“b”", "B=c", "C=d\u{a0}e"]);
}
