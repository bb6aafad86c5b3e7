//! Waits for a pod to run.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, timeout};

use super::cluster::Cluster;
use super::delivery;
use super::progress::{self, Verdict};
use crate::base::error::Result;
use crate::base::notice::Notifier;
use crate::base::wait::DEADLINE;
use crate::engine::Start;
use crate::model::container::Container;

/// Only a pod that stays as it is for this long costs more calls than the watch.
const QUIET: Duration = Duration::from_secs(5);

pub(super) async fn wait(
    cluster: &Cluster,
    container: &Container,
    notifier: &Notifier,
) -> Result<Start> {
    let mut has_explained = false;
    let known = container.details.as_ref().and_then(|details| details.revision.clone());
    let mut states = pin!(cluster.follow::<Pod>(&container.name, known));
    let mut latest = None;
    let began = Instant::now();
    let (mut steps, mut advanced) = (0, began);
    loop {
        let (state, is_quiet) = match timeout(QUIET, states.next()).await {
            Ok(state) => (state.transpose()?.flatten(), false),
            Err(_) if latest.is_some() => (latest, true),
            Err(_) => (cluster.get::<Pod>(&container.name).await?, true),
        };
        let Some(pod) = state.filter(|pod| pod.metadata.uid.as_ref() == Some(&container.id)) else {
            return Ok(Start::LookAgain);
        };
        match progress::verdict(&pod) {
            Verdict::Running => return Ok(Start::Started),
            Verdict::Over => return Ok(Start::LookAgain),
            Verdict::Failed(error) => return Err(error),
            Verdict::Waiting => {}
        }
        if progress::steps(&pod) > steps {
            (steps, advanced) = (progress::steps(&pod), Instant::now());
        }
        // The second case is a status that keeps changing and gets nowhere.
        if is_quiet || advanced.elapsed() > DEADLINE {
            let events = events(cluster, &pod).await;
            let patience = progress::patience(&pod, &events);
            if patience == progress::WORK_TIMEOUT {
                // When that work ends, the next step gets a full deadline.
                advanced = Instant::now();
                if !std::mem::replace(&mut has_explained, true) {
                    let doing = progress::latest(&events, |_| true).unwrap_or_default();
                    notifier.warn(format!("still waiting for pod {}: {doing}", container.name));
                }
            }
            if advanced.elapsed() >= patience || began.elapsed() >= progress::WORK_TIMEOUT {
                return Err(progress::stalled(&pod, &events, began.elapsed()));
            }
            let lacks_volume = events.iter().any(|it| it.reason.as_deref() == Some("FailedMount"));
            if lacks_volume && let Some(guest) = delivery::needed_by(&pod) {
                delivery::ensure(cluster, guest).await?;
            }
        }
        latest = Some(pod);
    }
}

/// Those of the pod and of its claim, which has the same name; oldest first. They only explain
/// and extend a wait, so doing without them is no error.
async fn events(cluster: &Cluster, pod: &Pod) -> Vec<Event> {
    let params = &ListParams::default().fields(&format!("involvedObject.name={}", pod.name_any()));
    let list = |api: Api<Event>| async move { api.list(params).await };
    let mut events = cluster.call("list events", list).await.map_or(Vec::new(), |it| it.items);
    let last_seen = |event: &Event| {
        event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref()).map(|it| it.0)
    };
    // Earlier pods had this name too. A claim is made a moment before its first pod.
    let born = pod.creation_timestamp().map(|time| time.0.saturating_sub(QUIET).unwrap_or(time.0));
    events.retain(|event| match event.involved_object.kind.as_deref() {
        Some("Pod") => event.involved_object.uid == pod.metadata.uid,
        _ => last_seen(event) >= born,
    });
    events.sort_by_key(last_seen);
    events
}
