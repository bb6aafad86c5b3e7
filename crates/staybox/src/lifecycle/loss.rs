//! Says why a sandbox went away in the middle of a call, where its engine knows.

use std::time::Duration;

use super::context::Context;
use crate::base::error::Error;
use crate::base::wait::Backoff;
use crate::model::container::{Container, Phase};

/// How long after its connections the engine may learn of a container's end.
const ENGINE_LAG: Duration = Duration::from_secs(2);

/// Under gVisor, and on Kubernetes with cgroup v2, one command's excess ends the whole sandbox.
pub(crate) async fn explain(context: &Context, lost: &Container, error: Error) -> Error {
    let ran_out_of_memory = async {
        let backoff = Backoff::new(ENGINE_LAG);
        loop {
            let now = context.engine.refresh(lost).await.ok()??;
            if now.phase != Phase::Running || !backoff.pause().await {
                return Some(now.details?.out_of_memory);
            }
        }
    };
    match tokio::time::timeout(2 * ENGINE_LAG, ran_out_of_memory).await {
        Ok(Some(true)) => {
            error.caused_by("it ran out of memory, and was killed as a whole").with_hint(
                "raise --memory; the call was not repeated, and the next one reopens the sandbox",
            )
        }
        _ => error,
    }
}
