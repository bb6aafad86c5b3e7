//! What a starting pod's status and events say: is it up, has it failed, is waiting worthwhile?
//! Pure.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::ResourceExt;

use super::observe;
use crate::base::error::{Error, ErrorKind};
use crate::base::wait::DEADLINE;
use crate::model::container::Phase;

/// How long a pod may be unschedulable. An autoscaler takes about ten seconds to notice one.
const UNSCHEDULABLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a claim or a pod may queue behind others. The cluster is silent until one fails.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the cluster may work on a pod. It tells that a pull goes on, but not how it goes.
pub(super) const WORK_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Debug)]
pub(super) enum Verdict {
    Running,
    /// It ran and stopped in order, or is being deleted.
    Over,
    Failed(Error),
    Waiting,
}

pub(super) fn verdict(pod: &Pod) -> Verdict {
    let phase = observe::phase(pod);
    match phase {
        Phase::Running => Verdict::Running,
        Phase::Removing | Phase::Exited(Some(0)) => Verdict::Over,
        _ => match (statuses(pod).find_map(|it| container_failure(pod, it)), phase) {
            (Some(error), _) => Verdict::Failed(error),
            (None, Phase::Exited(_) | Phase::Dead) => {
                let status = pod.status.clone().unwrap_or_default();
                Verdict::Failed(failed(pod).caused_by(words(&status.reason, &status.message)))
            }
            (None, _) => Verdict::Waiting,
        },
    }
}

fn container_failure(pod: &Pod, status: &ContainerStatus) -> Option<Error> {
    let state = status.state.as_ref()?;
    if let Some(ending) = state.terminated.as_ref().filter(|it| it.exit_code != 0) {
        let said = words(&ending.reason, &ending.message);
        return Some(failed(pod).caused_by(format!("{said} (exit code {})", ending.exit_code)));
    }
    let waiting = state.waiting.as_ref()?;
    let said = words(&waiting.reason, &waiting.message);
    match waiting.reason.as_deref()? {
        // The kubelet's own rate limit, when many pods start at once. It tries again.
        _ if said.contains("pull QPS exceeded") => None,
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
            let image = crate::base::error::printable(&status.image);
            let error = Error::new(ErrorKind::Image, format!("the cluster cannot pull {image}"));
            Some(error.caused_by(said).with_hint(
                "check the image's name and tag; a private registry needs `kubernetes_pull_secrets`",
            ))
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            Some(failed(pod).caused_by(said))
        }
        _ => None,
    }
}

/// A count that grows as the pod is scheduled, gets its network, and starts its containers.
pub(super) fn steps(pod: &Pod) -> usize {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let begun = statuses(pod).filter(|it| it.container_id.is_some());
    conditions.filter(|it| it.status == "True").count() + statuses(pod).chain(begun).count()
}

/// How long the pod may take over its next step.
pub(super) fn patience(pod: &Pod, events: &[Event]) -> Duration {
    let count = |reasons: &[&str]| -> i32 {
        let matches = |it: &&Event| it.reason.as_deref().is_some_and(|it| reasons.contains(&it));
        events.iter().filter(matches).map(|it| it.count.unwrap_or(1).clamp(1, 1000)).sum()
    };
    let is_scheduled = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
    let is_worked_on = if is_scheduled {
        count(&["Pulling"]) > count(&["Pulled"])
    } else {
        // A node is coming, says the cluster autoscaler or Karpenter; or a volume is being made.
        count(&["TriggeredScaleUp", "Nominated"]) > 0
            || count(&["Provisioning"]) > count(&["ProvisioningFailed", "ProvisioningSucceeded"])
    };
    match unschedulable(pod) {
        _ if is_worked_on => WORK_TIMEOUT,
        Some(why) if !awaits_claim(why) => UNSCHEDULABLE_TIMEOUT,
        Some(_) if !events.iter().any(is_about_claim) => QUEUE_TIMEOUT,
        None if is_scheduled && !events.iter().any(is_node_failure) => QUEUE_TIMEOUT,
        _ => DEADLINE,
    }
}

/// The error for a pod whose patience has run out. `events` are oldest first.
pub(super) fn stalled(pod: &Pod, events: &[Event], waited: Duration) -> Error {
    let name = pod.name_any();
    let Some(why) = unschedulable(pod) else {
        let said =
            latest(events, |it| it.type_.as_deref() == Some("Warning") && !is_scheduling(it));
        let said = said.or_else(|| latest(events, |_| true));
        let message = format!("pod {name} has not started after {} s", waited.as_secs());
        return Error::new(ErrorKind::TimedOut, message)
            .caused_by(said.unwrap_or_else(|| "the cluster gives no reason".to_owned()))
            .with_hint("`kubectl get events` shows what the cluster is doing");
    };
    let error = Error::new(ErrorKind::Engine, format!("pod {name} cannot be scheduled"));
    if !awaits_claim(why) {
        let selector = pod.spec.as_ref().and_then(|spec| spec.node_selector.as_ref());
        let architecture = selector.and_then(|it| it.get(super::architecture::LABEL));
        return error.caused_by(why).with_hint(format!(
            "it needs an {} node that fits its requests, node selector and tolerations; \
             `--platform` chooses another architecture",
            architecture.map_or("available", String::as_str)
        ));
    }
    let about_claim = latest(events, is_about_claim);
    error.caused_by(about_claim.map_or(why.to_owned(), |said| format!("{why} {said}"))).with_hint(
        "check the storage class and size; the claim keeps those that it was made with, until \
         `staybox rm --purge` deletes it",
    )
}

/// What the last of the wanted events says.
pub(super) fn latest(events: &[Event], wanted: impl Fn(&Event) -> bool) -> Option<String> {
    events.iter().rfind(|it| wanted(it)).map(|it| words(&it.reason, &it.message))
}

fn is_about_claim(event: &Event) -> bool {
    event.involved_object.kind.as_deref() != Some("Pod")
}

/// Such as `FailedMount` or `FailedCreatePodSandBox`.
fn is_node_failure(event: &Event) -> bool {
    event.reason.as_deref().is_some_and(|it| it.starts_with("Failed")) && !is_scheduling(event)
}

fn is_scheduling(event: &Event) -> bool {
    event.reason.as_deref() == Some("FailedScheduling")
}

fn unschedulable(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")?.message.as_deref()
}

fn awaits_claim(why: &str) -> bool {
    why.contains("unbound") || why.contains("persistent volumes to bind")
}

fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists =
        pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
    lists.flatten().flatten()
}

fn failed(pod: &Pod) -> Error {
    Error::new(ErrorKind::Engine, format!("pod {} failed to start", pod.name_any()))
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message].into_iter().flatten().map(|part| part.trim());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::observe::tests::{pod, statuses};
    use super::*;

    fn events(reasons: &[&str]) -> Vec<Event> {
        let event = |reason| json!({ "metadata": {}, "involvedObject": {}, "reason": reason });
        serde_json::from_value(reasons.iter().map(event).collect::<Value>()).unwrap()
    }

    fn unscheduled(why: &str) -> Pod {
        let condition = json!({ "type": "PodScheduled", "status": "False", "message": why });
        pod(json!({ "phase": "Pending", "conditions": [condition] }))
    }

    #[test]
    fn a_pull_under_way_extends_the_wait() {
        let mut pod = pod(json!({ "phase": "Pending" }));
        pod.spec.get_or_insert_default().node_name = Some("node".into());
        assert_eq!(patience(&pod, &events(&["FailedScheduling", "Scheduled"])), QUEUE_TIMEOUT);
        assert_eq!(patience(&pod, &events(&["Scheduled", "FailedMount"])), DEADLINE);
        assert_eq!(patience(&pod, &events(&["Scheduled", "Pulling"])), WORK_TIMEOUT);
        assert_eq!(patience(&pod, &events(&["Pulling", "Pulled"])), QUEUE_TIMEOUT);
    }

    #[test]
    fn an_unschedulable_pod_waits_only_for_what_is_coming() {
        let full = unscheduled("0/3 nodes are available: 3 Insufficient cpu.");
        assert_eq!(patience(&full, &[]), UNSCHEDULABLE_TIMEOUT);
        assert_eq!(patience(&full, &events(&["TriggeredScaleUp"])), WORK_TIMEOUT);
        let unbound = unscheduled("pod has unbound immediate PersistentVolumeClaims.");
        assert_eq!(patience(&unbound, &[]), QUEUE_TIMEOUT);
        assert_eq!(patience(&unbound, &events(&["Provisioning"])), WORK_TIMEOUT);
        let refused = events(&["Provisioning", "ProvisioningFailed"]);
        assert_eq!(patience(&unbound, &refused), DEADLINE);
        let error = format!("{:#}", stalled(&unbound, &refused, DEADLINE));
        assert!(error.contains("ProvisioningFailed") && error.contains("storage class"), "{error}");
    }

    #[test]
    fn a_failed_pull_is_final_unless_the_kubelet_only_held_it_back() {
        let pulling = |message: &str| {
            let state = json!({ "waiting": { "reason": "ErrImagePull", "message": message } });
            let statuses = statuses("image-user", state);
            verdict(&pod(json!({ "phase": "Pending", "initContainerStatuses": statuses })))
        };
        assert!(
            matches!(pulling("not found"), Verdict::Failed(it) if it.kind() == ErrorKind::Image)
        );
        assert!(matches!(pulling("pull QPS exceeded"), Verdict::Waiting));
    }

    #[test]
    fn a_pod_that_its_node_refuses_fails_in_the_nodes_words() {
        let status = json!({ "phase": "Failed", "reason": "OutOfcpu", "message": "no room" });
        let Verdict::Failed(error) = verdict(&pod(status)) else { panic!("it did not fail") };
        assert!(format!("{error:#}").contains("OutOfcpu: no room"));
    }
}
