//! What a refused start means.

use super::client::Reply;
use crate::base::error::{Error, Result};
use crate::engine::Start;
use crate::model::container::Phase;

/// Causes that lie outside the container, so that a fresh one would fail too. No status code
/// tells them from the rest. Each has phrases from Docker, Podman and their runtimes, and a fix.
const SHARED_CAUSES: [(&[&str], &str); 6] = [
    (
        &["bind source path", "invalid mount config", "error mounting", "statfs ", "cannot stat"],
        "check that the source of each mount exists on the engine's machine",
    ),
    (
        &["port is already allocated", "address already in use"],
        "free the published port, or choose another",
    ),
    (
        &["could not select device driver", "nvidia", "cdi device"],
        "GPUs need the NVIDIA Container Toolkit on the engine's machine",
    ),
    (
        &["unknown runtime", "invalid runtime", "oci runtime not found"],
        "`docker info` lists the engine's runtimes",
    ),
    (&["no space left on device"], "free some space on the engine's disk"),
    (&["network"], "`docker network ls` lists the engine's networks"),
];

/// The refusal as an error with its fix, if a fresh container would be refused too.
pub(super) fn shared_cause(refusal: &Reply, action: &str, name: &str) -> Option<Error> {
    // The name holds the task's, which may have any word in it.
    let message = refusal.message().replace(name, "").to_lowercase();
    let applies = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let (_, hint) = SHARED_CAUSES.iter().find(|(phrases, _)| applies(phrases))?;
    Some(refusal.error(action).with_hint(*hint))
}

/// `phase` is the container's after the refusal, if it is still there.
pub(super) fn judge(refusal: &Reply, name: &str, phase: Option<Phase>) -> Result<Start> {
    let raced = refusal.says_state_conflicts()
        || refusal.says_container_is_gone()
        || refusal.says(&["marked for removal"]);
    let action = format!("start {name}");
    match phase {
        Some(Phase::Running) => Ok(Start::Started),
        Some(Phase::Paused | Phase::Unsettled) => Ok(Start::LookAgain),
        _ if raced => Ok(Start::LookAgain),
        // That it is gone does not make it a race: a failed start removes an ephemeral one.
        _ => match shared_cause(refusal, &action, name) {
            Some(error) => Err(error),
            None => Ok(Start::Broken(refusal.error(&action))),
        },
    }
}
