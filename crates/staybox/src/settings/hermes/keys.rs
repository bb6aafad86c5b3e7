//! The keys of Hermes's that staybox reads.

use super::{extra_args, volume};
use crate::base::error::Result;
use crate::model::spec::{DEFAULT_NETWORK, HOST_USER, NO_NETWORK};
use crate::settings::draft::Draft;
use crate::settings::kind::Kind::*;
use crate::settings::problem::{closest, invalid, quoted};
use crate::settings::table::{Key, key};

pub(in crate::settings) const PREFIX: &str = "terminal.";

/// They are applied in this order, so the extra arguments come last, as on Docker's command line.
pub(in crate::settings) static KEYS: &[Key] = &[
    key("terminal.docker_persist_across_processes", Boolean(|it, on| it.settings.persistent = on))
        .default("true")
        .replaces("persist_across_processes")
        .about("Whether processes share one sandbox, which outlives them."),
    key("terminal.docker_orphan_reaper", Boolean(|it, on| it.settings.orphan_reaper = on))
        .default("true")
        .replaces("orphan_reaper")
        .about("Whether opening a sandbox also sweeps old stopped ones."),
    key("terminal.lifetime_seconds", Timer(|it, time| it.settings.lifetime = time))
        .default("300")
        .replaces("lifetime_seconds")
        .about("How long a sandbox with no client and no process stays awake."),
    key(
        "terminal.timeout",
        Timer(|it, time| it.settings.timeout = (!time.is_zero()).then_some(time)),
    )
    .default("180")
    .replaces("timeout_seconds")
    .about("Ends a command after this long."),
    key("terminal.docker_image", Word(|it, image| it.settings.spec.image = image))
        .default("nikolaik/python-nodejs:python3.11-nodejs20")
        .replaces("image")
        .about("The image."),
    key("terminal.container_cpu", CpuLimit(|it, cpus| it.settings.spec.limits.millicpus = cpus))
        .default("1")
        .replaces("cpus")
        .about("The most CPUs. 0 is no limit."),
    key(
        "terminal.container_memory",
        Megabytes(|it, size| it.settings.spec.limits.memory_bytes = size),
    )
    .default("5120")
    .replaces("memory")
    .about("The most memory, in MB. 0 is no limit."),
    key("terminal.container_disk", Megabytes(|it, size| it.settings.spec.extras.disk_bytes = size))
        .default("51200")
        .about("The most disk, in MB, where the engine can limit it."),
    key("terminal.docker_shm_size", SizeLimit(|it, size| it.settings.spec.shm_bytes = size))
        .default("1g")
        .replaces("shm_size")
        .about("The size of `/dev/shm`. 0 is the engine's own."),
    key("terminal.container_persistent", Boolean(|it, on| it.terminal.keeps_folders = on))
        .default("true")
        .about("Keeps `/root` and `/workspace` in folders on the host."),
    key("terminal.sandbox_dir", Folder(|it, path| it.terminal.sandbox_directory = Some(path)))
        .about("Where those folders are, if not in the profile's `sandboxes`."),
    key(
        "terminal.docker_network",
        Boolean(|it, on| {
            it.settings.spec.network = if on { DEFAULT_NETWORK } else { NO_NETWORK }.to_owned();
        }),
    )
    .default("true")
    .replaces("network")
    .about("Whether the sandbox has a network."),
    key("terminal.docker_volumes", DockerVolumes(volume::store))
        .replaces("mounts")
        .about("Paths or named volumes, as `docker run -v` takes them."),
    key("terminal.docker_env", Variables(|it, variables| it.env = variables))
        .replaces("env")
        .about("Variables for every command."),
    key("terminal.docker_forward_env", VariableNames(|it, names| it.forward_env = names))
        .replaces("forward_env")
        .about("Variables to pass on, from `.env` or else the caller."),
    key("terminal.docker_mount_cwd_to_workspace", Boolean(|it, on| it.terminal.mounts_cwd = on))
        .default("false")
        .about("Mounts `cwd` at `/workspace`."),
    key("terminal.cwd", Optional("auto", |it, path| it.terminal.cwd = path))
        .about("The folder to mount there, if not the current one."),
    key(
        "terminal.docker_run_as_host_user",
        Boolean(|it, on| {
            it.settings.spec.user = on.then(|| HOST_USER.to_owned());
        }),
    )
    .default("false")
    .replaces("user")
    .about("Runs commands with the caller's ids."),
    key("terminal.credential_files", List(|it, files| it.terminal.credential_files = files))
        .about("Files in the profile's home to show under `/root/.hermes`."),
    key(
        "terminal.docker_shared_container_key",
        Optional("", |it, key| it.terminal.shared_key = key),
    )
    .about("Profiles with the same key share their sandboxes."),
    key("terminal.docker_snap_compat", Boolean(allow_new_privileges))
        .default("false")
        .about("Does without `no-new-privileges`, which Docker from a snap cannot apply."),
    key("terminal.docker_extra_args", DockerArguments(extra_args::store))
        .about("More `docker run` flags."),
];

fn allow_new_privileges(draft: &mut Draft, on: bool) {
    let option = on.then(|| "no-new-privileges=false".to_owned());
    draft.settings.spec.extras.security_options.extend(option);
}

/// Whether a value of this key that we refuse may be one that Hermes takes. Its user must still be
/// able to list, stop and remove what there is.
pub(in crate::settings) fn only_bars_use(key: &Key) -> bool {
    matches!(key.kind, DockerArguments(_))
}

/// Whether Hermes has its own say on this key of ours. `config.toml` then has none, so that
/// Hermes and staybox ask for the same container.
pub(in crate::settings) fn decides(ours: &Key) -> bool {
    ours.name == "profile" || KEYS.iter().any(|key| key.replaces == Some(ours.name))
}

pub(in crate::settings) fn require(name: &str) -> Result<&'static Key> {
    KEYS.iter().find(|key| key.name == name).ok_or_else(|| {
        let names = KEYS.iter().map(|key| key.name.trim_start_matches(PREFIX));
        let hint = match closest(name.trim_start_matches(PREFIX), names) {
            Some(likely) => format!("did you mean `{PREFIX}{likely}`?"),
            None => "`staybox config list --hermes` shows the keys that it does; \
                     `hermes config set` sets the others"
                .to_owned(),
        };
        invalid(format!("staybox reads no key {} of Hermes's", quoted(name)), hint)
    })
}
