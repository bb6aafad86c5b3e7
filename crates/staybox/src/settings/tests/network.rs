//! Allow-lists and secrets.

use super::*;
use crate::api::builder::Builder;
use crate::settings::resolve;

fn network(config: &str, builder: Builder) -> String {
    let spec = World::new().file(CONFIG, config).settings(builder).spec;
    [vec![spec.network], spec.allow, spec.secrets].concat().join(" ")
}

#[test]
fn sets_are_spelt_out_from_a_file_or_as_they_were_saved() {
    let file = "[allow_sets]\nPython = ['index.test', '*.Hosted.test']";
    let expected = "none *.hosted.test @public:22 index.test";
    assert_eq!(network(file, plain().allow("@python").allow("@public:22,index.test")), expected);

    let world = World::new();
    world.config(plain()).set("allow_sets", r#"{"a": ["a.test"]}"#).unwrap();
    assert_eq!(world.settings(plain().allow("@a")).spec.allow, ["a.test"]);
}

#[test]
fn rules_restrict_any_network_unless_none_or_a_flag_wins_over_them() {
    let file = "allow = ['a.test']\nsecrets = ['S@s.test']\nnetwork = 'none'\n\
                [profiles.off]\nnetwork = 'none'\n[profiles.own]\nnetwork = 'mine'";
    assert_eq!(network(file, plain()), "none a.test S@s.test");
    assert_eq!(network(file, plain().profile("own")), "none a.test S@s.test");
    assert_eq!(network(file, plain().profile("off")), "none");
    assert_eq!(network(file, plain().profile("off").allow("b.test")), "none b.test");
    assert_eq!(network(file, plain().network("bridge")), "bridge");
    assert_eq!(network("", plain().allow("b.test").network("bridge")), "none b.test");
    assert_eq!(network("", plain().set("allow", "[]")), "none");
    assert_eq!(network("", plain().set("secrets", "[]")), "bridge");
}

#[test]
fn a_mistake_is_explained_and_no_value_is_quoted() {
    let many = Vec::from_iter((0..2000).map(|number| format!("host{number}.test"))).join(",");
    for (builder, expected) in [
        (plain().allow("https://a.test/"), "give only the host"),
        (plain().allow("localhost:8000"), "host.docker.internal"),
        (plain().allow("@pubic"), "did you mean `@public`?"),
        (plain().allow(many), "over 16 KiB"),
        (plain().allow("a.test").network("host"), "cannot have the network `host`"),
        (plain().secret("TOKEN=hunter2@a.test"), "write NAME@HOST"),
        (plain().secret("hunter2"), "write NAME@HOST"),
        (plain().secret("A@a.test").secret("hunter2"), "write NAME@HOST"),
    ] {
        let error = format!("{:#}", resolve(&builder.arguments, &World::new().host).err().unwrap());
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
