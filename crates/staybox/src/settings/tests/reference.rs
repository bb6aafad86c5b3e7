//! The reference pages say what the tables in the code say.

use super::*;
use crate::settings::kind::Kind;
use crate::settings::table::{self, Key};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn type_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::Name(_) => "name",
        Kind::Word(_) | Kind::Optional(..) | Kind::Choice(..) | Kind::Folder(_) => "text",
        Kind::Parsed(..) | Kind::Project(_) => "text",
        Kind::Boolean(_) => "boolean",
        Kind::Duration(_) | Kind::Timer(_) => "duration",
        Kind::Size(_) | Kind::SizeLimit(_) => "size",
        Kind::CpuLimit(_) => "CPUs",
        Kind::CountLimit(_) | Kind::Megabytes(_) => "number",
        Kind::Map(_) | Kind::Variables(_) | Kind::Sets(_) => "table",
        Kind::List(_) | Kind::Mounts(_) | Kind::VariableNames(_) => "list",
        Kind::DockerVolumes(_) | Kind::DockerArguments(_) => "list",
        Kind::Rules(_) | Kind::Secrets(_) => "list",
    }
}

#[track_caller]
fn assert_lists(name: &str, keys: &[Key], heading: &str, column: fn(&Key) -> Option<&str>) {
    let code = |text: Option<&str>| text.map(|text| format!(" `{text}`")).unwrap_or_default();
    let mut table =
        format!("| key | type | default | {heading} | meaning |\n|{}\n", " --- |".repeat(5));
    for key in keys {
        let (name, kind) = (key.name.trim_start_matches("terminal."), type_name(&key.kind));
        let (default, other) = (code(key.default), code(column(key)));
        table += &format!("| `{name}` | {kind} |{default} |{other} | {} |\n", key.description);
    }
    assert!(page(name).contains(&format!("{table}\n")), "docs/{name} should have:\n{table}");
}

#[test]
fn the_configuration_page_lists_every_key() {
    assert_lists("configuration.md", table::KEYS, "flag", |key| key.flag);
}

#[test]
fn the_hermes_page_lists_every_key() {
    assert_lists("hermes.md", crate::settings::hermes::KEYS, "stands for", |key| key.replaces);
}

#[test]
fn the_example_files_are_read_as_the_page_says() {
    let page = page("configuration.md");
    let example = |fence| page.split(fence).nth(1).unwrap().split("```").next().unwrap();
    let world = World::new().file(CONFIG, example("```toml\n")).file("e", example("```sh\n"));
    let settings = world.settings(plain().profile("untrusted").env_file("e"));
    assert_eq!([&settings.spec.image, &settings.spec.network], ["node:22", "none"]);
    let expected = [
        "CI=1",
        "LITERAL=no \\n escapes, and it may\nspan lines",
        "PLAIN=spaces and $igns stay",
        "QUOTED=two\nlines",
    ];
    assert_eq!(variables(&settings), expected);
}
