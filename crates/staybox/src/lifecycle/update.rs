//! Applies changed settings, and keeps every file.
//!
//! Rules change in place here, and limits in `reconcile`, as for any open. For the rest the system
//! is saved, and the container is replaced by one that is made from that.

use super::context::Context;
use super::open::{self, Intent};
use super::settle::settle;
use super::{gateway, job_ids};
use crate::base::error::Result;

/// Returns whether the task has a new container.
pub(crate) async fn update(context: &Context, force: bool) -> Result<bool> {
    let old = settle(context).await?.container;
    if old.is_some() {
        gateway::change_rules(context).await?;
    }
    job_ids::collect(context).await;
    let opened = open::open(context, Intent::Update { force }).await?;
    opened.connection.close().await;
    Ok(old.is_none_or(|old| old.container.id != opened.container.id))
}
