//! The sole right to start or remove a container.

use crate::api::directory::{ALIVE, LOCK, Lock};
use crate::api::run::Run;
use crate::api::wait::{DEADLINE, wait_for};
use crate::api::{Directory, Result};

/// Both of a container's locks. No other monitor has its upper directory while `alive` is held.
pub struct Claim {
    pub alive: Lock,
    pub lock: Lock,
    /// The last run, which has an exit.
    pub previous: Option<Run>,
}

impl Claim {
    /// `None` if the container runs. One that is starting or ending is waited for.
    pub fn take(directory: &Directory) -> Result<Option<Self>> {
        let lock = wait_for("another start or removal", DEADLINE, || directory.try_lock(LOCK))?;
        let runs = wait_for("the last monitor to end", DEADLINE, || {
            if !directory.is_alive()? {
                return Ok(Some(false));
            }
            Ok(directory.run()?.is_some_and(|run| run.exit.is_none()).then_some(true))
        })?;
        if runs {
            return Ok(None);
        }
        let previous = directory.settle()?;
        let alive = wait_for("the container's lock", DEADLINE, || directory.try_lock(ALIVE))?;
        Ok(Some(Self { alive, lock, previous }))
    }
}
