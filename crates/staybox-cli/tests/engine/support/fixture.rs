//! One test's world: an owner and a home of its own, emptied when the test ends.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use staybox::Builder;
use tempfile::TempDir;

use super::engine::{rows_of, stage_settings};
use super::{Engine, PrivateDocker, Run, Seen, cluster, eventually, image};

/// The `staybox` command.
pub fn binary() -> PathBuf {
    std::env::var_os("STAYBOX_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_staybox").into()).into()
}

/// The path at which the Docker or Podman under test listens.
pub fn engine_socket() -> String {
    let url = std::env::var("STAYBOX_ENGINE").unwrap();
    url.strip_prefix("unix://").expect("this test needs an engine on a Unix socket").to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Link,
    Bridge,
}

pub struct Fixture {
    owner: String,
    home: TempDir,
    engine: Option<Engine>,
    settings: BTreeMap<String, String>,
}

impl Fixture {
    /// On the engine under test, with the Debian image and the default transport.
    pub fn new() -> Self {
        let engine = Engine::under_test();
        let fixture =
            Self::at(Some(engine), &std::env::var("STAYBOX_ENGINE").expect("STAYBOX_ENGINE"));
        stage_settings().iter().fold(fixture, |fixture, (key, value)| fixture.with(key, value))
    }

    /// With an engine's address at which nothing listens.
    pub fn offline() -> Self {
        let fixture = Self::at(None, "");
        let url = format!("unix://{}/no-engine.sock", fixture.home().display());
        fixture.with("engine", &url)
    }

    /// On an engine that the test may stop.
    pub fn on(docker: &PrivateDocker) -> Self {
        // Its containers go with the engine, which may be down by the time this is dropped.
        Self::at(None, &docker.url()).with("image", image::BUSYBOX)
    }

    /// A fixture for each transport that the engine has.
    pub fn each_transport() -> impl Iterator<Item = Self> {
        let link = Engine::under_test().has_link().then(Self::new);
        let all = link.into_iter().chain([Self::new().with("transport", "bridge")]);
        all.inspect(|fixture| eprintln!("over the {:?}", fixture.transport()))
    }

    fn at(engine: Option<Engine>, url: &str) -> Self {
        let owner = format!("test-{:012x}", fastrand::u64(..1 << 48));
        let home = tempfile::Builder::new().prefix("staybox-").tempdir().unwrap();
        Self { owner: owner.clone(), home, engine, settings: BTreeMap::new() }
            .with("owner", &owner)
            .with("engine", url)
            .with("image", image::DEBIAN)
    }

    /// Gives a setting to every command and builder, as configuration rather than as a flag.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.settings.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Unique. The fixture also sees, and removes, the sandboxes of owners that contain it.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// `STAYBOX_HOME`, and the `HOME` and working directory of commands.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn engine(&self) -> Engine {
        self.engine.unwrap_or(Engine::Docker)
    }

    /// The one that staybox should choose.
    pub fn transport(&self) -> Transport {
        let forced = self.settings.get("transport").is_some_and(|it| it == "bridge");
        if forced || !self.engine().has_link() { Transport::Bridge } else { Transport::Link }
    }

    /// Any program, with the fixture's settings in an otherwise clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let needed = |name: &OsString| {
            let name = name.to_string_lossy();
            ["PATH", "TMPDIR"].contains(&&*name)
                || ["KUBE", "STAYBOX_KUBE"].iter().any(|prefix| name.starts_with(prefix))
        };
        let settings = self.settings.iter();
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| needed(name)))
            .envs([("HOME", self.home()), ("STAYBOX_HOME", self.home())])
            .envs(settings.map(|(key, value)| (format!("STAYBOX_{}", key.to_uppercase()), value)))
            .current_dir(self.home());
        command
    }

    pub fn staybox<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(binary());
        command.args(args);
        command
    }

    /// Runs a script in the default task, which must succeed, and gives its trimmed stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.staybox(["run", "-c", script]).succeeds()
    }

    /// A value for `PATH` that finds a shell script under this name before anything else.
    pub fn path_with_script(&self, name: &str, script: &str) -> String {
        let directory = self.home().join("bin");
        // Were this process to write it, another test's fork could hold it open, and busy.
        let install =
            r#"mkdir -p "$0" && printf '#!/bin/sh\n%s\n' "$2" >"$0/$1" && chmod +x "$0/$1""#;
        self.command("sh").args(["-c", install]).arg(&directory).args([name, script]).succeeds();
        format!("{}:{}", directory.display(), std::env::var("PATH").unwrap())
    }

    pub fn builder(&self) -> Builder {
        let builder = Builder::default().home(self.home());
        self.settings.iter().fold(builder, |builder, (key, value)| builder.configure(key, value))
    }

    /// The `docker` command, aimed at this fixture's Docker or Podman.
    pub fn docker<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command("docker");
        command.env("DOCKER_HOST", &self.settings["engine"]).args(args);
        command
    }

    pub fn kubectl<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command("kubectl");
        command.args(self.settings.get("kubernetes_namespace").map(|name| format!("-n={name}")));
        command.args(args);
        command
    }

    /// This fixture's containers, in any state.
    #[track_caller]
    pub fn containers(&self) -> Vec<Seen> {
        self.try_containers().unwrap()
    }

    /// Its only container.
    #[track_caller]
    pub fn container(&self) -> Seen {
        let mut all = self.containers();
        assert_eq!(all.len(), 1, "expected one container: {all:?}");
        all.remove(0)
    }

    /// The names of its workspace volumes.
    #[track_caller]
    pub fn workspaces(&self) -> Vec<String> {
        self.try_workspaces().unwrap()
    }

    /// All that the engine's tool tells of a container: `docker inspect`'s object, or the pod.
    #[track_caller]
    pub fn inspect(&self, name: &str) -> serde_json::Value {
        match self.engine() {
            Engine::Kubernetes => self.kubectl(["get", "pod", name, "--output=json"]).json(),
            _ => self.docker(["container", "inspect", name]).json()[0].take(),
        }
    }

    #[track_caller]
    pub fn labels(&self, name: &str) -> serde_json::Value {
        let mut all = self.inspect(name);
        if self.engine() != Engine::Kubernetes {
            return all["Config"]["Labels"].take();
        }
        // Values that a pod's label cannot hold are in annotations.
        let mut labels = all["metadata"]["labels"].take();
        for (key, value) in all["metadata"]["annotations"].as_object().into_iter().flatten() {
            labels[key] = value.clone();
        }
        labels
    }

    /// Ends it with no warning. It stays, stopped.
    #[track_caller]
    pub fn kill_container(&self, name: &str) {
        match self.engine() {
            Engine::Kubernetes => cluster::kill(&self.inspect(name)).succeeds(),
            _ => self.docker(["kill", name]).succeeds(),
        };
        eventually("it has stopped", || {
            !self.containers().iter().any(|it| it.name == name && it.is_running())
        });
    }

    /// Removes it behind staybox's back, and returns once it is gone.
    #[track_caller]
    pub fn remove_container(&self, name: &str) {
        match self.engine() {
            Engine::Kubernetes => self.kubectl(["delete", "pod", name, "--now"]).succeeds(),
            _ => self.docker(["rm", "--force", "--volumes", name]).succeeds(),
        };
    }

    fn try_containers(&self) -> Result<Vec<Seen>, String> {
        let mut listing = match self.engine() {
            Engine::Kubernetes => {
                // A pod's phase lags the end of its container.
                let ended = "{.status.containerStatuses[0].state.terminated.exitCode}";
                self.list(
                    "pods",
                    &format!("{{.metadata.name}} {{.metadata.uid}} {{.status.phase}} {ended}"),
                )
            }
            _ => {
                let format = r#"--format={{.Label "staybox.owner"}} {{.Names}} {{.ID}} {{.State}}"#;
                self.docker(["ps", "--all", "--no-trunc", "--filter=label=staybox.owner", format])
            }
        };
        let seen = |row: Vec<String>| {
            let state = match row[2].to_lowercase().as_str() {
                _ if row.get(3).is_some_and(|code| !code.is_empty()) => "exited".to_owned(),
                "succeeded" | "failed" | "stopped" => "exited".to_owned(),
                "pending" => "created".to_owned(),
                other => other.to_owned(),
            };
            Seen { name: row[0].clone(), id: row[1].clone(), state }
        };
        Ok(rows_of(&self.owner, &mut listing)?.into_iter().map(seen).collect())
    }

    fn try_workspaces(&self) -> Result<Vec<String>, String> {
        let mut listing = match self.engine() {
            Engine::Kubernetes => self.list("persistentvolumeclaims", "{.metadata.name}"),
            _ => {
                let format = r#"--format={{.Label "staybox.owner"}} {{.Name}}"#;
                self.docker(["volume", "ls", "--filter=label=staybox.owner", format])
            }
        };
        Ok(rows_of(&self.owner, &mut listing)?.concat())
    }

    fn list(&self, resource: &str, columns: &str) -> Command {
        let row = format!(r#"{{.metadata.labels.staybox\.owner}} {columns}{{"\n"}}"#);
        self.kubectl(["get", resource, &format!("-ojsonpath={{range .items[*]}}{row}{{end}}")])
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let Some(engine) = self.engine else { return };
        let containers = self.try_containers().unwrap_or_default();
        let containers: Vec<_> = containers.into_iter().map(|it| it.name).collect();
        let workspaces = self.try_workspaces().unwrap_or_default();
        let (remove_containers, remove_workspaces) = match engine {
            Engine::Kubernetes => (
                self.kubectl(["delete", "pod", "--now", "--wait=false"]),
                self.kubectl(["delete", "persistentvolumeclaim", "--wait=false"]),
            ),
            _ => (self.docker(["rm", "--force", "--volumes"]), self.docker(["volume", "rm"])),
        };
        for (mut remove, names) in
            [(remove_containers, containers), (remove_workspaces, workspaces)]
        {
            if !names.is_empty() {
                remove.args(names).outcome();
            }
        }
    }
}
