use super::*;

const YAML: &str = ".hermes/config.yaml";

/// The file after `terminal.KEY` is set, or unset if there is no value.
#[track_caller]
fn edited(before: &str, key: &str, value: Option<&str>) -> String {
    let world = World::new().file(YAML, before);
    let (config, key) = (world.config(hermes()), format!("terminal.{key}"));
    let done = value.map_or_else(|| config.unset(&key).map(drop), |it| config.set(&key, it));
    done.unwrap_or_else(|error| panic!("{before:?}: {error:#}"));
    assert_eq!(world.take_warnings(), "");
    world.read(YAML).replace(world.home.to_str().unwrap(), "HOME")
}

#[test]
fn set_changes_one_value_and_no_other_byte() {
    for (before, after) in [
        ("", "terminal:\n  timeout: 9\n"),
        ("a: 1", "a: 1\nterminal:\n  timeout: 9\n"),
        ("---\na: 1\n...\n", "---\na: 1\nterminal:\n  timeout: 9\n...\n"),
        ("terminal:\nb: 2\n", "terminal:\n  timeout: 9\nb: 2\n"),
        ("terminal: {} # none\n", "terminal: # none\n  timeout: 9\n"),
        ("terminal:\n  timeout: 1", "terminal:\n  timeout: 9"),
        ("terminal:\n  timeout:\n", "terminal:\n  timeout: 9\n"),
        ("terminal:\n  timeout: # why\n    1\n", "terminal:\n  timeout: 9 # why\n"),
        ("terminal:\n  timeout: 'a #b'   # c\n", "terminal:\n  timeout: 9   # c\n"),
        ("'terminal':\n  \"timeout\" : 1\n", "'terminal':\n  \"timeout\" : 9\n"),
        (
            "\u{feff}terminal:\r\n    x:\r\n      timeout: 1\r\n\r\n# b\r\nb:\r\n  timeout: 1\r\n",
            "\u{feff}terminal:\r\n    x:\r\n      timeout: 1\r\n    timeout: 9\r\n\r\n# b\r\nb:\r\n  timeout: 1\r\n",
        ),
        (
            "terminal:\n  # timeout: 5\n  timeout: 1\n# odd\n  timeout: 2\n",
            "terminal:\n  # timeout: 5\n  timeout: 1\n# odd\n  timeout: 9\n",
        ),
    ] {
        assert_eq!(edited(before, "timeout", Some("9")), after);
    }
}

#[test]
fn a_list_is_replaced_or_removed_in_any_of_its_spellings() {
    for list in ["\n  - /a:/a\n  - /b:/b", "\n    - /a:/a", " [\n    '/a:/a',\n  ]", " '[]'"] {
        let before = format!("terminal:\n  # Shared.\n  docker_volumes:{list}\n  timeout: 1\n");
        assert_eq!(
            edited(&before, "docker_volumes", Some("v:/v,~/w:/w:ro")),
            "terminal:\n  # Shared.\n  docker_volumes: [\"v:/v\",\"HOME/w:/w:ro\"]\n  timeout: 1\n"
        );
        assert_eq!(
            edited(&before, "docker_volumes", None),
            "terminal:\n  # Shared.\n  timeout: 1\n"
        );
    }
}

#[test]
fn unset_leaves_a_mapping_behind() {
    let before = "terminal: # mine\n  timeout: 1\n  timeout: 2\nb: 1\n";
    assert_eq!(edited(before, "timeout", None), "terminal: {} # mine\nb: 1\n");
    assert_eq!(edited("b: 1", "timeout", None), "b: 1");
}

#[test]
fn values_are_saved_as_hermes_can_read_them() {
    for (key, value, saved) in [
        ("docker_network", "off", "false"),
        ("lifetime_seconds", "5m", "300"),
        ("container_memory", "8g", "8192"),
        ("container_disk", "none", "0"),
        ("container_cpu", "500m", "0.5"),
        ("docker_image", "no", "\"no\""),
        ("sandbox_dir", "~/boxes", "\"HOME/boxes\""),
        ("docker_env", "A=1: #2", r#"{"A":"1: #2"}"#),
        ("docker_extra_args", "--gpus all", r#"["--gpus","all"]"#),
    ] {
        assert_eq!(edited("", key, Some(value)), format!("terminal:\n  {key}: {saved}\n"));
    }
}

#[test]
fn an_edit_that_could_change_more_is_refused() {
    for before in [
        "terminal: {timeout: 1, backend: docker}\n",
        "{terminal: {}}\n",
        "terminal: &shared\n  timeout: 1\nother: *shared\n",
        "terminal:\n  timeout: &t 1\nother: *t\n",
        "terminal:\n  timeout: [\n",
    ] {
        let world = World::new().file(YAML, before);
        let refusal = world.refused(world.config(hermes()).set("terminal.timeout", "9"));
        assert_has(&refusal, &["~/.hermes/config.yaml"]);
        assert_eq!(world.read(YAML), before);
    }
}

#[test]
fn each_key_goes_to_the_file_in_which_it_counts() {
    let world = World::new();
    let config = world.config(hermes());
    assert_has(&world.refused(config.set("image", "x")), &["`terminal.docker_image`"]);
    assert_has(&world.refused(config.set("docker_image", "x")), &["`terminal.docker_image`"]);
    assert_has(&world.refused(config.set("terminal.timeot", "1")), &["`terminal.timeout`?"]);
    assert_has(&world.refused(config.set("terminal.timeout", "0.5")), &["whole number"]);
    config.set("retention_seconds", "0").unwrap();
    assert_eq!(world.read(CONFIG), "version = 1\nretention_seconds = 0\n");
    assert!(!world.home.join(".hermes").exists());

    world.config(hermes().profile("work")).set("terminal.timeout", "1").unwrap();
    assert_eq!(world.read(".hermes/profiles/work/config.yaml"), "terminal:\n  timeout: 1\n");
}
