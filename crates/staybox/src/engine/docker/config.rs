//! The request that creates a container.

use serde_json::{Value, json};
use staybox_protocol::layout::{
    GRACE_SECONDS, HOST_MOUNT, IMAGE_WORKDIR, MOUNTED_GUEST_NAME, Mode, STOP_SECONDS, ServeArgs,
    UPLOADED_GUEST, WORKSPACE,
};

use super::info::Facts;
use super::{observe, options};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Blueprint;
use crate::engine::host_image::HostImage;
use crate::model::spec::{CAPABILITIES, DEFAULT_NETWORK, Limits, Mount};

/// The kernel's usual scheduling period, in microseconds.
pub(super) const CPU_PERIOD: u64 = 100_000;

pub(super) fn container(
    blueprint: &Blueprint<'_>,
    image: &observe::Config,
    host_image: Option<&HostImage>,
    facts: &Facts,
) -> Result<Value> {
    let (spec, extras) = (blueprint.spec, &blueprint.spec.extras);
    let mut host = resources(spec.limits, facts);
    let Mounts { mounts, binds } = Mounts::of(blueprint, host_image, facts);
    host["Mounts"] = mounts.into();
    host["Binds"] = binds.into();
    host["AutoRemove"] = (blueprint.serve.mode == Mode::Ephemeral).into();
    host["RestartPolicy"] = json!({ "Name": "no" });
    host["Init"] = false.into();
    if spec.network != DEFAULT_NETWORK {
        host["NetworkMode"] = json!(spec.network);
    }
    if spec.has_rules() {
        // The guest listens for the gateway on low ports, and has no capability for that.
        host["Sysctls"] = json!({ "net.ipv4.ip_unprivileged_port_start": "0" });
    }
    if !extras.privileged {
        let added = extras.added_capabilities.iter().map(String::as_str);
        host["CapDrop"] = json!(["ALL"]);
        host["CapAdd"] = CAPABILITIES.into_iter().chain(added).collect();
    }
    host["Runtime"] = json!(runtime(spec.runtime.as_deref(), facts)?);
    options::apply(spec, facts.podman, &mut host)?;
    if extras.read_only {
        options::make_read_only(blueprint.host_mount.is_some(), &mut host)?;
    }

    let published = host["PortBindings"].as_object().into_iter().flatten();
    let exposed: Value = published.map(|(port, _)| (port.clone(), json!({}))).collect();
    // Podman sets one even with no terminal, so commands would colour their output.
    let unset = (facts.podman && !image.sets("TERM")).then_some(["TERM"]);
    Ok(json!({
        "Image": host_image.map_or(&spec.image, |image| &image.reference),
        "Labels": blueprint.labels,
        // With the guest as the command, `docker run` can replace it in a committed image.
        "Entrypoint": [""],
        "Cmd": command(blueprint, image),
        "User": "0:0",
        "Env": Vec::from_iter(spec.variables.0.iter().map(|(name, it)| format!("{name}={it}"))),
        "UnsetEnv": unset,
        "WorkingDir": (spec.workdir.as_deref() != Some(IMAGE_WORKDIR)).then_some(WORKSPACE),
        "StopSignal": "SIGTERM",
        "StopTimeout": STOP_SECONDS,
        "Healthcheck": { "Test": ["NONE"] },
        "Hostname": extras.hostname,
        "ExposedPorts": exposed,
        "HostConfig": host,
    }))
}

/// Podman ignores the choice, and whoever asks for a stronger runtime must never get a weaker one.
pub(super) fn runtime<'a>(asked: Option<&'a str>, facts: &Facts) -> Result<Option<&'a str>> {
    match (asked, &facts.fixed_runtime) {
        (Some(asked), Some(fixed)) if asked != fixed => {
            let message =
                format!("Podman's service cannot use the runtime {asked:?}, only {fixed:?}");
            Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("set `runtime` in its containers.conf, and restart it"))
        }
        _ => Ok(asked),
    }
}

fn command(blueprint: &Blueprint<'_>, image: &observe::Config) -> Vec<String> {
    let guest = match blueprint.host_mount {
        Some(_) => format!("{HOST_MOUNT}/{MOUNTED_GUEST_NAME}"),
        None => UPLOADED_GUEST.to_owned(),
    };
    let image_user = Some(image.user.clone()).filter(|user| !user.is_empty());
    let serve = ServeArgs {
        user: blueprint.serve.user.clone().or(image_user),
        grace_seconds: Some(GRACE_SECONDS),
        image_sets_home: image.sets("HOME") || blueprint.spec.variables.0.contains_key("HOME"),
        ..blueprint.serve.clone()
    };
    std::iter::once(guest).chain(serve.to_args()).collect()
}

/// Limits as a create and an update both take them, less those that the engine cannot apply.
pub(super) fn resources(limits: Limits, facts: &Facts) -> Value {
    let supported = |name| !facts.description.unsupported_limits.contains(&name);
    let mut resources = json!({});
    if let Some(millicpus) = limits.millicpus.filter(|_| supported("cpus")) {
        if facts.podman {
            resources["CpuPeriod"] = CPU_PERIOD.into();
            resources["CpuQuota"] = millicpus.saturating_mul(CPU_PERIOD / 1000).into();
        } else {
            resources["NanoCpus"] = millicpus.saturating_mul(1_000_000).into();
        }
    }
    if let Some(bytes) = limits.memory_bytes.filter(|_| supported("memory")) {
        resources["Memory"] = bytes.into();
        // This is memory and swap together, so there is no swap to hide in.
        resources["MemorySwap"] = bytes.into();
    }
    if supported("pids") {
        resources["PidsLimit"] = limits.pids.map_or(json!(-1), Value::from);
    }
    resources
}

/// `Mounts` are preferred, since Docker makes a missing source of `Binds`, owned by root.
#[derive(Default)]
struct Mounts {
    mounts: Vec<Value>,
    binds: Vec<String>,
}

impl Mounts {
    fn of(blueprint: &Blueprint<'_>, host_image: Option<&HostImage>, facts: &Facts) -> Self {
        let mut all = Self::default();
        let is_filled = blueprint.origin.is_some_and(|origin| origin.workspace);
        if let Some(workspace) = blueprint.workspace {
            all.mounts.push(json!({
                "Type": "volume",
                "Source": workspace.name,
                "Target": WORKSPACE,
                "VolumeOptions": { "Labels": workspace.labels, "NoCopy": is_filled },
            }));
        } else if is_filled {
            // A worker can mount this. It goes with the container.
            all.mounts.push(json!({ "Type": "volume", "Target": WORKSPACE, "VolumeOptions": { "NoCopy": true } }));
        }
        if let Some(directory) = blueprint.host_mount {
            let source = directory.to_string_lossy().into_owned();
            if facts.selinux {
                // Only `Binds` can relabel. The user's own files are never relabelled.
                all.binds.push(format!("{source}:{HOST_MOUNT}:ro,z"));
            } else {
                let target = HOST_MOUNT.to_owned();
                let mount = Mount { source, target, read_only: true, ..Mount::default() };
                all.add(&Mount { incidental: true, ..mount }, facts);
            }
        }
        let asked = &blueprint.spec.mounts;
        for path in host_image.iter().flat_map(|image| image.paths_beside(asked)) {
            all.mounts.push(json!({
                "Type": "bind",
                "Source": path,
                "Target": path,
                "ReadOnly": true,
                // A file system that is mounted beneath it would stay writable.
                "BindOptions": { "NonRecursive": true },
            }));
        }
        for mount in asked {
            all.add(mount, facts);
        }
        all
    }

    fn add(&mut self, mount: &Mount, facts: &Facts) {
        let Mount { source, target, read_only, .. } = mount;
        // Podman turns each of `Mounts` into a line of CSV, without quoting.
        if facts.podman && [source, target].iter().any(|path| path.contains([',', '"', '='])) {
            self.binds.push(format!("{source}:{target}:{}", if *read_only { "ro" } else { "rw" }));
            return;
        }
        self.mounts.push(json!({
            "Type": if mount.is_host_path() { "bind" } else { "volume" },
            "Source": source,
            "Target": target,
            "ReadOnly": read_only,
        }));
    }
}
