//! Gathers what the caller asks for.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::notice::{Notice, Notifier};
use crate::lifecycle::context::Context;
use crate::settings::{Arguments, Config, Variable};

/// Says which sandbox is meant, and how it should be made.
///
/// Whatever is not set here comes from `STAYBOX_*` variables, then from `config.toml`, then from
/// the defaults. No setter fails: a bad value is reported when the builder is used.
///
/// The image, mounts, network, user and limits given here stick to the task, as command-line
/// flags do: later callers need only name it.
///
/// ```
/// let builder = staybox::Builder::default()
///     .task("fix-login")
///     .mount("~/src/app:/workspace")
///     .network("none")
///     .set("lifetime_seconds", "10m");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) notifier: Notifier,
    pub(crate) arguments: Arguments,
}

impl Builder {
    /// Names the task. Every process that names it gets the same sandbox.
    pub fn task(self, name: impl Into<String>) -> Self {
        self.set("task", name)
    }

    /// Names the profile: a set of tasks, with its own section in `config.toml`.
    pub fn profile(self, name: impl Into<String>) -> Self {
        self.set("profile", name)
    }

    /// Names the owner, in place of the login name.
    pub fn owner(self, name: impl Into<String>) -> Self {
        self.set("owner", name)
    }

    /// Chooses the engine: a URL, `docker`, `podman` or `kubernetes`.
    pub fn engine(self, engine: impl Into<String>) -> Self {
        self.set("engine", engine)
    }

    /// Chooses the image. `host` is the host's own `/usr`, and needs no registry.
    pub fn image(self, image: impl Into<String>) -> Self {
        self.set("image", image)
    }

    /// Chooses the image's platform, such as `linux/amd64`. On Kubernetes it chooses the nodes.
    pub fn platform(self, platform: impl Into<String>) -> Self {
        self.set("platform", platform)
    }

    /// Makes the sandbox from a Dockerfile, a Compose file with one service, a
    /// `devcontainer.json`, or a folder that holds one. This is the key `from`.
    pub fn project(self, path: impl AsRef<std::path::Path>) -> Self {
        self.set("from", path.as_ref().to_string_lossy())
    }

    /// Chooses the network: `bridge`, `none`, or a network's name.
    pub fn network(self, network: impl Into<String>) -> Self {
        self.set("network", network)
    }

    /// Lets the sandbox reach `HOST[:PORT]`, and nothing that no rule allows. The host is a name,
    /// `*.example.com`, an address, a range, `@public`, or a set from `config.toml`. The ports are 80
    /// and 443 unless one is given. Rules given here replace the configured ones.
    pub fn allow(self, rule: impl Into<String>) -> Self {
        self.add("allow", rule.into())
    }

    /// Takes `NAME@HOST[:PORT][,…]`. Commands get a placeholder in the variable `NAME`, and their
    /// HTTPS requests to those hosts, which this [allows](Self::allow), get this process's value.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        self.add("secrets", secret.into())
    }

    /// Adds to the list that earlier calls have made.
    fn add(self, key: &str, item: String) -> Self {
        let earlier = self.arguments.flags.iter().rfind(|(name, _)| name == key).map(|it| &it.1);
        let as_list = |text: &String| serde_json::from_str(text).unwrap_or(vec![text.clone()]);
        let mut items = earlier.map(as_list).unwrap_or_default();
        items.push(item);
        let mut builder = self;
        builder.arguments.flags.retain(|(name, _)| name != key);
        builder.set(key, serde_json::Value::from(items).to_string())
    }

    /// Sets the sandbox's default user: `NAME|UID[:GROUP|GID]`, or `host` for the caller's ids.
    pub fn user(self, user: impl Into<String>) -> Self {
        self.set("user", user)
    }

    /// Runs this caller's commands as `user`, whoever the sandbox's default user is. If this
    /// caller creates the sandbox, `user` also becomes its default user.
    pub fn command_user(mut self, user: impl Into<String>) -> Self {
        self.arguments.command_user = Some(user.into());
        self
    }

    /// Adds a mount, as `HOST:PATH[:ro]`. Mounts given here replace the configured ones.
    pub fn mount(mut self, mount: impl Into<String>) -> Self {
        self.arguments.mounts.push(mount.into());
        self
    }

    /// Gives every command a variable. It is never stored in the container's configuration.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.arguments.variables.push(Variable::Set(name.into(), value.into()));
        self
    }

    /// Gives every command this process's variable `name`, if it has one.
    pub fn forward_env(mut self, name: impl Into<OsString>) -> Self {
        self.arguments.variables.push(Variable::Forward(name.into()));
        self
    }

    /// Gives every command the variables in a `.env` file. [`env`](Self::env) and
    /// [`forward_env`](Self::forward_env) win over it.
    pub fn env_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.arguments.env_files.push(path.into());
        self
    }

    /// Limits the sandbox to this many CPUs. Zero is no limit.
    pub fn cpus(self, cpus: f64) -> Self {
        self.set("cpus", cpus.to_string())
    }

    /// Limits the sandbox's memory. Zero is no limit.
    pub fn memory(self, bytes: u64) -> Self {
        self.set("memory", bytes.to_string())
    }

    /// Limits the sandbox's processes and threads. Zero is no limit.
    pub fn pids(self, count: u64) -> Self {
        self.set("pids", count.to_string())
    }

    /// Sets the size of `/dev/shm`. What is used of it counts against the memory limit.
    pub fn shm_size(self, bytes: u64) -> Self {
        self.set("shm_size", bytes.to_string())
    }

    /// Says where commands start, and relative paths begin. `image` is the image's `WORKDIR`.
    pub fn workdir(self, path: impl Into<String>) -> Self {
        self.set("workdir", path)
    }

    /// Gives commands the variables that a login shell would get from `/etc/profile`, `~/.profile`
    /// and `~/.bashrc`.
    pub fn login(self, on: bool) -> Self {
        self.set("login", on.to_string())
    }

    /// Lets a plain user become root with `sudo`, whether or not the image has it.
    pub fn sudo(self, on: bool) -> Self {
        self.set("sudo", on.to_string())
    }

    /// Runs a script, as a job, each time that the container starts. It is stored with the
    /// container, so it must hold no secret.
    pub fn on_start(self, script: impl Into<String>) -> Self {
        self.set("on_start", script)
    }

    /// Sets the timeout of commands that have none of their own. Zero is none.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set("timeout_seconds", timeout.as_secs_f64().to_string())
    }

    /// Sets the timeout that applies if `timeout_seconds` is set nowhere, not even to zero.
    pub fn default_timeout(mut self, timeout: Duration) -> Self {
        self.arguments.default_timeout = Some(timeout);
        self
    }

    /// Makes the sandbox private to this process, and gone when it is closed or the process ends.
    pub fn ephemeral(self, ephemeral: bool) -> Self {
        self.set("persist_across_processes", (!ephemeral).to_string())
    }

    /// Uses Hermes Agent's settings, folders and containers.
    pub fn hermes(self, on: bool) -> Self {
        self.set("hermes", on.to_string())
    }

    /// Works on the current repository, or else the current folder: names the task after it,
    /// mounts it at `/workspace`, starts commands in the matching subfolder, and runs them with
    /// the caller's ids. [`task`](Self::task) and [`user`](Self::user) win over it.
    pub fn here(mut self) -> Self {
        self.arguments.here = true;
        self
    }

    /// Keeps `config.toml` and all state in this folder, as `STAYBOX_HOME` does.
    pub fn home(mut self, path: impl Into<PathBuf>) -> Self {
        self.arguments.home = Some(path.into());
        self
    }

    /// Sends warnings and pull progress to `listener`, rather than to `tracing`.
    pub fn on_notice(mut self, listener: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.notifier = Notifier::new(listener);
        self
    }

    /// Sets any key of `config.toml` as a flag would. `value` is written as in a `STAYBOX_*`
    /// variable: `true`, `90s`, `4g`, a JSON or comma-separated list.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.arguments.flags.push((key.into(), value.into()));
        self
    }

    /// Sets a key as the embedding program's own configuration. It wins over variables and
    /// files, but loses to [`set`](Self::set), and does not stick to the task.
    ///
    /// In Hermes mode, `key` may also be one of Hermes's: `terminal.docker_image`, say.
    pub fn configure(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.arguments.configured.push((key.into(), value.into()));
        self
    }

    /// Gives access to the settings, without any engine.
    pub fn config(&self) -> Config {
        Config::new(self.arguments.clone(), self.notifier.clone())
    }

    /// Merges what was asked with the environment, the files and the defaults.
    pub(super) fn context(&self) -> Result<Context> {
        Context::new(&self.arguments, self.notifier.clone())
    }
}

/// Shows no values, since some are secrets.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
