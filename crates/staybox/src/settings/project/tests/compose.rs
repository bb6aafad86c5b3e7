use super::*;

#[test]
fn a_service_is_taken_whole() {
    let text = r#"
version: "3.8"
x-common: &common
  restart: unless-stopped
  user: 1000:1000
services:
  web:
    <<: *common
    build: {context: ./src, dockerfile: Other, target: dev, args: [A=1, "B=${TAG}"]}
    container_name: web
    command: serve --name 'a b' $$HOME
    env_file: [vars, {path: absent, required: false}]
    environment: {PORT: 80, ON: yes, MODE: 0755, LATER: "${TAG}-${NONE:-d}"}
    working_dir: /app
    network_mode: none
    shm_size: 2gb
    pids_limit: 50
    deploy: {resources: {limits: {cpus: "0.5", memory: 512M}}}
    ports: ["${UNSET}:80"]
    volumes: [".:/app:cached", {type: bind, source: ./src, target: /src, read_only: true}]
    privileged: false
    security_opt: ["no-new-privileges:true"]
  tools: {image: other, profiles: [debug]}
"#;
    let world = World::with("compose.yaml", text).and("src/Other", "FROM a");
    let world = world.and(".env", "TAG=v1").and("vars", "PORT=1\nURL=${PORT}/${TAG}");
    let found = world.read();
    assert_eq!(world.built(), ["~/app/src/Other", "~/app/src"]);
    let build = found.build.unwrap();
    assert_eq!(
        (pairs(&build.arguments), build.target),
        (vec!["A=1".into(), "B=v1".into()], Some("dev".into()))
    );
    assert_eq!(found.command.unwrap(), ["serve", "--name", "a b", "$HOME"]);
    assert_eq!(
        pairs(&found.variables),
        ["LATER=v1-d", "MODE=0755", "ON=yes", "PORT=80", "URL=1/v1"]
    );
    assert_eq!([found.user.unwrap(), found.directory.unwrap()], ["1000:1000", "/app"]);
    assert_eq!((found.offline, found.shm_bytes), (true, Some(2 << 30)));
    let limits = Limits { millicpus: Some(500), memory_bytes: Some(512 << 20), pids: Some(50) };
    assert_eq!(found.limits, limits);
    assert_eq!(world.mounts(), ["~/app:/app", "~/app/src:/src:ro"]);
    assert!(found.warnings.concat().contains("`ports` in "), "{:?}", found.warnings);
}

#[test]
fn an_override_file_is_laid_over_the_first() {
    let over = "services: {web: {network_mode: none, environment: [B=2], volumes: ['.:/app:ro']}}";
    let world = World::service("environment: [A=1], volumes: ['.:/app']")
        .and("compose.override.yaml", over);
    assert!(world.read().offline);
    assert_eq!(pairs(&world.read().variables), ["A=1", "B=2"]);
    assert_eq!(world.mounts(), ["~/app:/app:ro"]);
    let reset = "services: {web: {volumes: !reset []}}";
    world.and("compose.override.yaml", reset).assert_refused(&["reset"]);
}

#[test]
fn substitution_follows_the_specification() {
    let value = |text: &str| {
        let world =
            World::service(&format!("environment: {{V: '{text}'}}")).and(".env", "SET=s\nEMPTY=");
        world.try_read().map(|found| found.variables["V"].clone()).ok()
    };
    for (text, meant) in [
        ("$SET ${SET}x $$SET $ $1", "s sx $SET $ $1"),
        ("${EMPTY:-d} ${EMPTY-d} ${NONE-d} ${NONE:-${NONE:-$SET}}", "d  d s"),
        ("${SET:+o} ${EMPTY:+o} ${EMPTY+o} ${NONE+o} ${SET:?m}", "o  o  s"),
    ] {
        assert_eq!(value(text).as_deref(), Some(meant), "{text}");
    }
    let deep = "${A:-".repeat(5000) + &"}".repeat(5000);
    for text in ["${SET", "${}", "${SET/a/b}", "${SET:}", "${SETé}", "${EMPTY:?m}", "$NONE", &deep]
    {
        assert_eq!(value(text), None, "{text}");
    }
    let doubling: String = (0..40).map(|_| "A=${A}${A}\n").collect();
    World::service("").and(".env", format!("A=x\n{doubling}")).assert_refused(&["over 128 KiB"]);
}

#[test]
fn a_variable_of_the_hosts_needs_a_grant_and_is_then_not_stored() {
    for keys in ["environment: [TOKEN]", "environment: {TOKEN: }", "environment: {A: 'x$TOKEN'}"] {
        World::service(keys).assert_refused(&[
            "`environment`",
            "host's variable `TOKEN`",
            "`-e TOKEN`",
        ]);
    }
    let world = World::service("environment: {A: 'x$TOKEN'}").giving("TOKEN", "hunter2");
    let stored = &world.read().variables["A"];
    assert!(!stored.contains("hunter2"));
    assert_eq!(
        (fill(stored, &world.variables).unwrap(), fill(stored, &[])),
        ("xhunter2".into(), Err("TOKEN"))
    );
    World::service("build: {args: [TOKEN]}")
        .and("Dockerfile", "")
        .assert_refused(&["`build`", "`TOKEN`"]);
    assert!(
        World::service("environment: {A: $TOKEN}").giving("A", "mine").read().variables.is_empty()
    );
}

#[test]
fn what_widens_or_cannot_be_kept_is_refused_by_name() {
    for (keys, parts) in [
        ("privileged: true", &["`privileged`", "--from-skip privileged"][..]),
        ("cap_add: [SYS_ADMIN], pid: host", &["`cap_add`", "`pid`", "--from-skip cap_add,pid"]),
        ("volumes: ['/var/run/docker.sock:/s']", &["`volumes`", "docker.sock:/s` grants"]),
        ("volumes: ['..:/up']", &["`~` is outside"]),
        (
            "volumes: ['data:/data', /anonymous]",
            &["`/data` is a volume", "`/anonymous` is a volume"],
        ),
        ("volumes: ['.:/.staybox']", &["nothing can be mounted"]),
        ("build: ../private", &["`build`", "`~/private/Dockerfile` is outside"]),
        (
            "build: {context: ../private, dockerfile: ../app/compose.yaml}",
            &["`~/private` is outside"],
        ),
        ("build: {network: host, ssh: [default]}", &["`network` is not", "`ssh` is not"]),
        ("env_file: ../private/Dockerfile", &["`env_file`", "outside"]),
        ("network_mode: host", &["`network_mode`", "`--network host` grants"]),
        ("runtime: runsc", &["`--runtime runsc` grants"]),
        ("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}", &["--gpus"]),
        (
            "read_only: true, cap_drop: [ALL], cpuset: '0'",
            &["`read_only`", "`cap_drop`", "`cpuset`"],
        ),
        ("security_opt: ['seccomp=own.json']", &["`security_opt`"]),
        ("mem_limit: lots", &["`mem_limit`", "not a size"]),
        ("netwrok_mode: none", &["`netwrok_mode`"]),
    ] {
        World::service(keys).assert_refused(parts);
    }
    let internal = "services: {web: {image: i}}\nnetworks: {default: {internal: true}}";
    World::with("compose.yaml", internal).assert_refused(&["`internal` of the network `default`"]);
    let two = "services: {web: {image: i}, db: {image: d}}";
    World::with("compose.yaml", two).assert_refused(&["several `services` (`db`, `web`)"]);
}

#[test]
fn a_flag_grants_no_more_than_it_says() {
    let world = |keys| World::service(keys).mounting("private", "/mnt", true);
    assert_eq!(world("volumes: ['../private:/x:ro']").mounts(), ["~/private:/x:ro"]);
    assert_eq!(world("build: ../private").built(), ["~/private/Dockerfile", "~/private"]);
    world("volumes: ['../private:/x']").assert_refused(&["only granted for reading"]);
    World::service("volumes: ['.:/app']")
        .mounting("app", "/w", true)
        .assert_refused(&["only granted"]);
    let skipping = World::service("volumes: ['/etc:/e', '.:/app']").skipping("volumes");
    assert_eq!(skipping.mounts(), ["~/app:/app"]);
}
