//! Launches the monitor's program as a worker of `staybox-vault`.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::failure::{Context, Failure, FailureKind, Result};
use super::ids::Ids;
use super::launch::{Job, Monitor};
use super::wait::DEADLINE;
use super::wire;

impl Monitor {
    /// A connection to a worker with the rights to every file that a sandbox can own. It ends with
    /// the connection, and holds the `lock` file until then. `None` if another holds that.
    pub fn vault_worker(&self, ids: Ids, lock: Option<PathBuf>) -> Result<Option<UnixStream>> {
        let job = serde_json::to_string(&Job::Vault { ids, lock });
        let job = job.or_fail(FailureKind::Invalid, "launch a worker")?;
        let (ours, theirs) = UnixStream::pair().context("make a socket")?;
        ours.set_read_timeout(Some(DEADLINE)).context("set a deadline")?;
        let mut launcher = self.spawn(&job, theirs.into())?;
        // As root it does the work itself, and so lasts as long as the connection.
        let reaper = std::thread::Builder::new().spawn(move || launcher.wait());
        reaper.context("start a thread")?;
        let died = || Failure::new(FailureKind::Other, "the worker ended without an answer");
        let (is_ours, _) = wire::receive::<Result<bool>>(&ours, "the worker")?.ok_or_else(died)?;
        Ok(is_ours?.then_some(ours))
    }
}
