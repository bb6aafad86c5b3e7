use std::os::unix::fs::symlink;

use super::*;
use crate::model::spec::Field;

#[test]
fn a_source_is_resolved_as_a_shell_user_expects() {
    let world = World::new().folder("real").cd("work");
    symlink("../real", world.path("work/link")).unwrap();
    for (written, meant) in [
        ("~:/m", "~:/m"),
        ("~/real/:/m/:ro", "~/real:/m:ro"),
        (".:/m:rw", "~/work:/m"),
        ("../real://m/./x/..", "~/real:/m"),
        ("data:/m", "~/work/data:/m"),
        ("a b,c:d:/m n,o", "~/work/a b,c:d:/m n,o"),
        ("link:/m", "~/real:/m"),
        ("link/missing:/m", "~/real/missing:/m"),
    ] {
        assert_eq!(world.mounts(plain().mount(written)), [meant]);
    }
}

#[test]
fn a_list_is_split_between_mounts_and_not_within_them() {
    let expected = ["~/a,b:/x:ro", "~/c:/y"];
    for list in ["a,b:/x:ro, c:/y,", r#"["a,b:/x:ro", "c:/y"]"#] {
        assert_eq!(World::new().variable("STAYBOX_MOUNTS", list).mounts(plain()), expected);
    }
    assert_has(&World::new().refusal(plain().set("mounts", "a:/x,b")), &["`b` is not a mount"]);
}

#[test]
fn a_relative_source_in_the_file_starts_from_the_file() {
    let world = World::new().file(CONFIG, "mounts = ['./data:/data']").cd("elsewhere");
    assert_eq!(world.mounts(plain()), ["~/.config/staybox/data:/data"]);
    world.config(plain()).set("mounts", "data:/data:ro,~/x:/x").unwrap();
    assert_has(&world.read(CONFIG), &["\"~/x:/x\""]);
    assert_eq!(world.cd("third").mounts(plain()), ["~/elsewhere/data:/data:ro", "~/x:/x"]);
}

#[test]
fn mounts_by_flag_replace_the_configured_ones() {
    let world = World::new().file(CONFIG, "mounts = ['~/c:/c']");
    assert_eq!(world.mounts(plain().mount("b:/b").mount("a:/a")), ["~/a:/a", "~/b:/b"]);
}

#[test]
fn a_mount_that_cannot_work_is_refused() {
    let world = World::new();
    for text in [
        "",
        "/a",
        "a:b",
        ":/b",
        "a:/b:readonly",
        "a:/b:",
        "a:/",
        "a:/b/..",
        "a:/.staybox",
        "a://x/../.staybox/state",
        "~bob/a:/b",
        "a\0:/b",
    ] {
        assert_has(&world.refusal(plain().mount(text)), &["--mount"]);
    }
    assert_has(&world.refusal(plain().mount("a:/m").mount("b:/m/")), &["two mounts at `/m`"]);
    assert_eq!(world.mounts(plain().mount("a:/.staybox2")), ["~/a:/.staybox2"]);
}

#[test]
fn here_means_the_repository_from_anywhere_in_it() {
    let world = World::new().file("one/app/.git", "gitdir: elsewhere").cd("one/app/src/deep");
    let deep = world.settings(plain().here());
    assert!(deep.identity.task.starts_with("app-"), "{}", deep.identity.task);
    assert_eq!(deep.start_directory, Some("/workspace/src/deep".into()));
    assert_eq!(deep.spec.user.as_deref(), Some("host"));
    assert_eq!(deep.flagged, [Field::Mounts, Field::User].into());
    assert_eq!(world.mounts(plain().here().mount("/x:/x")), ["~/one/app:/workspace", "/x:/x"]);

    symlink("one/app", world.path("link")).unwrap();
    let world = world.cd("link");
    assert_eq!(world.settings(plain().here()).identity, deep.identity);
    assert_ne!(world.cd("two/app").settings(plain().here()).identity, deep.identity);
}

#[test]
fn here_yields_to_flags_but_not_to_configuration() {
    let world = World::new().cd("app").variable("STAYBOX_TASK", "other");
    assert!(world.settings(plain().here()).identity.task.starts_with("app-"));
    let settings = world.settings(plain().task("mine").user("root").here());
    assert_eq!((&*settings.identity.task, settings.spec.user.as_deref()), ("mine", Some("root")));
}

#[test]
fn here_does_not_take_the_home_for_a_repository() {
    let world = World::new().folder(".git").cd("Downloads/thing");
    assert_eq!(world.mounts(plain().here()), ["~/Downloads/thing:/workspace"]);
}

#[test]
fn a_source_is_not_named_through_a_link_that_the_sandbox_could_have_made() {
    let world = World::new().folder("private").cd("work");
    symlink("../private", world.path("work/data")).unwrap();
    symlink("work/data", world.path("shortcut")).unwrap();
    for source in ["data", "data/below", "~/shortcut"] {
        let mount = format!("{source}:/data:ro");
        for builder in [plain().here(), plain().mount(".:/w"), hermes().here()] {
            let refusal = world.refusal(builder.mount(&mount));
            assert_has(&refusal, &["`~/work/data` is a symlink", "mount `~/private"]);
        }
        assert_eq!(world.mounts(plain().mount(".:/w:ro").mount(&mount)).len(), 2);
    }
    let volumes = r#"["./data:/data", ".:/w"]"#;
    assert_has(&world.variable("TERMINAL_DOCKER_VOLUMES", volumes).refusal(hermes()), &["symlink"]);
}
