//! Snapshots, forks, and changes of settings that lose nothing.

use super::Manager;
use crate::api::sandbox::Sandbox;
use crate::base::error::Result;
use crate::lifecycle::{fork, restore, snapshot, update};
use crate::model::snapshot::{Change, DiskUse, Snapshot};
use crate::store::history::PastCommand;

/// ```no_run
/// # async fn example() -> staybox::Result<()> {
/// let manager = staybox::Sandbox::builder().task("base").manager()?;
/// manager.save_snapshot(Some("ready")).await?;
/// let rollout = manager.fork_ephemeral(Some("ready")).await?;
/// rollout.shell("pytest -q").output().await?;
/// # Ok(()) }
/// ```
impl Manager {
    /// Saves the task's system and workspace as of one instant. Its processes are frozen meanwhile,
    /// and then go on. With no name, it is called `snapshot-1`, `snapshot-2` and so on.
    pub async fn save_snapshot(&self, name: Option<&str>) -> Result<Snapshot> {
        Box::pin(snapshot::save(&self.context, name)).await
    }

    /// The task's snapshots, from the oldest.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        snapshot::list(&self.context).await
    }

    /// Puts a snapshot's files back, in a new container with the task's present settings. What it
    /// replaces is first saved as `before-restore`.
    ///
    /// Without `force`, this fails with [`Busy`](crate::ErrorKind::Busy) while a command is running.
    pub async fn restore_snapshot(&self, name: &str, force: bool) -> Result<()> {
        Box::pin(restore::restore(&self.context, name, force)).await
    }

    /// Removes a snapshot. What was restored or forked from it keeps its files.
    pub async fn remove_snapshot(&self, name: &str) -> Result<Snapshot> {
        Box::pin(snapshot::remove(&self.context, name)).await
    }

    /// The paths in the workspace that differ from a snapshot's, by default the latest one's. With
    /// `system`, those outside it too.
    pub async fn diff(&self, snapshot: Option<&str>, system: bool) -> Result<Vec<Change>> {
        Box::pin(snapshot::diff(&self.context, snapshot, system)).await
    }

    /// Makes and opens new tasks that begin as copies of this one, or of its `snapshot`, and have
    /// its settings. If any of the names is in use, none is made.
    pub async fn fork(&self, tasks: &[&str], snapshot: Option<&str>) -> Result<Vec<Sandbox>> {
        self.fork_each(&Vec::from_iter(tasks.iter().copied().map(Some)), snapshot).await
    }

    /// The same, for one sandbox that goes when it is closed.
    pub async fn fork_ephemeral(&self, snapshot: Option<&str>) -> Result<Sandbox> {
        Ok(self.fork_each(&[None], snapshot).await?.swap_remove(0))
    }

    async fn fork_each(
        &self,
        tasks: &[Option<&str>],
        snapshot: Option<&str>,
    ) -> Result<Vec<Sandbox>> {
        let forks = Box::pin(fork::fork(&self.context, tasks, snapshot)).await?;
        Ok(forks.into_iter().map(|(context, opened)| Sandbox::holding(context, opened)).collect())
    }

    /// Makes the task's sandbox as the settings now ask, but for its image, and keeps every file.
    /// Returns whether that took a new container, and so ended its processes.
    ///
    /// Limits and the rules of a sandbox that has some change in place. Without `force`, a change
    /// that needs a new container fails while a command is running.
    pub async fn update(&self, force: bool) -> Result<bool> {
        Box::pin(update::update(&self.context, force)).await
    }

    /// The last commands that were run in the task from this machine, from the oldest.
    pub fn history(&self) -> Vec<PastCommand> {
        self.context.history().read()
    }

    /// The space that the task takes. It reads through its files, for up to 5 s.
    pub async fn disk_use(&self) -> Result<DiskUse> {
        snapshot::disk_use(&self.context).await
    }
}
