//! The options that commands share. Their values go to the library as text, so that a flag, a
//! variable and the config file are read by the same code.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use staybox::Builder;

use crate::{notices, output};

// Whose sandboxes are meant, and where they are.
#[derive(clap::Args)]
#[command(next_help_heading = "Which sandbox")]
pub(crate) struct Scope {
    /// A set of tasks, and of settings in the config file [default: default]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Whose sandbox it is [default: the login name]
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// The container engine: a URL, `embedded`, `docker`, `podman` or `kubernetes`
    #[arg(long, value_name = "URL")]
    pub engine: Option<String>,
    /// Use Hermes Agent's settings, labels and containers
    #[arg(long)]
    pub hermes: bool,
}

impl Scope {
    /// A builder whose notices go to standard error.
    pub(crate) fn builder(&self) -> Builder {
        let builder = Builder::default().on_notice(notices::printer());
        let values = [("profile", &self.profile), ("owner", &self.owner), ("engine", &self.engine)];
        set_given(if self.hermes { builder.hermes(true) } else { builder }, values)
    }
}

// Which sandbox is meant.
#[derive(clap::Args)]
#[command(next_help_heading = "Which sandbox")]
pub(crate) struct Selection {
    /// The task; each has a sandbox of its own [default: default]
    #[arg(long, value_name = "NAME")]
    pub task: Option<String>,
    /// Name the task after this repository or folder, and mount that as the workspace
    #[arg(long)]
    pub here: bool,
    #[command(flatten)]
    pub scope: Scope,
}

impl Selection {
    pub(crate) fn builder(&self) -> Builder {
        let builder = self.scope.builder();
        set_given(if self.here { builder.here() } else { builder }, [("task", &self.task)])
    }
}

// The same, for commands that take no other argument.
#[derive(clap::Args)]
pub(crate) struct Subject {
    /// The task, as for --task
    #[arg(value_name = "TASK", conflicts_with = "task")]
    name: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

impl Subject {
    pub(crate) fn builder(&self) -> Builder {
        set_given(self.selection.builder(), [("task", &self.name)])
    }

    pub(crate) fn names_a_task(&self) -> bool {
        self.name.is_some() || self.selection.task.is_some() || self.selection.here
    }
}

// Which sandbox is meant, how it is made, and what its commands get.
#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox settings")]
pub(crate) struct SandboxOptions {
    /// The image, or `host` for this machine's own programs [default: python:3.13-slim]
    #[arg(long)]
    image: Option<String>,
    /// Make it from a Dockerfile, a Compose file, a devcontainer.json, or a folder that holds one
    #[arg(long, value_name = "PATH")]
    from: Option<String>,
    /// Go on without what is refused under these keys of that file, such as `features`
    #[arg(long, value_name = "KEY,...")]
    from_skip: Vec<String>,
    /// The image's platform, such as linux/amd64 [default: the engine's]
    #[arg(long)]
    platform: Option<String>,
    /// Use a private sandbox that goes when this process does
    #[arg(long)]
    ephemeral: bool,
    /// `bridge`, `none`, or a network's name [default: bridge]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// Reach only these: a name, *.DOMAIN, an address, a range, @public or @SET; may be repeated
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// Send your variable NAME to these hosts alone, and give commands a placeholder; may be repeated
    #[arg(long, value_name = "NAME@HOST[,...]")]
    secret: Vec<String>,
    /// Mount a path of the host's; may be repeated
    #[arg(short = 'v', long, value_name = "HOST:PATH[:ro]")]
    mount: Vec<String>,
    /// Give commands a variable, with its value here if none is given; may be repeated
    #[arg(short, long, value_name = "KEY[=VALUE]")]
    env: Vec<OsString>,
    /// Give commands the variables in a file; may be repeated
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Who runs commands: NAME or UID, then maybe :GROUP; `host` is you [default: the image's]
    #[arg(short, long)]
    user: Option<String>,
    /// How many processors it may use, such as 1.5 [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<String>,
    /// How much memory it may use [default: 4g]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    memory: Option<String>,
    /// How many processes and threads it may have [default: 1024]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pids: Option<String>,
    /// The container runtime, such as runsc or kata [default: the engine's]
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// The GPUs that it may use: `all`, or how many [default: none]
    #[arg(long, allow_negative_numbers = true)]
    gpus: Option<String>,
    /// The size of /dev/shm [default: 1g]
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true)]
    shm_size: Option<String>,
    /// Let a plain user become root with `sudo`
    #[arg(long, value_name = "off", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on")]
    sudo: Option<String>,
    /// Give commands the variables that /etc/profile, ~/.profile and ~/.bashrc set
    #[arg(long, value_name = "off", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on")]
    login: Option<String>,
    /// Run this script, as a job, each time that the container starts
    #[arg(long, value_name = "SCRIPT")]
    on_start: Option<String>,
    /// Kill a command's whole process tree after this long, such as 90s or 5m
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true)]
    pub timeout: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

impl SandboxOptions {
    /// A builder for commands that use a sandbox: `--user` is the user of this call.
    pub(crate) fn builder_to_use(&self) -> Builder {
        self.user.iter().fold(self.builder(), |builder, user| builder.command_user(user))
    }

    /// A builder for commands that make a sandbox: `--user` is its default user.
    pub(crate) fn builder_to_make(&self) -> Builder {
        set_given(self.builder(), [("user", &self.user)])
    }

    /// Whether they give a new sandbox files that are worth reading.
    pub(crate) fn bring_files(&self) -> bool {
        self.image.is_some()
            || self.from.is_some()
            || self.ephemeral
            || !self.mount.is_empty()
            || self.selection.here
    }

    /// For commands that run nothing, where these options would vanish without a word.
    pub(crate) fn warn_of_command_options(&self) {
        if !self.env.is_empty() || !self.env_file.is_empty() || self.timeout.is_some() {
            output::warn("variables and timeouts are not stored with a sandbox");
            output::hint("give them to each command, or put them in the config file");
        }
    }

    fn builder(&self) -> Builder {
        let skipped = (!self.from_skip.is_empty()).then(|| self.from_skip.join(","));
        let values = [
            ("image", &self.image),
            ("from", &self.from),
            ("from_skip", &skipped),
            ("platform", &self.platform),
            ("network", &self.network),
            ("cpus", &self.cpus),
            ("memory", &self.memory),
            ("pids", &self.pids),
            ("runtime", &self.runtime),
            ("gpus", &self.gpus),
            ("shm_size", &self.shm_size),
            ("sudo", &self.sudo),
            ("login", &self.login),
            ("on_start", &self.on_start),
            ("timeout_seconds", &self.timeout),
        ];
        let mut builder = set_given(self.selection.builder(), values);
        if self.ephemeral {
            builder = builder.ephemeral(true);
        }
        builder = self.allow.iter().fold(builder, Builder::allow);
        builder = self.secret.iter().fold(builder, Builder::secret);
        builder = self.mount.iter().fold(builder, |builder, mount| builder.mount(mount));
        builder = self.env_file.iter().fold(builder, |builder, file| builder.env_file(file));
        self.env.iter().fold(builder, |builder, variable| with_variable(builder, variable))
    }
}

// For the commands that have no `--workdir` for one call.
#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox settings")]
pub(crate) struct Workdir {
    /// Where commands start; `image` is the image's WORKDIR [default: /workspace]
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<String>,
}

impl Workdir {
    pub(crate) fn apply(&self, builder: Builder) -> Builder {
        set_given(builder, [("workdir", &self.workdir)])
    }
}

fn set_given<'a>(
    builder: Builder,
    values: impl IntoIterator<Item = (&'a str, &'a Option<String>)>,
) -> Builder {
    values.into_iter().fold(builder, |builder, (key, value)| match value {
        Some(text) => builder.set(key, text),
        None => builder,
    })
}

/// Adds a `KEY=VALUE`, or forwards a `KEY`.
fn with_variable(builder: Builder, variable: &OsStr) -> Builder {
    let mut parts = variable.as_bytes().splitn(2, |byte| *byte == b'=');
    let key = OsStr::from_bytes(parts.next().unwrap_or_default());
    match parts.next() {
        Some(value) => builder.env(key, OsStr::from_bytes(value)),
        None => {
            if !key.is_empty() && std::env::var_os(key).is_none() {
                let key = key.display();
                output::warn(format_args!("-e {key} passes nothing on: {key} is not set here"));
                output::hint(format_args!("export it, or give its value: -e {key}=VALUE"));
            }
            builder.forward_env(key)
        }
    }
}
