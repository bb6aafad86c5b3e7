//! The one table of keys. Flags, variables, files and the reference page all go by it.

use super::OnDrift;
use super::kind::Kind::{self, *};
use super::problem::{closest, invalid, quoted};
use super::{platform, start, value};
use crate::base::error::Result;
use crate::model::spec::{DEFAULT_NETWORK, Field, NO_NETWORK};

pub(super) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    /// Written as a user would write it.
    pub default: Option<&'static str>,
    pub flag: Option<&'static str>,
    /// The part of the spec that sticks to the task when this key is given by flag.
    pub field: Option<Field>,
    /// For a key of Hermes's, the key of ours that it stands for.
    pub replaces: Option<&'static str>,
    pub description: &'static str,
}

pub(super) static KEYS: &[Key] = &[
    key("owner", Name(|it, name| it.settings.identity.owner = name))
        .flag("--owner")
        .about("Whose sandboxes these are. The default is the login name."),
    key("profile", Name(|it, name| it.settings.identity.profile = name))
        .default("default")
        .flag("--profile")
        .about("A set of tasks, with its own section in `config.toml`."),
    key("task", Name(|it, name| it.settings.identity.task = name))
        .default("default")
        .flag("--task")
        .about("The task. Each has one sandbox."),
    key("engine", Optional("auto", |it, engine| it.settings.engine = engine))
        .default("auto")
        .flag("--engine")
        .about("A URL, `embedded`, `docker`, `podman` or `kubernetes`. `auto` looks for one."),
    key(
        "transport",
        Choice(&["auto", "bridge"], |it, way| it.settings.bridge_only = way == "bridge"),
    )
    .default("auto")
    .about("`bridge` always goes through the engine; `auto` links directly where it can."),
    key("image", Word(|it, image| it.settings.spec.image = image))
        .default("python:3.13-slim")
        .flag("--image")
        .sticks(Field::Image)
        .about("The image. `host` is the host's own `/usr`, read-only."),
    key("from", Project(|it, path| it.from = path)).flag("--from").sticks(Field::Image).about(
        "A Dockerfile, a Compose file, a `devcontainer.json`, or a folder that holds one, to \
         make the sandbox from.",
    ),
    key("from_skip", List(|it, keys| it.settings.from_skip = keys))
        .flag("--from-skip")
        .about("Keys of that file to go on without."),
    key("platform", Parsed(platform::parse, |it, name| it.settings.spec.platform = name))
        .flag("--platform")
        .sticks(Field::Platform)
        .about(
            "The image's platform, such as `linux/amd64`. The default is \
             `DOCKER_DEFAULT_PLATFORM`, or else the engine's.",
        ),
    key("persist_across_processes", Boolean(|it, on| it.settings.persistent = on))
        .default("true")
        .flag("--ephemeral")
        .about(
            "When false, as the flag makes it, each process has its own sandbox, \
             which goes with it.",
        ),
    key("orphan_reaper", Boolean(|it, on| it.settings.orphan_reaper = on))
        .default("true")
        .about("Whether opening a sandbox also sweeps old stopped ones."),
    key("lifetime_seconds", Timer(|it, time| it.settings.lifetime = time))
        .default("300")
        .about("How long a sandbox with no client and no process stays awake. 0 is for ever."),
    key("retention_seconds", Duration(|it, time| it.settings.retention = time))
        .default("604800")
        .about("How long a sleeping sandbox is kept. Its workspace is never swept."),
    key("max_unattended_seconds", Timer(|it, time| it.settings.max_unattended = time))
        .default("0")
        .about("Stops a sandbox, processes and all, after this long with no client. 0 is off."),
    key(
        "on_drift",
        Choice(&["warn", "update", "recreate", "fail"], |it, choice| {
            it.settings.on_drift = match choice {
                "recreate" => OnDrift::Recreate,
                "update" => OnDrift::Update,
                "fail" => OnDrift::Fail,
                _ => OnDrift::Warn,
            }
        }),
    )
    .default("warn")
    .about("`warn`, `update`, `recreate` or `fail` when the sandbox differs from the settings."),
    key("network", Word(|it, network| it.settings.spec.network = network_name(network)))
        .default("bridge")
        .flag("--network")
        .sticks(Field::Network)
        .about("`bridge`, `none`, or a network's name."),
    key("allow", Rules(|it, rules| it.settings.spec.allow = rules))
        .flag("--allow")
        .sticks(Field::Allow)
        .about("The only hosts that the sandbox can reach, each as `HOST[:PORT]` or `@SET`."),
    key("allow_sets", Sets(|it, sets| it.allow_sets = sets))
        .about("Lists of hosts, by the name that `allow` gives after `@`."),
    key("secrets", Secrets(|it, secrets| it.settings.spec.secrets = secrets))
        .flag("--secret")
        .sticks(Field::Secrets)
        .about("The caller's variables that only some hosts get, each as `NAME@HOST[:PORT]`."),
    key("mounts", Mounts(|it, mounts| it.settings.spec.mounts = mounts))
        .flag("--mount")
        .sticks(Field::Mounts)
        .about("Host folders or files to share, each as `HOST:PATH[:ro]`."),
    key("env", Variables(|it, variables| it.env = variables))
        .flag("-e")
        .about("Variables for every command."),
    key("forward_env", VariableNames(|it, names| it.forward_env = names))
        .flag("-e")
        .about("The caller's variables to pass to every command."),
    key("user", Optional("", |it, user| it.settings.spec.user = user))
        .flag("--user")
        .sticks(Field::User)
        .about(
            "`NAME[:GROUP]`, `UID[:GID]`, or `host` for the caller's ids. The \
             default is the image's.",
        ),
    key("cpus", CpuLimit(|it, limit| it.settings.spec.limits.millicpus = limit))
        .flag("--cpus")
        .sticks(Field::Cpus)
        .about("The most CPUs that the sandbox can use."),
    key("memory", SizeLimit(|it, limit| it.settings.spec.limits.memory_bytes = limit))
        .default("4g")
        .flag("--memory")
        .sticks(Field::Memory)
        .about("The most memory that it can use."),
    key("pids", CountLimit(|it, limit| it.settings.spec.limits.pids = limit))
        .default("1024")
        .flag("--pids")
        .sticks(Field::Pids)
        .about("The most processes and threads that it can have."),
    key("runtime", Optional("none", |it, runtime| it.settings.spec.runtime = runtime))
        .flag("--runtime")
        .sticks(Field::Runtime)
        .about("A runtime such as `runsc`; on Kubernetes, a runtime class."),
    key("gpus", Optional("none", |it, gpus| it.settings.spec.gpus = gpus))
        .flag("--gpus")
        .sticks(Field::Gpus)
        .about("`all`, a count, or `device=A,B`."),
    key("workdir", Parsed(start::workdir, |it, path| it.settings.spec.workdir = path))
        .default("/workspace")
        .sticks(Field::Workdir)
        .about("Where commands start. `image` is the image's `WORKDIR`."),
    key("login", Boolean(|it, on| it.settings.spec.login = on))
        .default("false")
        .flag("--login")
        .sticks(Field::Login)
        .about("Gives commands the variables that a login shell would have. On in Hermes mode."),
    key("sudo", Boolean(|it, on| it.settings.spec.sudo = on))
        .default("false")
        .flag("--sudo")
        .sticks(Field::Sudo)
        .about("Lets a plain user become root with `sudo`, whether or not the image has it."),
    key("shm_size", SizeLimit(|it, size| it.settings.spec.shm_bytes = size))
        .default("1g")
        .flag("--shm-size")
        .sticks(Field::ShmSize)
        .about("The size of `/dev/shm`. What is used of it counts against `memory`."),
    key("on_start", Parsed(start::command, |it, script| it.settings.spec.on_start = script))
        .flag("--on-start")
        .sticks(Field::OnStart)
        .about("A script to run, as a job, each time that the container starts."),
    key(
        "timeout_seconds",
        Timer(|it, time| it.settings.timeout = (!time.is_zero()).then_some(time)),
    )
    .flag("--timeout")
    .about("Ends a command after this long. 0 is never."),
    key("hermes", Boolean(|it, on| it.hermes = on))
        .default("false")
        .flag("--hermes")
        .about("Uses Hermes Agent's settings, folders and containers."),
    key("kubernetes_context", Optional("", |it, name| it.settings.kubernetes.context = name))
        .about("The kubeconfig context, if not the current one."),
    key("kubernetes_namespace", Optional("", |it, name| it.settings.kubernetes.namespace = name))
        .about("The namespace, if not the context's."),
    key(
        "kubernetes_cpu_request",
        CpuLimit(|it, cpus| it.settings.kubernetes.millicpus_request = cpus),
    )
    .about("The CPUs that the scheduler sets aside for a pod."),
    key(
        "kubernetes_memory_request",
        SizeLimit(|it, size| it.settings.kubernetes.memory_bytes_request = size),
    )
    .about("The memory that the scheduler sets aside for a pod."),
    key(
        "kubernetes_node_selector",
        Map(|it, labels| it.settings.kubernetes.node_selector = labels),
    )
    .about("Labels that a pod's node must have."),
    key("kubernetes_tolerations", List(|it, taints| it.settings.kubernetes.tolerations = taints))
        .about("Taints to tolerate, each as `KEY[=VALUE][:EFFECT]`."),
    key(
        "kubernetes_storage_class",
        Optional("", |it, name| it.settings.kubernetes.storage_class = name),
    )
    .about("The workspace's storage class, if not the cluster's default."),
    key("kubernetes_storage_size", Size(|it, size| it.settings.kubernetes.storage_bytes = size))
        .default("10g")
        .about("The size of the workspace's claim."),
    key("kubernetes_pull_secrets", List(|it, names| it.settings.kubernetes.pull_secrets = names))
        .about("The secrets to pull images with."),
];

/// Words that other tools use for our keys, and that spelling alone would not lead to.
const SYNONYMS: &[(&str, &str)] = &[
    ("allowlist", "allow"),
    ("volumes", "mounts"),
    ("environment", "env"),
    ("cwd", "workdir"),
    ("working_dir", "workdir"),
    ("entrypoint", "on_start"),
    ("ephemeral", "persist_across_processes"),
    ("persistent", "persist_across_processes"),
];

pub(super) const fn key(name: &'static str, kind: Kind) -> Key {
    Key { name, kind, default: None, flag: None, field: None, replaces: None, description: "" }
}

impl Key {
    pub const fn default(self, text: &'static str) -> Self {
        Self { default: Some(text), ..self }
    }

    const fn flag(self, flag: &'static str) -> Self {
        Self { flag: Some(flag), ..self }
    }

    const fn sticks(self, field: Field) -> Self {
        Self { field: Some(field), ..self }
    }

    pub const fn replaces(self, ours: &'static str) -> Self {
        Self { replaces: Some(ours), ..self }
    }

    pub const fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }
}

pub(super) fn find(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name)
}

/// The key called `name`. `context` ends the message if there is none: " in FILE", say.
pub(super) fn require(name: &str, context: impl FnOnce() -> String) -> Result<&'static Key> {
    find(name).ok_or_else(|| {
        let synonym = SYNONYMS.iter().find(|(word, _)| *word == name).map(|(_, key)| *key);
        let hint = match synonym.or_else(|| closest(name, KEYS.iter().map(|key| key.name))) {
            _ if name.starts_with("terminal.") => "Hermes's keys need --hermes".to_owned(),
            Some(likely) => format!("did you mean `{likely}`?"),
            None => {
                let names: Vec<_> = KEYS.iter().map(|key| key.name).collect();
                format!("the keys are: {}", names.join(", "))
            }
        };
        invalid(format!("unknown key {}{}", quoted(name), context()), hint)
    })
}

/// Takes `network = false` for what it means, not for a network's name.
fn network_name(text: String) -> String {
    match value::boolean(&text) {
        Ok(true) => DEFAULT_NETWORK.to_owned(),
        Ok(false) => NO_NETWORK.to_owned(),
        Err(_) => text,
    }
}
