//! Looks at, stops and removes sandboxes without opening them.

mod doctor;
mod images;
mod network;
mod processes;
mod snapshots;

use std::fmt;

pub use doctor::{Check, Health};
pub use processes::Process;

use crate::api::builder::Builder;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::context::Context;
use crate::lifecycle::open::Intent;
use crate::lifecycle::reap::{self, ReapOptions, ReapReport};
use crate::lifecycle::remove::{self, RemoveOptions, Removed};
use crate::lifecycle::replace::Reset;
use crate::lifecycle::status::{self, Status};
use crate::lifecycle::{job_ids, stop};
use crate::model::instance::State;

/// Manages one task's sandbox, and those of its owner and profile, from outside.
///
/// Only [`reset`](Self::reset), [`update`](Self::update), a restore and a fork create or wake anything.
///
/// ```no_run
/// # async fn example() -> staybox::Result<()> {
/// let manager = staybox::Sandbox::builder().manager()?;
/// for sandbox in manager.list(false).await? {
///     println!("{} is {}", sandbox.task, sandbox.state);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Manager {
    context: Context,
}

/// How to [`reset`](Manager::reset).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ResetOptions(Reset);

impl ResetOptions {
    /// Goes ahead although another client's command is running.
    pub fn force(self, force: bool) -> Self {
        Self(Reset { force, ..self.0 })
    }

    /// Starts with an empty workspace, and no snapshots. Mounted host folders are never touched.
    pub fn purge(self, purge: bool) -> Self {
        Self(Reset { purge, ..self.0 })
    }

    /// Pulls the image first, even if the engine has a copy.
    pub fn pull(self, pull: bool) -> Self {
        Self(Reset { pull, ..self.0 })
    }
}

impl Builder {
    /// A manager for the task that this builder names. It fails only on a bad setting.
    pub fn manager(&self) -> Result<Manager> {
        Ok(Manager { context: self.context()? })
    }
}

impl Manager {
    /// The task that it manages.
    pub fn task(&self) -> &str {
        &self.context.settings.identity.task
    }

    /// The owner's sandboxes in this profile or in all, by profile and task. A workspace that
    /// has no container is among them, as [`State::Removed`].
    pub async fn list(&self, all_profiles: bool) -> Result<Vec<Status>> {
        status::list(&self.context.for_profile()?, all_profiles).await
    }

    /// The task's sandbox, or `None` if it has neither a container nor a workspace.
    pub async fn status(&self) -> Result<Option<Status>> {
        status::of_task(&self.context).await
    }

    /// Puts the task's sandbox to sleep: its processes end, and its files stay. Returns the state
    /// that it was in, or `None` if it has no container.
    ///
    /// Without `force`, this fails with [`ErrorKind::Busy`] while a command is
    /// running in it.
    pub async fn stop(&self, force: bool) -> Result<Option<State>> {
        stop::task(&self.context, force).await
    }

    /// Removes the task's container, and forgets the flags that stuck to the task.
    pub async fn remove(&self, options: RemoveOptions) -> Result<Removed> {
        remove::task(&self.context, options).await
    }

    /// Replaces the task's container with a new one, made as the settings now ask. If that one
    /// cannot be made, the old one stays.
    pub async fn reset(&self, options: ResetOptions) -> Result<Sandbox> {
        if !self.context.settings.persistent {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "an ephemeral sandbox cannot be reset",
            )
            .with_hint("close it, and open another"));
        }
        job_ids::collect(&self.context).await;
        Sandbox::open(self.context.clone(), Intent::Reset(options.0)).await
    }

    /// Sweeps now, whatever `orphan_reaper` says. A running container is never removed, and
    /// neither is a workspace.
    pub async fn reap(&self, options: ReapOptions) -> Result<ReapReport> {
        reap::sweep(&self.context.for_profile()?, options, None).await
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manager").field(&self.context.settings.identity).finish()
    }
}
