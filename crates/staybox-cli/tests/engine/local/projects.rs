//! `--from`, and images that are built again.

use std::ops::Deref;

use crate::support::*;

const DEV: &str = "app/.devcontainer/devcontainer.json";

/// A fixture that also removes the images that it has built.
struct Builds(Fixture);

impl Builds {
    fn new() -> Self {
        Self(Fixture::new().with("orphan_reaper", "false"))
    }

    /// Writes a Dockerfile whose images can be told from other tests'.
    fn dockerfile(&self, path: &str, rest: &str) {
        self.write(path, format!("FROM {}\nLABEL test={}\n{rest}", image::BUSYBOX, self.owner()));
    }

    fn images(&self) -> Vec<String> {
        let filter = format!("--filter=label=test={}", self.owner());
        self.docker(["images", "--quiet", &filter]).succeeds().lines().map(Into::into).collect()
    }

    fn from(&self, script: &str) -> std::process::Command {
        self.staybox(["run", "--from=app", "-c", script])
    }

    /// A command for an embedded engine, which has the engine under test for its builder.
    fn embedded_beside(&self, verb: &str) -> std::process::Command {
        let engine = format!("--engine=embedded://{}/store", self.home().display());
        let mut command = self.staybox(verb.split(' ').chain([&*engine]));
        command.env("DOCKER_HOST", format!("unix://{}", engine_socket()));
        command
    }
}

impl Deref for Builds {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.0
    }
}

impl Drop for Builds {
    fn drop(&mut self) {
        if self.engine().is_embedded() {
            return;
        }
        let containers = self.containers().into_iter().map(|it| it.id);
        self.docker(["rm", "--force", "--volumes"]).args(containers).outcome();
        self.docker(["rmi", "--force"]).args(self.images()).outcome();
    }
}

fn dev_container(keys: &str) -> String {
    format!("{{\n  // A comment\n  \"image\": \"{}\",\n  {keys},\n}}", image::BUSYBOX)
}

#[test]
fn on_docker_an_image_is_built_for_the_embedded_engine_and_both_copies_are_swept() {
    let fx = Builds::new();
    let staybox = |verb: &str, rest: &[&str]| fx.embedded_beside(verb).args(rest).succeeds();
    fx.dockerfile("app/Dockerfile", "WORKDIR /srv\nCOPY name .");
    fx.write("app/name", "one");
    assert_eq!(staybox("run", &["--from=app", "-c", "pwd; cat name"]), "/srv\none");
    fx.write("app/name", "two");
    staybox("reset", &[]);
    staybox("reap", &[]);
    assert_eq!(staybox("run", &["cat", "name"]), "two");
    assert!(fx.containers().is_empty());
    assert_eq!(fx.images().len(), 1);

    staybox("rm", &["--purge"]);
    staybox("reap", &[]);

    assert_eq!((fx.images(), staybox("image ls", &["--json"]).trim()), (vec![], "[]"));
    assert_eq!(std::fs::read_dir(fx.home().join("store/sandboxes-1/notes")).unwrap().count(), 0);
}

#[test]
fn on_docker_a_build_is_copied_to_the_embedded_engine_only_if_it_has_changed() {
    let fx = Builds::new();
    fx.dockerfile("app/Dockerfile", "COPY name /");
    let copied = ["one", "one", "two"].map(|name| {
        fx.write("app/name", name);
        let mut run = fx.embedded_beside("run --ephemeral --from=app");
        let outcome = run.args(["cat", "/name"]).env("STAYBOX_LOG", "debug").outcome();
        assert_eq!(outcome.stdout, name, "{outcome:?}");
        outcome.stderr.contains("/get: 200")
    });
    assert_eq!(copied, [true, false, true]);
}

#[test]
fn on_docker_a_dockerfile_is_built_at_creation_and_reset_and_its_images_are_swept() {
    let fx = Builds::new();
    fx.dockerfile("app/Dockerfile", "WORKDIR /srv\nCOPY name .");
    fx.write("app/name", "one");
    let first = fx.from("pwd; cat name").outcome();
    assert!(first.stdout == "/srv\none" && first.stderr.contains("COPY name"), "{first:?}");

    fx.write("app/name", "two");
    fx.dockerfile("app/Dockerfile", "RUN echo it is broken; false");
    let warm = fx.from("cat name").outcome();
    assert_eq!((&*warm.stdout, &*warm.stderr), ("one", ""));
    let error = fx.staybox(["reset"]).refuses();
    assert!(error.contains("cannot build") && error.contains("it is broken"), "{error}");
    assert_eq!(fx.sh("cat name"), "one");

    fx.dockerfile("app/Dockerfile", "WORKDIR /srv\nCOPY name .");
    fx.staybox(["reset"]).succeeds();
    assert_eq!(fx.sh("cat name"), "two");
    let swept = || fx.staybox(["reap", "--json"]).json()["images"].as_array().unwrap().len();
    fx.staybox(["stop"]).succeeds();
    assert_eq!((swept(), fx.images().len()), (1, 1));
    fx.staybox(["rm"]).succeeds();
    assert_eq!((swept(), fx.images().len()), (1, 0));
}

#[test]
fn on_docker_a_compose_service_becomes_the_sandbox() {
    let fx = Builds::new();
    fx.dockerfile("app/Dockerfile", "ARG WORD\nENV BUILT=$WORD");
    let service = "services:\n  web:\n    build: {context: ., args: [WORD=built]}
    command: sh -c 'echo $$PLAIN >>/tmp/starts; sleep 600'
    environment: {PLAIN: plain, URL: 'a:${TOKEN}@b'}
    user: nobody\n    working_dir: /app\n    volumes: ['.:/app:ro']
    mem_limit: 64m\n    network_mode: none\n";
    fx.write("app/compose.yaml", service);
    let error = fx.from("true").env("TOKEN", "hunter2").refuses();
    assert!(error.contains("`-e TOKEN`") && fx.containers().is_empty(), "{error}");

    let script = "echo $BUILT $PLAIN $URL $(whoami) $PWD $(ls /sys/class/net); ls compose.yaml";
    let said = fx.from(script).args(["-e", "TOKEN=hunter2"]).succeeds();
    assert_eq!(said, "built plain a:hunter2@b nobody /app lo\ncompose.yaml");
    let inspected = fx.inspect(&fx.container().name);
    assert_eq!(inspected["HostConfig"]["Memory"], 64 << 20);
    assert!(!inspected.to_string().contains("hunter2"));

    let starts = || fx.staybox(["run", "cat", "/tmp/starts"]).outcome();
    eventually("it has started", || starts().stdout == "plain\n");
    fx.staybox(["stop"]).succeeds();
    eventually("it has started again", || starts().stdout == "plain\nplain\n");
    assert_eq!(starts().stderr, "");
}

#[test]
fn set_up_runs_once_among_many_openers_and_again_if_it_was_cut_short() {
    let fx = Builds::new();
    let keys = r#""remoteEnv": {"PATH": "/first:${containerEnv:PATH}"}, "userEnvProbe": "none",
        "onCreateCommand": ["sh", "-c", "echo ${PATH%%:*} >>log"],
        "postCreateCommand": "echo begun >>log; until [ -e go ]; do sleep 0.05; done; echo ended >>log""#;
    fx.write(DEV, dev_container(keys));
    let open = || fx.here("app", "cat log").arg("--from=.").start();
    let log = || std::fs::read_to_string(fx.home().join("app/log")).unwrap_or_default();
    let killed = open();
    eventually("set-up has begun", || log() == "/first\nbegun\n");
    drop(killed);

    // The file is not read again.
    fx.write(DEV, "broken");
    let openers = [open(), open(), open()];
    eventually("it has begun again", || log() == "/first\nbegun\nbegun\n");
    fx.write("app/go", "");
    for opener in openers {
        assert_eq!(opener.finish().stdout, "/first\nbegun\nbegun\nended\n");
    }
    fx.staybox(["stop", "--here"]).current_dir(fx.home().join("app")).succeeds();
    std::fs::remove_dir_all(fx.home().join("state")).unwrap();
    assert_eq!(open().finish().stdout, "/first\nbegun\nbegun\nended\n");
}

#[test]
fn a_failed_set_up_is_an_error_once_and_leaves_a_sandbox_to_look_at() {
    let fx = Builds::new();
    let keys = r#""postCreateCommand": "echo try >>/tries; echo no such package; exit 3",
                  "postStartCommand": "touch /started", "features": {"node": {}}"#;
    fx.write(DEV, dev_container(keys));
    assert!(fx.from("true").refuses().contains("--from-skip features"));
    let error = fx.from("true").arg("--from-skip=features").refuses();
    assert!(error.contains("status 3") && error.contains("caused by: no such package"), "{error}");
    let outcome = fx.staybox(["run", "-c", "cat /tries; ls /started"]).outcome();
    assert!(outcome.stdout == "try\n" && outcome.stderr.contains("`postCreateCommand` failed"));
}

#[test]
fn an_edited_file_gives_a_swept_sandbox_no_more_than_it_had() {
    let fx = Builds::new();
    let compose = |keys| {
        fx.write(
            "app/compose.yaml",
            format!("services: {{web: {{image: '{}', {keys}}}}}", image::BUSYBOX),
        )
    };
    compose("network_mode: none, volumes: ['.:/app:ro']");
    fx.from("true").succeeds();
    fx.staybox(["snapshot", "save", "old"]).succeeds();
    compose("volumes: ['.:/app']");
    let mut errors = vec![fx.staybox(["update", "--sudo"]).refuses()];
    fx.remove_container(&fx.container().name);
    errors.push(fx.from("true").refuses());
    errors.push(fx.staybox(["snapshot", "restore", "old"]).refuses());
    errors.push(fx.staybox(["fork", "child", "--snapshot=old"]).refuses());
    fx.staybox(["snapshot", "rm", "old"]).succeeds();
    for error in errors {
        assert!(error.contains("asks for more") && error.contains("staybox reset"), "{error}");
    }
    fx.staybox(["reset"]).succeeds();
    assert_eq!(fx.sh("touch /app/new; ls /sys/class/net"), "lo");
}

#[test]
fn on_docker_a_rebuilt_tag_is_drift_in_status_and_at_a_wake_but_costs_a_warm_command_nothing() {
    let (fx, proxy) = (Builds::new(), Proxy::watching());
    let tag = format!("localhost/{}", fx.owner());
    let build = |word: &str| {
        fx.dockerfile("app/Dockerfile", &format!("ENV WORD={word}"));
        fx.docker(["build", "--tag", &tag, "app"]).succeeds();
    };
    let staybox = |args: &[&str]| {
        let mut command = fx.staybox(args);
        command.env("STAYBOX_ENGINE", proxy.url());
        command
    };
    let run = ["run", "--image", &tag, "--mount=app:/app", "-c", "echo $WORD"];
    build("one");
    staybox(&run).succeeds();
    assert_eq!(staybox(&["status", "--json"]).json()["drift"], serde_json::json!([]));
    staybox(&["up", "--task=second", "--image", &tag]).succeeds();
    proxy.take_calls();
    staybox(&["ls"]).succeeds();
    let calls = proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| call.contains("/images/")).count(), 1, "{calls:?}");
    staybox(&["rm", "--purge", "second"]).succeeds();

    build("two");
    proxy.take_calls();
    assert_eq!((staybox(&run).succeeds(), proxy.take_calls()), ("one".into(), vec![]));
    assert!(staybox(&["status"]).succeeds().contains("has changed"));
    staybox(&["stop"]).succeeds();
    let woken = staybox(&run).outcome();
    assert!(woken.stdout == "one\n" && woken.stderr.contains("has changed"), "{woken:?}");
    staybox(&["stop"]).succeeds();
    assert_eq!(staybox(&run).env("STAYBOX_ON_DRIFT", "recreate").succeeds(), "two");
}
