use std::time::Duration;

use super::*;
use crate::model::spec::Field;
use crate::settings::OnDrift;
use crate::settings::table::KEYS;

/// A key, a value as text and as TOML, and how to tell that it has arrived.
type Sample = (&'static str, &'static str, &'static str, fn(&Settings) -> bool);

#[rustfmt::skip]
const SAMPLES: &[Sample] = &[
    ("owner", "bob", "'bob'", |it| it.identity.owner == "bob"),
    ("profile", "work", "'work'", |it| it.identity.profile == "work"),
    ("task", "42", "42", |it| it.identity.task == "42"),
    ("engine", "podman", "'podman'", |it| it.engine.as_deref() == Some("podman")),
    ("transport", "bridge", "'bridge'", |it| it.bridge_only),
    ("image", "node:22", "'node:22'", |it| it.spec.image == "node:22"),
    ("from", "/app", "'/app'", |it| it.spec.project.as_ref().is_some_and(|it| it.path == "/app")),
    ("from_skip", "a,b", "['a', 'b']", |it| it.from_skip == ["a", "b"]),
    ("platform", "amd64", "'x86_64'", |it| it.spec.platform.as_deref() == Some("linux/amd64")),
    ("persist_across_processes", "false", "false", |it| !it.persistent),
    ("orphan_reaper", "false", "false", |it| !it.orphan_reaper),
    ("lifetime_seconds", "90", "90", |it| it.lifetime.as_secs() == 90 && !it.lifetime_is_default),
    ("retention_seconds", "0", "0", |it| it.retention.is_zero()),
    ("max_unattended_seconds", "2h", "'2h'", |it| it.max_unattended.as_secs() == 7200),
    ("on_drift", "recreate", "'recreate'", |it| it.on_drift == OnDrift::Recreate),
    ("network", "none", "'none'", |it| it.spec.network == "none"),
    ("allow", "b.test,a.test:22", "['b.test', 'a.test:22']", |it| it.spec.allow == ["a.test:22", "b.test"]),
    ("secrets", "A@a.test,b.test", "['A@a.test,b.test']", |it| it.spec.secrets == ["A@a.test", "A@b.test"]),
    ("mounts", "/a:/b,/c:/d", "['/a:/b', '/c:/d']", |it| it.spec.mounts.len() == 2),
    ("env", "A=1,B=x", "{ A = 1, B = 'x' }", |it| variables(it) == ["A=1", "B=x"]),
    ("forward_env", "USER,ABSENT", "['USER', 'ABSENT']", |it| variables(it) == ["USER=alice"]),
    ("user", "1000", "1000", |it| it.spec.user.as_deref() == Some("1000")),
    ("cpus", "1.5", "1.5", |it| it.spec.limits.millicpus == Some(1500)),
    ("memory", "1g", "'1g'", |it| it.spec.limits.memory_bytes == Some(1 << 30)),
    ("pids", "64", "64", |it| it.spec.limits.pids == Some(64)),
    ("runtime", "runsc", "'runsc'", |it| it.spec.runtime.as_deref() == Some("runsc")),
    ("gpus", "2", "2", |it| it.spec.gpus.as_deref() == Some("2")),
    ("workdir", "/app", "'/app'", |it| it.spec.workdir.as_deref() == Some("/app")),
    ("login", "true", "true", |it| it.spec.login),
    ("sudo", "true", "true", |it| it.spec.sudo),
    ("shm_size", "2g", "'2g'", |it| it.spec.shm_size() == Some(2 << 30)),
    ("on_start", "a,b\nc", r#""a,b\nc""#, |it| it.spec.on_start.as_deref() == Some("a,b\nc")),
    ("timeout_seconds", "0.5", "0.5", |it| it.timeout == Some(Duration::from_millis(500))),
    ("hermes", "true", "true", |it| it.foreign.is_some()),
    ("kubernetes_context", "c", "'c'", |it| it.kubernetes.context.as_deref() == Some("c")),
    ("kubernetes_namespace", "n", "'n'", |it| it.kubernetes.namespace.as_deref() == Some("n")),
    ("kubernetes_cpu_request", "250m", "'250m'", |it| it.kubernetes.millicpus_request == Some(250)),
    ("kubernetes_memory_request", "64Mi", "'64Mi'", |it| it.kubernetes.memory_bytes_request == Some(64 << 20)),
    ("kubernetes_node_selector", "a.b/c=d", "{ 'a.b/c' = 'd' }", |it| it.kubernetes.node_selector.get("a.b/c").is_some_and(|it| it == "d")),
    ("kubernetes_tolerations", "gpu=1:NoSchedule", "['gpu=1:NoSchedule']", |it| it.kubernetes.tolerations == ["gpu=1:NoSchedule"]),
    ("kubernetes_storage_class", "ssd", "'ssd'", |it| it.kubernetes.storage_class.as_deref() == Some("ssd")),
    ("kubernetes_storage_size", "1g", "'1g'", |it| it.kubernetes.storage_bytes == 1 << 30),
    ("kubernetes_pull_secrets", r#"["a"]"#, "['a']", |it| it.kubernetes.pull_secrets == ["a"]),
];

#[test]
fn every_key_arrives_from_file_environment_and_flag_alike() {
    // A set shows only through `allow`, and is tested with it.
    for key in KEYS.iter().filter(|key| key.name != "allow_sets") {
        let name = key.name;
        let sample = SAMPLES.iter().find(|sample| sample.0 == name);
        let (_, text, toml, arrived) = sample.unwrap_or_else(|| panic!("no sample of {name}"));
        assert!(!arrived(&World::new().settings(plain())), "{name}: the sample is the default");

        let saved = World::new();
        saved.config(plain()).set(name, text).unwrap();
        let variable = format!("STAYBOX_{}", name.to_uppercase());
        let mut ways = vec![
            ("file", World::new().file(CONFIG, format!("{name} = {toml}")).settings(plain())),
            ("config set", saved.settings(plain())),
            ("variable", World::new().variable(&variable, text).settings(plain())),
            ("configure", World::new().settings(plain().configure(name, *text))),
            ("flag", World::new().settings(plain().set(name, *text))),
        ];
        if name != "profile" {
            let world = World::new().file(CONFIG, format!("[profiles.p]\n{name} = {toml}"));
            assert!(!arrived(&world.settings(plain())), "{name} came from another profile");
            ways.push(("profile", world.settings(plain().profile("p"))));
        }
        for (way, settings) in ways {
            assert!(arrived(&settings), "{name} did not arrive by {way}");
            let sticks = key.field.filter(|_| way == "flag");
            assert_eq!(settings.flagged, sticks.into_iter().collect(), "{name} by {way}");
        }
    }
}

#[test]
fn what_get_prints_can_be_set_again() {
    for (name, text, _, arrived) in SAMPLES {
        let printed = World::new().config(plain().set(*name, *text)).get(name).unwrap().to_string();
        assert!(arrived(&World::new().settings(plain().set(*name, &printed))), "{name} {printed}");
    }
}

#[test]
fn the_defaults_need_no_file_and_create_none() {
    let world = World::new();
    let it = world.settings(plain());
    assert_eq!(
        [it.identity.owner, it.identity.profile, it.identity.task],
        ["alice", "default", "default"]
    );
    assert_eq!([it.spec.image, it.spec.network], ["python:3.13-slim", "bridge"]);
    let limits = it.spec.limits;
    assert_eq!(
        [limits.millicpus, limits.memory_bytes, limits.pids],
        [None, Some(4 << 30), Some(1024)]
    );
    assert_eq!(
        [it.lifetime, it.retention, it.max_unattended].map(|it| it.as_secs()),
        [300, 604_800, 0]
    );
    assert!(it.persistent && it.orphan_reaper && it.lifetime_is_default);
    assert_eq!((it.engine, it.timeout, it.on_drift), (None, None, OnDrift::Warn));
    assert_eq!(it.kubernetes.storage_bytes, 10 << 30);
    assert_eq!(it.state_directory, world.home.join(".local/state/staybox"));
    assert_eq!(world.home.read_dir().unwrap().count(), 0);
}

#[test]
fn each_source_wins_over_the_one_below() {
    let image = |world: &World, builder| world.settings(builder).spec.image;
    let world = World::new().file(CONFIG, "image = 'top'\n[profiles.p]\nimage = 'profile'");
    assert_eq!(image(&world, plain()), "top");
    let world = world.variable("STAYBOX_PROFILE", "p");
    assert_eq!(image(&world, plain()), "profile");
    let world = world.variable("STAYBOX_IMAGE", "variable");
    assert_eq!(image(&world, plain()), "variable");
    assert_eq!(image(&world, plain().configure("image", "configured")), "configured");
    assert_eq!(image(&world, plain().image("flag").configure("image", "configured")), "flag");
}

#[test]
fn the_file_can_choose_a_profile_but_a_profile_cannot() {
    let world = World::new().file(CONFIG, "profile = 'p'\n[profiles.p]\nimage = 'chosen'");
    assert_eq!(world.settings(plain()).spec.image, "chosen");
    let world = world.file(CONFIG, "[profiles.p]\nprofile = 'q'");
    assert_has(&world.refusal(plain()), &["[profiles.p]", "cannot choose another"]);
}

#[test]
fn a_profile_can_withhold_a_secret_a_mount_and_a_user() {
    let text = "forward_env = ['USER']\nmounts = ['/a:/a']\nuser = 'host'\nenv.A = 'b'\n\
                [profiles.p]\nforward_env = []\nmounts = []\nuser = ''\nenv = {}";
    let settings = World::new().file(CONFIG, text).settings(plain().profile("p"));
    assert!(settings.env.is_empty() && settings.spec.mounts.is_empty());
    assert_eq!(settings.spec.user, None);
}

#[test]
fn variables_by_flag_add_to_the_configured_ones() {
    let world = World::new()
        .file(CONFIG, "forward_env = ['B', 'C']\nenv = { A = 'env', B = 'env', E = 'env' }")
        .file("my.env", "C=file\nD=file\nUSER")
        .variable("B", "forwarded")
        .variable("C", "forwarded");
    let builder = plain().env("D", "flag").env_file("~/my.env").forward_env("E");
    let expected = ["A=env", "B=forwarded", "C=file", "D=flag", "E=env", "USER=alice"];
    assert_eq!(variables(&world.settings(builder)), expected);
}

#[test]
fn empty_and_unknown_variables_are_ignored() {
    let world = World::new().variable("STAYBOX_IMAGE", "").variable("STAYBOX_FUTURE", "1");
    assert_eq!(world.settings(plain()).spec.image, "python:3.13-slim");
}

#[test]
fn a_default_timeout_yields_to_any_that_is_set() {
    let timeout = |world: World, builder: Builder| {
        world
            .settings(builder.default_timeout(Duration::from_secs(7)))
            .timeout
            .map(|it| it.as_secs())
    };
    assert_eq!(timeout(World::new(), plain()), Some(7));
    assert_eq!(timeout(World::new().file(CONFIG, "timeout_seconds = 0"), plain()), None);
    assert_eq!(timeout(World::new(), plain().timeout(Duration::from_secs(9))), Some(9));
    assert_eq!(timeout(World::new(), hermes()), Some(180));
}

#[test]
fn typed_setters_count_as_flags() {
    let settings = World::new().settings(plain().cpus(0.25).memory(64 << 20).pids(0));
    let limits = settings.spec.limits;
    assert_eq!(
        [limits.millicpus, limits.memory_bytes, limits.pids],
        [Some(250), Some(64 << 20), None]
    );
    assert_eq!(settings.flagged, [Field::Cpus, Field::Memory, Field::Pids].into());
    assert_has(&World::new().refusal(plain().cpus(f64::NAN)), &["--cpus"]);
    assert_has(&World::new().refusal(plain().timeout(Duration::MAX)), &["--timeout"]);
}

#[test]
fn the_home_moves_both_the_file_and_the_state() {
    let world = World::new().file("xdg/staybox/config.toml", "image = 'xdg'");
    let (xdg, state) = (world.path("xdg"), world.path("state"));
    let world = world.variable("XDG_CONFIG_HOME", &xdg).variable("XDG_STATE_HOME", &state);
    let found = |world: &World, builder| {
        let settings = world.settings(builder);
        (settings.spec.image, settings.state_directory)
    };
    assert_eq!(found(&world, plain()), ("xdg".into(), world.home.join("state/staybox")));
    let world = world.file("a/config.toml", "image = 'a'").variable("STAYBOX_HOME", "a");
    assert_eq!(found(&world, plain()), ("a".into(), world.home.join("a/state")));
    let world = world.file("b/config.toml", "image = 'b'");
    assert_eq!(found(&world, plain().home("~/b")), ("b".into(), world.home.join("b/state")));
}

#[test]
fn a_bare_environment_still_gives_the_login_name() {
    let id = |flag| std::process::Command::new("id").arg(flag).output().unwrap().stdout;
    let name = [id("-un"), id("-u")].into_iter().find(|name| !name.is_empty()).unwrap();
    assert_eq!(Host::default().login_name(), String::from_utf8(name).unwrap().trim());
}
