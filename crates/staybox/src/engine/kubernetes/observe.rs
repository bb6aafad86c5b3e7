//! Reads a pod as a container. Pure.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::labels;
use super::manifest::{CONTAINER, NETWORK_LABEL};
use crate::model::container::{Container, Details, Phase};
use crate::model::spec::DEFAULT_NETWORK;

pub(super) fn container(pod: &Pod) -> Container {
    let labels = labels::read(&pod.metadata);
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let image = containers.filter(|it| it.name == CONTAINER).find_map(|it| it.image.clone());
    let phase = phase(pod);
    let details = Details {
        finished: matches!(phase, Phase::Exited(_) | Phase::Dead).then(|| finished(pod)).flatten(),
        network: labels.get(NETWORK_LABEL).map_or(DEFAULT_NETWORK, String::as_str).to_owned(),
        out_of_memory: ending(pod)
            .is_some_and(|it| it.reason.as_deref() == Some("OOMKilled") && it.exit_code != 0),
        revision: pod.resource_version(),
        // Admission may add limits and mounts of its own, so only the record says what was asked.
        ..Details::default()
    };
    Container {
        image_id: None,
        id: pod.uid().unwrap_or_default(),
        name: pod.name_any(),
        labels,
        image: image.unwrap_or_default(),
        phase,
        created: time(&pod.metadata.creation_timestamp),
        details: Some(details),
    }
}

/// Our container's state comes first: the pod's phase lags it, and counts injected sidecars.
pub(super) fn phase(pod: &Pod) -> Phase {
    if pod.metadata.deletion_timestamp.is_some() {
        return Phase::Removing;
    }
    if let Some(ending) = ending(pod) {
        return Phase::Exited(Some(ending.exit_code));
    }
    let runs = sandbox(pod).and_then(|it| it.state.as_ref()?.running.as_ref()).is_some();
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Succeeded") => Phase::Exited(None),
        // Its node refused it, or its init container failed.
        Some("Failed") => Phase::Dead,
        Some("Pending" | "Running") if runs => Phase::Running,
        Some("Pending") => Phase::Created,
        _ => Phase::Unsettled,
    }
}

fn sandbox(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|it| it.name == CONTAINER)
}

fn ending(pod: &Pod) -> Option<&ContainerStateTerminated> {
    sandbox(pod)?.state.as_ref()?.terminated.as_ref()
}

/// A pod that its node refused or lost has no such time, so the last sign of life stands in.
fn finished(pod: &Pod) -> Option<Timestamp> {
    ending(pod).and_then(|ending| time(&ending.finished_at)).or_else(|| {
        let status = pod.status.as_ref()?;
        let changes = status.conditions.iter().flatten().map(|it| &it.last_transition_time);
        changes.chain([&status.start_time, &pod.metadata.creation_timestamp]).filter_map(time).max()
    })
}

fn time(time: &Option<Time>) -> Option<Timestamp> {
    time.as_ref().map(|time| time.0).filter(|&time| time > Timestamp::UNIX_EPOCH)
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn pod(status: Value) -> Pod {
        let metadata = json!({ "name": "p", "creationTimestamp": "2026-01-01T00:00:00Z" });
        serde_json::from_value(json!({ "metadata": metadata, "status": status })).unwrap()
    }

    pub fn statuses(name: &str, state: Value) -> Value {
        json!([{ "name": name, "state": state }])
    }

    #[test]
    fn the_sandboxs_own_state_outranks_the_pods_phase() {
        let seen = |phase_name: &str, state: Value| {
            let statuses = statuses(CONTAINER, state);
            phase(&pod(json!({ "phase": phase_name, "containerStatuses": statuses })))
        };
        assert_eq!(seen("Pending", json!({ "waiting": {} })), Phase::Created);
        assert_eq!(seen("Pending", json!({ "running": {} })), Phase::Running);
        assert_eq!(seen("Running", json!({ "running": {} })), Phase::Running);
        let ended = json!({ "terminated": { "exitCode": 0 } });
        assert_eq!(seen("Running", ended), Phase::Exited(Some(0)));
        assert_eq!(seen("Failed", json!({ "waiting": {} })), Phase::Dead);
        assert_eq!(seen("Unknown", json!({ "running": {} })), Phase::Unsettled);
        assert_eq!(seen("Running", json!({})), Phase::Unsettled);
    }

    #[test]
    fn a_pod_that_its_node_refused_can_still_be_aged() {
        let refused = pod(json!({ "phase": "Failed", "startTime": "2026-01-01T00:00:09Z" }));
        let finished = container(&refused).details.unwrap().finished;
        assert_eq!(finished, Some("2026-01-01T00:00:09Z".parse().unwrap()));
    }
}
