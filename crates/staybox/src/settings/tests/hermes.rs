use std::os::unix::fs::symlink;

use super::*;
use crate::model::spec::{Extras, Limits};

const YAML: &str = ".hermes/config.yaml";
const HOME_MOUNT: &str = "~/.hermes/sandboxes/docker/default/home:/root";
const WORKSPACE_MOUNT: &str = "~/.hermes/sandboxes/docker/default/workspace:/workspace";

fn terminal(lines: &str) -> World {
    World::new().file(YAML, format!("terminal:\n  {}\n", lines.replace('\n', "\n  ")))
}

/// The mounts, less those of skills and caches.
fn task_mounts(world: &World, builder: Builder) -> Vec<String> {
    world.mounts(builder).into_iter().filter(|it| !it.contains(":/root/.hermes/")).collect()
}

#[test]
fn with_no_files_the_defaults_are_those_of_hermes() {
    let world = World::new();
    let it = world.settings(hermes());
    assert_eq!(it.identity.owner, format!("alice@{}", world.path(".hermes")));
    assert_eq!(it.spec.image, "nikolaik/python-nodejs:python3.11-nodejs20");
    let limits = Limits { millicpus: Some(1000), memory_bytes: Some(5120 << 20), pids: Some(1024) };
    assert_eq!((it.spec.limits, it.spec.extras.disk_bytes), (limits, Some(51_200 << 20)));
    assert!(it.persistent && it.orphan_reaper && it.lifetime_is_default && it.flagged.is_empty());
    assert_eq!(world.mounts(hermes().ephemeral(true)), [HOME_MOUNT, WORKSPACE_MOUNT]);
    let sources: Vec<PathBuf> = it.spec.mounts.into_iter().map(|it| it.source.into()).collect();
    assert_eq!(it.own_folders, sources);
    assert_eq!(world.home.read_dir().unwrap().count(), 0);
}

#[test]
fn outside_the_mode_nothing_of_hermes_counts() {
    let world = World::new().file(YAML, "{broken").variable("TERMINAL_DOCKER_IMAGE", "theirs");
    assert_eq!(world.settings(plain()).spec.image, "python:3.13-slim");
    assert_has(&world.refusal(plain().configure("terminal.timeout", "1")), &["Hermes mode"]);
}

#[test]
fn each_source_wins_over_the_one_below() {
    let image = |world: &World, builder| world.settings(builder).spec.image;
    let world = World::new().file(CONFIG, "image = 'toml'\nretention_seconds = 7\nprofile = 'p'");
    assert!(image(&world, hermes()).starts_with("nikolaik/"));
    let world = world.variable("TERMINAL_DOCKER_IMAGE", "shell");
    assert_eq!(image(&world, hermes()), "shell");
    let world = world.file(".hermes/.env", "export TERMINAL_DOCKER_IMAGE='dotenv'\r\n");
    assert_eq!(image(&world, hermes()), "dotenv");
    let world = world.file(YAML, "terminal:\n  docker_image: null\n");
    assert_eq!(image(&world, hermes()), "dotenv");
    let world = world.file(YAML, "terminal:\n  docker_image: yaml\n");
    assert_eq!(image(&world, hermes()), "yaml");
    let plug_in = hermes().configure("terminal.docker_image", "plug-in");
    assert_eq!(image(&world, plug_in.clone()), "plug-in");
    let world = world.variable("STAYBOX_IMAGE", "ours");
    assert_eq!(image(&world, plug_in.clone()), "ours");
    let settings = world.settings(plug_in.clone());
    assert_eq!((settings.retention.as_secs(), &*settings.identity.profile), (7, "default"));
    assert!(settings.flagged.is_empty());
    assert_eq!(image(&world, plug_in.image("flag")), "flag");
}

#[test]
fn both_switches_can_be_set_in_every_way() {
    type Switch = fn(Settings) -> bool;
    let switches: [(&str, Switch); 2] = [
        ("docker_persist_across_processes", |it| it.persistent),
        ("docker_orphan_reaper", |it| it.orphan_reaper),
    ];
    for (name, is_on) in switches {
        let (key, variable) =
            (format!("terminal.{name}"), format!("TERMINAL_{}", name.to_uppercase()));
        let saved = World::new();
        saved.config(hermes()).set(&key, "false").unwrap();
        let mut worlds = vec![
            saved,
            World::new().variable(&variable, "False"),
            World::new().file(".hermes/.env", format!("{variable}=0")),
        ];
        worlds.extend(
            ["false", "'false'", "off", "no", "0"].map(|it| terminal(&format!("{name}: {it}"))),
        );
        for world in worlds {
            assert!(!is_on(world.settings(hermes())), "{name}");
        }
        assert!(!is_on(World::new().settings(hermes().configure(key, "false"))));
    }
}

#[test]
fn the_profile_is_found_as_hermes_finds_it() {
    #[track_caller]
    fn check(world: &World, builder: Builder, [root, profile, home]: [&str; 3]) {
        let settings = world.settings(builder.clone());
        assert_eq!(settings.foreign.unwrap().root, world.home.join(root));
        assert_eq!(settings.identity.profile, profile);
        assert_eq!(
            world.config(builder).path().unwrap(),
            world.home.join(home).join("config.yaml")
        );
    }
    let world = World::new().file(".hermes/active_profile", "Work\r\n");
    check(&world, hermes(), [".hermes", "work", ".hermes/profiles/work"]);
    check(&world, hermes().profile("default"), [".hermes", "default", ".hermes"]);
    let world = world.variable("HERMES_HOME", "~/.hermes/profiles/play/");
    check(&world, hermes(), [".hermes", "play", ".hermes/profiles/play"]);
    let world = world.variable("HERMES_HOME", "~/.hermes/odd");
    check(&world, hermes().profile("custom"), [".hermes", "custom", ".hermes/odd"]);
    let world = world.variable("HERMES_HOME", "~/opt");
    check(&world, hermes(), ["opt", "default", "opt"]);
    let world = world.variable("HERMES_HOME", "~/opt/profiles/a");
    check(&world, hermes(), ["opt", "a", "opt/profiles/a"]);
    check(&world, hermes().profile("b"), ["opt", "b", "opt/profiles/b"]);
}

#[test]
fn a_profile_has_its_own_files_and_its_section_of_ours() {
    let world = terminal("docker_image: root\ntimeout: 1")
        .file(".hermes/profiles/work/config.yaml", "terminal: {docker_image: work}")
        .file(".hermes/active_profile", "work")
        .file(CONFIG, "[profiles.work]\npids = 7");
    let it = world.settings(hermes());
    assert_eq!((&*it.spec.image, it.spec.limits.pids), ("work", Some(7)));
    assert_eq!(it.timeout.unwrap().as_secs(), 180);
    assert_eq!(
        world.mounts(hermes())[0],
        "~/.hermes/profiles/work/sandboxes/docker/default/home:/root"
    );
}

#[test]
fn one_root_is_one_owner_however_it_is_reached() {
    let world = World::new().folder("real");
    symlink("real", world.path(".hermes")).unwrap();
    let usual = world.settings(hermes()).identity;
    let world = world.variable("HERMES_HOME", "~/real");
    assert_eq!(world.settings(hermes()).identity, usual);
    assert_ne!(world.variable("HERMES_HOME", "~/other").settings(hermes()).identity, usual);
}

#[test]
fn a_name_never_leads_out_of_its_own_folder() {
    let world = terminal("sandbox_dir: ~/boxes");
    let folder = |task: &str| world.settings(hermes().task(task)).own_folders.remove(0);
    let docker = world.home.join("boxes/docker");
    for same_as_hermes in ["a", "a/b", "home", "é x"] {
        assert_eq!(folder(same_as_hermes), docker.join(same_as_hermes).join("home"));
    }
    let long = "x".repeat(256);
    let unsafe_names =
        ["..", ".", "../x", "/etc", "a/", "a//b", "a/workspace/x", "a/Home", "a\0", &long];
    let folders: std::collections::BTreeSet<_> = unsafe_names.map(folder).into();
    assert_eq!(folders.len(), unsafe_names.len());
    assert!(folders.iter().all(|it| it.ancestors().nth(2) == Some(&docker)), "{folders:?}");

    let config = world.config(hermes().profile("../../x")).path().unwrap();
    assert_eq!(config.ancestors().nth(2).unwrap(), world.home.join(".hermes/profiles"));
}

#[test]
fn volumes_and_the_current_folder_take_the_place_of_the_workspace() {
    let volumes = r#"docker_volumes: '["cache:/cache:ro,z", "~/src:/workspace"]'"#;
    let expected = ["cache:/cache:ro", HOME_MOUNT, "~/src:/workspace"];
    let with_cwd = "docker_mount_cwd_to_workspace: yes\ncwd: .";
    assert_eq!(task_mounts(&terminal(&format!("{volumes}\n{with_cwd}")), hermes()), expected);

    let world = terminal(with_cwd).folder("other").cd("project");
    assert_eq!(task_mounts(&world, hermes()), [HOME_MOUNT, "~/project:/workspace"]);
    let from_plug_in = hermes().configure("terminal.cwd", world.path("other"));
    assert_eq!(task_mounts(&world, from_plug_in), [HOME_MOUNT, "~/other:/workspace"]);
    assert_eq!(
        task_mounts(&world, hermes().configure("terminal.cwd", "/root")),
        [HOME_MOUNT, WORKSPACE_MOUNT]
    );
    assert_eq!(task_mounts(&terminal("container_persistent: false"), hermes()), [""; 0]);
}

#[test]
fn skills_caches_and_credentials_are_incidental_and_read_only() {
    let yaml = "terminal:\n  container_persistent: no\n  \
                credential_files: [token.json, absent, ../outside, link]\n\
                skills:\n  external_dirs: [absent, skills, ~/shared]\n";
    let world = World::new()
        .file(YAML, yaml)
        .file(".hermes/token.json", "")
        .file("outside", "")
        .file(".hermes/image_cache/old.png", "")
        .folder(".hermes/web_cache")
        .folder(".hermes/cache/web")
        .folder(".hermes/skills")
        .folder("shared");
    symlink("../outside", world.path(".hermes/link")).unwrap();
    let expected = [
        "~/.hermes/cache/audio:/root/.hermes/cache/audio:ro",
        "~/.hermes/cache/delegation:/root/.hermes/cache/delegation:ro",
        "~/.hermes/cache/documents:/root/.hermes/cache/documents:ro",
        "~/.hermes/image_cache:/root/.hermes/cache/images:ro",
        "~/.hermes/cache/screenshots:/root/.hermes/cache/screenshots:ro",
        "~/.hermes/cache/videos:/root/.hermes/cache/videos:ro",
        "~/.hermes/cache/web:/root/.hermes/cache/web:ro",
        "~/shared:/root/.hermes/external_skills/0:ro",
        "~/.hermes/skills:/root/.hermes/skills:ro",
        "~/.hermes/token.json:/root/.hermes/token.json:ro",
    ];
    assert_eq!(world.mounts(hermes()), expected);
    assert_eq!(world.settings(hermes()).own_folders.len(), 5);
    assert!(world.settings(hermes()).spec.mounts.iter().all(|mount| mount.incidental));
}

#[test]
fn variables_come_from_the_env_file_before_the_shell() {
    let world =
        terminal("docker_forward_env: [A, B, C]\ndocker_env: {D: '${C}-${NONE}', E: 007, F: no}")
            .file(".hermes/.env", b"# caf\xe9\nA=file\nnot a line\nC=${A}${NONE:-!}\nUNASKED=x\n")
            .variable("A", "shell")
            .variable("B", "shell");
    let expected = ["A=file", "B=shell", "C=file!", "D=file!-${NONE}", "E=007", "F=no"];
    assert_eq!(variables(&world.settings(hermes())), expected);
}

#[test]
fn the_other_keys_map_onto_ours() {
    let text = "\u{feff}model: {a: .inf, 1: 2}\r\nterminal:\r\n  backend: docker\r\n  timeout: 1\r\n  \
                timeout: '60'\r\n  lifetime_seconds: 20\r\n  container_cpu: 0.5\r\n  \
                container_memory: 512\r\n  container_disk: 0\r\n  docker_network: false\r\n  \
                docker_run_as_host_user: true\r\n  docker_volumes: []\r\n  docker_env: {}\r\n";
    let it = World::new().file(YAML, text).settings(hermes());
    assert_eq!((it.timeout.unwrap().as_secs(), it.lifetime.as_secs()), (60, 20));
    assert_eq!(
        [it.spec.limits.millicpus, it.spec.limits.memory_bytes],
        [Some(500), Some(512 << 20)]
    );
    assert_eq!((it.spec.extras.disk_bytes, &*it.spec.network), (None, "none"));
    assert_eq!((it.spec.user.as_deref(), it.lifetime_is_default), (Some("host"), false));
    for empty in ["", "# nothing\n", "---\n", "terminal:\n", "skills: []\n"] {
        assert_eq!(World::new().file(YAML, empty).settings(hermes()).lifetime.as_secs(), 300);
    }
}

#[test]
fn the_keys_of_later_versions_map_onto_ours() {
    let keys = "docker_shm_size: 2g\ndocker_snap_compat: true\ndocker_shared_container_key: a/b";
    let it = terminal(keys).settings(hermes());
    assert_eq!(it.spec.shm_size(), Some(2 << 30));
    assert_eq!(it.spec.extras.security_options, ["no-new-privileges=false"]);
    assert_eq!(it.identity.profile, "a_b-c14cddc033f6");
    let labels = crate::model::foreign::labels(&it.identity);
    assert_eq!(
        [&labels["hermes-profile"], &labels["hermes-egress"]],
        [&it.identity.profile, "off"]
    );

    let shm = |lines| terminal(lines).settings(hermes()).spec.shm_size();
    assert_eq!(shm("docker_shm_size: 0"), None);
    assert_eq!(shm("docker_shm_size: 2g\ndocker_extra_args: [--shm-size=8m]"), Some(8 << 20));
    for off in ["proxy:", "proxy: {enabled: false}", "proxy: {enabled: no}", "proxy: {port: 1}"] {
        assert!(World::new().file(YAML, off).settings(hermes()).check_usable().is_ok(), "{off}");
    }
}

#[test]
fn an_unusual_name_has_the_folder_that_either_version_made() {
    let folder = |world: &World, task: &str| task_mounts(world, hermes().task(task)).remove(0);
    let mount = |name: &str| format!("~/.hermes/sandboxes/docker/{name}/home:/root");
    let world = World::new();
    assert_eq!(folder(&world, "profile:work"), mount("profile_work-ccca98e57b69"));
    assert_eq!(folder(&world, "a/b"), mount("a/b"));
    let world = world
        .folder(".hermes/sandboxes/docker/profile:work")
        .folder(".hermes/sandboxes/docker/a_b-c14cddc033f6");
    assert_eq!(folder(&world, "profile:work"), mount("profile:work"));
    assert_eq!(folder(&world, "a/b"), mount("a_b-c14cddc033f6"));
}

#[test]
fn extra_arguments_are_translated() {
    let arguments = "--gpus=all --net lab -m2g --pids-limit 9 -u 5:6 --shm-size 1g -h box --init \
        --read-only --memory-swap 4g --cap-drop ALL --cap-drop=net_raw \
        --cap-add cap_sys_ptrace --privileged --device /dev/kvm --dns 192.0.2.1 -p 80:80 \
        --add-host db=192.0.2.2 --tmpfs /t --ulimit nofile=9 --security-opt seccomp=unconfined \
        -e A=b=c --env=USER --env-file ~/e -v data:/a --mount type=bind,src=/b,dst=/b,readonly";
    let list = serde_json::json!(arguments.split(' ').collect::<Vec<_>>());
    let world =
        terminal(&format!("docker_extra_args: {list}\ncontainer_memory: 100")).file("e", "F=g");
    let it = world.settings(hermes());
    let one = |item: &str| vec![item.to_owned()];
    let extras = Extras {
        disk_bytes: Some(51_200 << 20),
        shm_bytes: Some(1 << 30),
        hostname: Some("box".into()),
        privileged: true,
        read_only: true,
        added_capabilities: one("SYS_PTRACE"),
        security_options: one("seccomp=unconfined"),
        devices: one("/dev/kvm"),
        dns_servers: one("192.0.2.1"),
        extra_hosts: one("db:192.0.2.2"),
        tmpfs: one("/t"),
        published_ports: one("80:80"),
        ulimits: one("nofile=9"),
    };
    assert_eq!(it.spec.extras, extras);
    assert_eq!(variables(&it), ["A=b=c", "F=g", "USER=alice"]);
    assert_eq!([it.spec.limits.memory_bytes, it.spec.limits.pids], [Some(2 << 30), Some(9)]);
    assert_eq!(
        [it.spec.gpus.unwrap(), it.spec.network, it.spec.user.unwrap()],
        ["all", "lab", "5:6"]
    );
    assert_eq!(task_mounts(&world, hermes()), ["data:/a", "/b:/b:ro", HOME_MOUNT, WORKSPACE_MOUNT]);
    assert!(it.flagged.is_empty());
}

#[test]
fn what_cannot_be_applied_is_refused_by_name() {
    for (lines, named) in [
        ("docker_extra_args: [--cap-drop, cap_kill]", "the guest needs KILL"),
        ("docker_extra_args: [--cap-drop=MKNOD, --cap-add=all]", "`--cap-add ALL`"),
        ("docker_extra_args: [--label=a=hunter2]", "`--label`"),
        ("docker_extra_args: [--init, hunter2]", "item 2"),
        ("docker_extra_args: [--memory]", "--memory: it has no value"),
        ("docker_extra_args: [--mount, 'type=tmpfs,dst=/t']", "`type=tmpfs`"),
        ("timeout: 1\nproxy: {enabled: true}", "`proxy.enabled`"),
    ] {
        let world = World::new().file(YAML, format!("terminal:\n  {lines}\n"));
        let refusal = world.refused(world.settings(hermes()).check_usable());
        assert_has(&refusal, &[named, "~/.hermes/config.yaml"]);
    }
    for (lines, named) in [
        ("docker_volumes: ['/a:/b:rshared']", "`rshared`"),
        ("container_cpu: many", "`terminal.container_cpu`"),
        ("docker_env: {A: hunter2\ntimeout: 1", "not valid YAML at line"),
    ] {
        assert_has(&terminal(lines).refusal(hermes()), &[named, "~/.hermes/config.yaml"]);
    }
    let world = World::new().file(".hermes/.env", "TERMINAL_TIMEOUT=soon");
    assert_has(&world.refusal(hermes()), &["`TERMINAL_TIMEOUT` in ~/.hermes/.env"]);
    assert_has(&world.file(YAML, "terminal: docker").refusal(hermes()), &["not a section"]);
}

#[test]
fn list_shows_the_keys_that_count_and_no_secret() {
    let arguments = "docker_extra_args: [-e, A=hunter2, -eB=hunter2, --env=C=hunter2, -e, USER]";
    let world =
        terminal(&format!("docker_env: {{D: hunter2}}\ndocker_orphan_reaper: off\n{arguments}"));
    let config = world.config(hermes());
    let list = config.list().unwrap();
    let shown = |key| list.iter().find(|it| it.key == key).map(ToString::to_string);
    assert_eq!([shown("image"), shown("mounts")], [None, None]);
    assert_eq!(shown("retention_seconds").unwrap(), "604800");
    assert_eq!(shown("terminal.docker_env").unwrap(), r#"{"D":"***"}"#);
    let masked = r#"["-e","A=***","-eB=***","--env=C=***","-e","USER"]"#;
    assert_eq!(shown("terminal.docker_extra_args").unwrap(), masked);

    let reaper = config.get("orphan_reaper").unwrap();
    assert_eq!((reaper.to_string(), reaper.origin), ("false".to_owned(), world.path(YAML)));
    assert_has(&world.refused(config.get("memory")), &["`terminal.container_memory`"]);
}
