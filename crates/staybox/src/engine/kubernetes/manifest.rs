//! The objects that make a sandbox, and what cannot be asked of them. Pure.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use staybox_protocol::layout;

use super::delivery::{self, paths};
use super::{architecture, labels};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::guest_binary::Guest;
use crate::engine::Blueprint;
use crate::model::container::{Labels, Workspace};
use crate::model::platform::image_name;
use crate::model::spec::{CAPABILITIES, DEFAULT_NETWORK, Extras, HOST_IMAGE, NO_NETWORK, Spec};
use crate::settings::KubernetesSettings;

/// The container in which the guest runs.
pub(super) const CONTAINER: &str = "sandbox";
/// The namespace's one deny-all policy, which selects pods by [`NETWORK_LABEL`].
pub(super) const POLICY: &str = "staybox-no-network";
pub(super) const NETWORK_LABEL: &str = "staybox.network";
/// Keeps a pod that is made from a snapshot off every node, until its workspace has been filled.
/// It is the pod's label too.
pub(super) const GATE: &str = "staybox.restoring";

const SHM: &str = "/dev/shm";
const DEFAULT_PIDS: u64 = 1024;

// Without requests, Kubernetes would reserve the limits: 4 GiB for each idle sandbox.
const DEFAULT_MILLICPUS_REQUEST: u64 = 10;
const DEFAULT_MEMORY_REQUEST: u64 = 64 << 20;

pub(super) fn pod(
    blueprint: &Blueprint<'_>,
    settings: &KubernetesSettings,
    guest: &Guest,
) -> Result<Pod> {
    let spec = blueprint.spec;
    refuse_unsupported(spec)?;
    let mut labels = blueprint.labels.clone();
    labels.insert(delivery::LABEL.to_owned(), delivery::id(guest));
    labels.insert(NETWORK_LABEL.to_owned(), spec.network.clone());
    let gates = blueprint.origin.map(|_| json!([{ "name": GATE }]));
    labels.extend(gates.as_ref().map(|_| (GATE.to_owned(), "1".to_owned())));
    let mut nodes = settings.node_selector.clone();
    nodes.insert("kubernetes.io/os".to_owned(), "linux".to_owned());
    nodes.insert(architecture::LABEL.to_owned(), image_name(guest.architecture).to_owned());

    let [parts, notes] = [paths::PARTS, paths::NOTES].map(|path| path.to_string_lossy());
    let sources = delivery::names(guest).map(|name| json!({ "configMap": { "name": name } }));
    let projected = json!({ "defaultMode": 0o555, "sources": sources.collect::<Value>() });
    let mut volumes = vec![json!({ "name": "guest", "projected": projected })];
    let parts_mount = mount("guest", &parts, true);
    let mut mounts = vec![parts_mount.clone()];

    let mut init_containers = Vec::new();
    if blueprint.serve.user.is_none() {
        let arguments = [paths::NOTE_USER.to_string_lossy().into_owned()];
        let mut probe = container("image-user", blueprint, settings, &arguments)?;
        probe["volumeMounts"] = json!([parts_mount, mount("notes", &notes, false)]);
        init_containers.push(probe);
        volumes.push(json!({ "name": "notes", "emptyDir": {} }));
        mounts.push(mount("notes", &notes, true));
    }

    let workspace = blueprint.workspace.map(|it| (it.name.as_str(), layout::WORKSPACE, false));
    let asked = spec.mounts.iter().filter(|it| !it.is_host_path());
    let asked = asked.map(|it| (it.source.as_str(), it.target.as_str(), it.read_only));
    for (index, (claim, target, read_only)) in workspace.into_iter().chain(asked).enumerate() {
        let name = format!("claim-{index}");
        volumes.push(json!({ "name": name, "persistentVolumeClaim": { "claimName": claim } }));
        mounts.push(mount(&name, target, read_only));
    }

    let shm_size = spec.shm_size().filter(|_| !spec.mounts.iter().any(|it| it.target == SHM));
    if let Some(size) = shm_size {
        let in_memory = json!({ "medium": "Memory", "sizeLimit": bytes(size) });
        volumes.push(json!({ "name": "shm", "emptyDir": in_memory }));
        mounts.push(mount("shm", SHM, false));
    }

    let grace_seconds = Some(layout::GRACE_SECONDS);
    let serve = layout::ServeArgs { grace_seconds, ..blueprint.serve.clone() };
    let mut sandbox = container(CONTAINER, blueprint, settings, &serve.to_args())?;
    if spec.workdir.as_deref() != Some(layout::IMAGE_WORKDIR) {
        sandbox["workingDir"] = json!(layout::WORKSPACE);
    }
    if !spec.variables.0.is_empty() {
        let variables = spec.variables.0.iter();
        let pair =
            |(name, it): (_, &String)| json!({ "name": name, "value": it.replace('$', "$$") });
        sandbox["env"] = variables.map(pair).collect();
    }
    sandbox["volumeMounts"] = json!(mounts);
    sandbox["securityContext"]["runAsUser"] = json!(0);
    sandbox["securityContext"]["runAsGroup"] = json!(0);
    sandbox["securityContext"]["capabilities"]["add"] = json!(CAPABILITIES);

    let pull_secrets = settings.pull_secrets.iter().map(|name| json!({ "name": name }));
    typed(json!({
        "metadata": labels::metadata(blueprint.name, &labels),
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": layout::STOP_SECONDS,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": { "seccompProfile": { "type": "RuntimeDefault" } },
            "runtimeClassName": spec.runtime,
            "nodeSelector": nodes,
            "schedulingGates": gates,
            "tolerations": settings.tolerations.iter().map(|it| toleration(it)).collect::<Value>(),
            "imagePullSecrets": pull_secrets.collect::<Value>(),
            "initContainers": init_containers,
            "containers": [sandbox],
            "volumes": volumes,
        },
    }))
}

/// A pod with no workspace of its own, whose guest only waits for a worker's exec.
pub(super) fn worker(
    name: &str,
    labels: &Labels,
    spec: &Spec,
    settings: &KubernetesSettings,
    guest: &Guest,
    affinity: Value,
) -> Result<Pod> {
    let blueprint = Blueprint {
        name,
        labels,
        spec,
        workspace: None,
        serve: layout::ServeArgs { user: Some("0".to_owned()), ..Default::default() },
        host_mount: None,
        fresh_image: false,
        origin: None,
    };
    let mut worker = json!(pod(&blueprint, settings, guest)?);
    worker["spec"]["containers"][0]["args"] = json!([staybox_vault::HOST_COMMAND]);
    worker["spec"]["affinity"] = affinity;
    typed(worker)
}

/// The affinity of a pod that must run there.
pub(super) fn on_node(node: &str) -> Value {
    let term =
        json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] });
    let required = json!({ "nodeSelectorTerms": [term] });
    json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } })
}

/// A container of the user's image that runs the loader, as the image's user and with no privilege.
fn container(
    name: &str,
    blueprint: &Blueprint<'_>,
    settings: &KubernetesSettings,
    arguments: &[String],
) -> Result<Value> {
    // The kubelet would replace `$(NAME)`.
    let arguments = arguments.iter().map(|argument| argument.replace('$', "$$"));
    Ok(json!({
        "name": name,
        "image": blueprint.spec.image,
        "imagePullPolicy": if blueprint.fresh_image { "Always" } else { "IfNotPresent" },
        "command": [format!("{}/{}", paths::PARTS.to_string_lossy(), delivery::LOADER_NAME)],
        "args": arguments.collect::<Value>(),
        "resources": resources(blueprint.spec, settings)?,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
        },
    }))
}

fn mount(volume: &str, path: &str, read_only: bool) -> Value {
    json!({ "name": volume, "mountPath": path, "readOnly": read_only })
}

fn resources(spec: &Spec, settings: &KubernetesSettings) -> Result<Value> {
    let (millicpus, memory) = (spec.limits.millicpus, spec.limits.memory_bytes);
    let request = |asked: Option<u64>, default: u64, limit: Option<u64>| {
        asked.unwrap_or(default.min(limit.unwrap_or(default)))
    };
    let cpu_request = request(settings.millicpus_request, DEFAULT_MILLICPUS_REQUEST, millicpus);
    let memory_request = request(settings.memory_bytes_request, DEFAULT_MEMORY_REQUEST, memory);

    let mut limits = BTreeMap::new();
    limits.extend(millicpus.map(|count| ("cpu", format!("{count}m"))));
    limits.extend(memory.map(|count| ("memory", bytes(count))));
    if let Some(gpus) = &spec.gpus {
        let count: u32 = gpus.parse().map_err(|_| {
            unsupported(
                format!("Kubernetes hands out GPUs by count, not as `{}`", printable(gpus)),
                "give a number, such as `--gpus 1`",
            )
        })?;
        limits.insert("nvidia.com/gpu", count.to_string());
    }
    let requests = json!({ "cpu": format!("{cpu_request}m"), "memory": bytes(memory_request) });
    Ok(json!({ "requests": requests, "limits": limits }))
}

/// In a binary unit where that is exact, which `kubectl` then shows as `4Gi`.
fn bytes(count: u64) -> String {
    if count.is_multiple_of(1024) { format!("{}Ki", count / 1024) } else { count.to_string() }
}

/// From `KEY[=VALUE][:EFFECT]`. The API server judges the parts.
fn toleration(text: &str) -> Value {
    let (taint, effect) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
    match taint.split_once('=') {
        Some((key, value)) => {
            json!({ "key": key, "operator": "Equal", "value": value, "effect": effect })
        }
        None => json!({ "key": taint, "operator": "Exists", "effect": effect }),
    }
}

pub(super) fn claim(
    workspace: &Workspace,
    settings: &KubernetesSettings,
) -> Result<PersistentVolumeClaim> {
    typed(json!({
        "metadata": labels::metadata(&workspace.name, &workspace.labels),
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": settings.storage_class,
            "resources": { "requests": { "storage": bytes(settings.storage_bytes) } },
        },
    }))
}

pub(super) fn deny_all_policy() -> Result<NetworkPolicy> {
    typed(json!({
        "metadata": { "name": POLICY },
        "spec": {
            "podSelector": { "matchLabels": { NETWORK_LABEL: NO_NETWORK } },
            "policyTypes": ["Ingress", "Egress"],
        },
    }))
}

fn typed<K: DeserializeOwned>(manifest: Value) -> Result<K> {
    serde_json::from_value(manifest)
        .map_err(|error| Error::new(ErrorKind::Engine, "cannot write a manifest").caused_by(error))
}

fn refuse_unsupported(spec: &Spec) -> Result<()> {
    if let Some(mount) = spec.mounts.iter().find(|it| it.is_host_path() && !it.incidental) {
        return Err(unsupported(
            format!("a pod cannot mount {} from this machine", printable(&mount.source)),
            "leave out host mounts and --here, and copy files in with `staybox cp`",
        ));
    }
    if spec.image == HOST_IMAGE {
        return Err(unsupported(
            "the `host` image needs an engine on this machine".to_owned(),
            "name an image that the cluster can pull",
        ));
    }
    if spec.network != DEFAULT_NETWORK && spec.network != NO_NETWORK {
        return Err(unsupported(
            format!("a pod cannot join the network `{}`", printable(&spec.network)),
            "use `bridge` for the cluster's network, or `none`",
        ));
    }
    let sizes_aside = Extras { disk_bytes: None, shm_bytes: None, ..spec.extras.clone() };
    if sizes_aside != Extras::default() {
        return Err(unsupported(
            "extra Docker arguments cannot be applied to a pod".to_owned(),
            "leave them out, or use Docker or Podman",
        ));
    }
    Ok(())
}

/// What was asked, and a pod does without.
pub(super) fn warnings(spec: &Spec) -> impl Iterator<Item = &'static str> {
    let pids = spec.limits.pids.is_some_and(|limit| limit != DEFAULT_PIDS).then_some(
        "the pids limit is not applied: Kubernetes has one for each node, the kubelet's podPidsLimit",
    );
    pids.into_iter()
}

fn unsupported(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Unsupported, message).with_hint(hint)
}

#[cfg(test)]
mod tests {
    use staybox_protocol::layout::ServeArgs;

    use super::*;
    use crate::model::spec::Limits;

    fn plain() -> Spec {
        Spec { image: "image".into(), network: DEFAULT_NETWORK.into(), ..Spec::default() }
    }

    fn manifest(spec: &Spec, user: Option<&str>) -> Result<Value> {
        let blueprint = Blueprint {
            name: "name",
            labels: &Labels::new(),
            spec,
            workspace: None,
            serve: ServeArgs { user: user.map(str::to_owned), ..ServeArgs::default() },
            host_mount: None,
            fresh_image: false,
            origin: None,
        };
        let guest = crate::base::guest_binary::carried().next().unwrap();
        Ok(json!(pod(&blueprint, &KubernetesSettings::default(), guest)?.spec))
    }

    #[test]
    fn requests_stay_small_and_within_the_limits() {
        let limits = Limits { millicpus: Some(5), memory_bytes: Some(4 << 30), pids: None };
        let pod = manifest(&Spec { limits, gpus: Some("2".into()), ..plain() }, None).unwrap();
        let expected = json!({
            "requests": { "cpu": "5m", "memory": "65536Ki" },
            "limits": { "cpu": "5m", "memory": "4194304Ki", "nvidia.com/gpu": "2" },
        });
        assert_eq!(pod["containers"][0]["resources"], expected);
    }

    #[test]
    fn a_named_user_needs_no_init_container_and_stays_text() {
        assert_eq!(manifest(&plain(), None).unwrap()["initContainers"][0]["name"], "image-user");
        let pod = manifest(&plain(), Some("$(HOME)")).unwrap();
        assert_eq!(pod["initContainers"], json!([]));
        assert!(
            pod["containers"][0]["args"].as_array().unwrap().contains(&json!("--user=$$(HOME)"))
        );
    }

    #[test]
    fn shared_memory_is_a_volume_and_the_images_directory_is_left_to_the_runtime() {
        let workdir = Some(layout::IMAGE_WORKDIR.to_owned());
        let spec = Spec { shm_bytes: Some(1 << 30), workdir, ..plain() };
        let pod = manifest(&spec, Some("1")).unwrap();
        let in_memory = json!({ "medium": "Memory", "sizeLimit": "1048576Ki" });
        assert_eq!(pod["volumes"][1], json!({ "name": "shm", "emptyDir": in_memory }));
        assert_eq!(pod["containers"][0]["volumeMounts"][1], mount("shm", "/dev/shm", false));
        assert_eq!(pod["containers"][0]["workingDir"], Value::Null);
    }

    #[test]
    fn what_a_pod_cannot_have_is_refused_with_a_hint() {
        let extras = Extras { privileged: true, ..Extras::default() };
        for spec in [
            Spec { image: HOST_IMAGE.into(), ..plain() },
            Spec { network: "backend".into(), ..plain() },
            Spec { gpus: Some("all".into()), ..plain() },
            Spec { extras, ..plain() },
        ] {
            let error = manifest(&spec, None).unwrap_err();
            assert!(error.kind() == ErrorKind::Unsupported && error.hint().is_some(), "{spec:?}");
        }
    }

    #[test]
    fn only_a_process_limit_that_was_chosen_is_warned_of() {
        let count = |pids| {
            warnings(&Spec { limits: Limits { pids, ..Limits::default() }, ..plain() }).count()
        };
        assert_eq!([None, Some(DEFAULT_PIDS), Some(64)].map(count), [0, 0, 1]);
    }
}
