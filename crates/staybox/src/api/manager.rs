//! Looks at, stops and removes sandboxes without opening them.

mod doctor;
mod processes;
mod status;
mod teardown;

use std::fmt;

pub use doctor::{Check, Health};
pub use processes::Process;
pub use status::Status;
pub use teardown::{RemoveOptions, Removed, ResetOptions};

use crate::api::builder::Builder;
use crate::base::error::Result;
use crate::lifecycle::context::Context;
use crate::lifecycle::reap::{self, ReapOptions, ReapReport};

/// Manages one task's sandbox, and those of its owner and profile, from outside.
///
/// Only [`reset`](Self::reset) creates or wakes anything.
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

impl Builder {
    /// A manager for the task that this builder names. It fails only on a bad setting.
    pub fn manager(&self) -> Result<Manager> {
        Context::new(self).map(Manager::with)
    }
}

impl Manager {
    pub(crate) fn with(context: Context) -> Self {
        Self { context }
    }

    /// The task that it manages.
    pub fn task(&self) -> &str {
        &self.context.settings.identity.task
    }

    /// Sweeps now, whatever `orphan_reaper` says. A running container is never removed, and
    /// neither is a workspace.
    pub async fn reap(&self, options: ReapOptions) -> Result<ReapReport> {
        reap::sweep(&self.context, options, None).await
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manager").field(&self.context.settings.identity).finish()
    }
}
