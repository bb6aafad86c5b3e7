//! One test's world: an owner and a home of its own, emptied when the test ends.

mod behind;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use staybox::Builder;
use tempfile::TempDir;

use super::engine::stage_settings;
use super::{Engine, PrivateDocker, Run, image};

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
    /// What has to live as long as the fixture does.
    held: Mutex<Vec<Box<dyn Send>>>,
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
        Self {
            owner: owner.clone(),
            home,
            engine,
            settings: BTreeMap::new(),
            held: Mutex::default(),
        }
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
}
