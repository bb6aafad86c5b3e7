use super::*;
use crate::model::spec::project::Step;

fn lines(steps: &[Step]) -> Vec<String> {
    steps.iter().map(|step| format!("{}: {}", step.key, step.argv.join("|"))).collect()
}

#[test]
fn a_dev_container_is_taken_whole() {
    let text = r#"{
        "name": "App",
        "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"V": "${localEnv:V:3}"}},
        "features": {},
        "customizations": {"vscode": {"settings": {"x": "${localEnv:UNSET}"}}},
        "forwardPorts": [8000],
        "containerUser": "root",
        "remoteUser": "dev",
        "containerEnv": {"AT": "${containerWorkspaceFolder}", "NAME": "${localWorkspaceFolderBasename}"},
        "remoteEnv": {"PATH": "${containerEnv:PATH}:/x", "GONE": null},
        "runArgs": ["--init", "--network=none", "--memory", "1g", "--cpus=2", "-e", "A=b=c"],
        "mounts": ["source=${localWorkspaceFolder}/data,target=/data,type=bind,readonly"],
        "postCreateCommand": {"a": "echo ${HOME}", "b": ["make", "a b"]},
        "onCreateCommand": ["first"],
        "updateContentCommand": "",
        "postStartCommand": "serve",
    }"#;
    let world = World::with(DEV, text).and(".devcontainer/Dockerfile", "FROM a");
    let world = world.mounting("app", "/workspace", false);
    let found = world.read();
    assert_eq!(world.built(), ["~/app/.devcontainer/Dockerfile", "~/app"]);
    assert_eq!(pairs(&found.build.unwrap().arguments), ["V=3"]);
    assert_eq!([found.user.unwrap(), found.directory.unwrap()], ["dev", "/workspace"]);
    assert_eq!(pairs(&found.variables), ["A=b=c", "AT=/workspaces/app", "NAME=app"]);
    assert_eq!(pairs(&found.remote_variables), ["PATH=${containerEnv:PATH}:/x"]);
    assert_eq!(
        found.limits,
        Limits { millicpus: Some(2000), memory_bytes: Some(1 << 30), pids: None }
    );
    assert!(found.offline && found.login && found.warnings.is_empty());
    assert_eq!(world.mounts(), ["~/app/data:/data:ro", "~/app:/workspaces/app"]);
    let setup = [
        "onCreateCommand: first",
        "postCreateCommand: /bin/sh|-c|echo ${HOME}",
        "postCreateCommand: make|a b",
    ];
    assert_eq!(lines(&found.setup), setup);
    assert_eq!(lines(&found.start), ["postStartCommand: /bin/sh|-c|serve"]);
    assert_eq!(world.skipping("postCreateCommand").read().setup.len(), 1);
}

#[test]
fn the_project_is_mounted_only_if_the_user_or_the_file_says_so() {
    let world = World::dev(r#""workspaceFolder": "/src""#);
    assert!(world.mounts().is_empty());
    assert_eq!(world.mounting("app", "/workspace", true).mounts(), ["~/app:/src:ro"]);
    let mount = r#""workspaceMount": "source=${localWorkspaceFolder},target=/src,type=bind""#;
    assert_eq!(World::dev(mount).mounts(), ["~/app:/src"]);
}

#[test]
fn it_can_name_one_service_of_a_compose_file() {
    let dev = |more: &str| {
        format!(
            r#"{{"dockerComposeFile": ["../compose.yaml", "more.yml"], "service": "web", {more}}}"#
        )
    };
    let world = World::with(
        DEV,
        dev(r#""workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}""#),
    )
    .and("compose.yaml", "services: {web: {build: ., command: serve, user: u}}")
    .and(".devcontainer/more.yml", "services: {web: {volumes: ['..:/workspaces:cached']}}")
    .and("Dockerfile", "FROM a");
    assert_eq!(world.built(), ["~/app/Dockerfile", "~/app"]);
    assert_eq!(world.mounts(), ["~/app:/workspaces/app"]);
    assert_eq!(
        (world.read().command.unwrap(), world.read().user.unwrap()),
        (vec!["serve".into()], "u".into())
    );

    let world = world.and(".devcontainer/more.yml", "services: {db: {image: d}}");
    world.assert_refused(&["`services`", "`db` would not run"]);
    let world = world.and(DEV, dev(r#""runServices": ["web"], "overrideCommand": true"#));
    assert_eq!(world.read().command, None);
}

#[test]
fn what_widens_or_cannot_be_kept_is_refused_by_name() {
    for (keys, parts) in [
        (r#""initializeCommand": "touch x""#, &["`initializeCommand`", "on the host"][..]),
        (r#""privileged": true, "capAdd": ["SYS_PTRACE"]"#, &["`privileged`", "`capAdd`"]),
        (r#""securityOpt": ["seccomp=unconfined"]"#, &["`securityOpt`"]),
        (r#""features": {"node:1": {}}"#, &["`features`", "`node:1`", "--from-skip features"]),
        (
            r#""runArgs": ["--privileged", "--read-only", "--cap-add", "X"]"#,
            &["`--privileged`", "`--read-only`", "`--cap-add`"],
        ),
        (
            r#""runArgs": ["-v", "/:/host", "--net=host", "-e", "TOKEN"]"#,
            &["`/` is outside", "--network host", "`TOKEN`"],
        ),
        (
            r#""mounts": [{"type": "bind", "source": "${localWorkspaceFolder}/..", "target": "/x"}]"#,
            &["`mounts`", "outside"],
        ),
        (r#""mounts": ["type=bind,src=${localEnv:HOME}/.ssh,dst=/x"]"#, &["`mounts`", "`HOME`"]),
        (r#""remoteEnv": {"A": "${env:TOKEN}"}"#, &["`remoteEnv`", "`TOKEN`"]),
        (r#""postCreateCommand": "echo ${localEnv:TOKEN}""#, &["`postCreateCommand`", "`TOKEN`"]),
        (r#""containerEnv": {"A": "\u0000TOKEN\u0000"}"#, &["NUL"]),
        (
            r#""build": {"dockerfile": "devcontainer.json", "context": "../.."}"#,
            &["`build`", "outside"],
        ),
        (
            r#""build": {"dockerfile": "devcontainer.json", "options": ["--network=host"]}"#,
            &["`options`"],
        ),
        (r#""dockerComposeFile": "../../private/Dockerfile", "service": "a""#, &["outside"]),
        (r#""workspaceFolder": "relative""#, &["`workspaceFolder`"]),
        (r#""somethingNew": 1"#, &["`somethingNew`"]),
    ] {
        World::dev(keys).assert_refused(parts);
    }
    let skipping =
        World::dev(r#""runArgs": ["--privileged", "--network", "none"]"#).skipping("runArgs");
    assert!(skipping.read().offline);
}

#[test]
fn a_remote_variable_can_use_the_containers() {
    let container = [("PATH".to_owned(), "/bin".to_owned())].into();
    let text = "${containerEnv:PATH}:${containerEnv:NONE}:${containerEnv:NONE:a:b}:${OTHER}";
    assert_eq!(with_container_variables(text, &container).unwrap(), "/bin::a:b:${OTHER}");
}
