//! Stop, remove and reset.

use serde::Serialize;
use staybox_protocol::StopWhen;

use super::Manager;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::open::{self, Intent, check_mounts, recorded_recipe};
use crate::lifecycle::{find, stop};
use crate::model::container::Phase;
use crate::model::instance::{Instance, Kind, Scope, State};
use crate::rules::drift;
use crate::rules::open::decide;
use crate::store::state_directory::Memo;

/// How to [`remove`](Manager::remove).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RemoveOptions {
    force: bool,
    purge: bool,
}

impl RemoveOptions {
    /// Goes ahead although another client's command is running.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Deletes the workspace too. Mounted host folders are never touched.
    pub fn purge(self, purge: bool) -> Self {
        Self { purge, ..self }
    }
}

/// How to [`reset`](Manager::reset).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ResetOptions {
    remove: RemoveOptions,
    pull: bool,
}

impl ResetOptions {
    /// Goes ahead although another client's command is running.
    pub fn force(self, force: bool) -> Self {
        Self { remove: self.remove.force(force), ..self }
    }

    /// Starts with an empty workspace. Mounted host folders are never touched.
    pub fn purge(self, purge: bool) -> Self {
        Self { remove: self.remove.purge(purge), ..self }
    }

    /// Pulls the image first, even if the engine has a copy.
    pub fn pull(self, pull: bool) -> Self {
        Self { pull, ..self }
    }
}

/// What [`remove`](Manager::remove) found to remove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// Whether there was a container.
    pub container: bool,
    /// Whether a workspace was purged.
    pub workspace: bool,
}

impl Manager {
    /// Puts the task's sandbox to sleep: its processes end, and its files stay. Returns the state
    /// that it was in, or `None` if it has no container.
    ///
    /// Without `force`, this fails with [`ErrorKind::Busy`] while a command is running in it.
    pub async fn stop(&self, force: bool) -> Result<Option<State>> {
        let (context, directory) = (&self.context, self.context.task_directory());
        let Some(it) = self.current().await? else { return Ok(None) };
        if it.kind == Kind::Foreign && it.is_live() {
            // Whoever stops it means to come back to it, so it is now a sleeper, not an orphan.
            directory.save(&Memo::new(&it.container.id, Default::default(), String::new()));
        }
        if !force {
            stop::ask_to_stop(context, &it, StopWhen::NoCommands).await?;
        } else if it.is_live() {
            context.engine.stop(&it.container).await?;
        }
        if it.is_live() && !context.engine.can_restart() {
            context.notifier.warn("the workspace is kept; all other files go with the pod");
        }
        Ok(Some(it.state().0))
    }

    /// Removes the task's container, and forgets the flags that stuck to the task.
    pub async fn remove(&self, options: RemoveOptions) -> Result<Removed> {
        let directory = self.context.task_directory();
        let _lock = open::lock(&directory).await;
        let removed = self.remove_containers(options).await?;
        directory.forget();
        Ok(removed)
    }

    /// Replaces the task's container with a new one, made as the settings now ask.
    pub async fn reset(&self, options: ResetOptions) -> Result<Sandbox> {
        let (context, directory) = (&self.context, self.context.task_directory());
        let settings = &context.settings;
        if !settings.persistent {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "an ephemeral sandbox cannot be reset",
            )
            .with_hint("close it, and open another"));
        }
        let lock = open::lock(&directory).await;
        let earlier = match self.current().await? {
            Some(it) => recorded_recipe(&directory, &it),
            None => directory.memo().map(|memo| memo.recipe),
        };
        let recipe = drift::asked(&settings.spec, &settings.flagged, earlier.as_ref());

        // Nothing is given up for a replacement that cannot be made.
        check_mounts(context, &recipe.spec).await?;
        let image = &recipe.spec.image;
        if options.pull || context.engine.has_image(image).await? == Some(false) {
            context.engine.pull(image, &context.notifier).await?;
        }
        self.remove_containers(options.remove).await?;
        if let Some(earlier) = earlier {
            // What stuck outlives a failed reset, even if only the label knew it.
            directory.save(&Memo::new("", earlier, String::new()));
        }
        let intent = Intent::Reset { recipe: Box::new(recipe), lock, fresh_image: options.pull };
        Sandbox::open(context.clone(), intent).await
    }

    /// The container that an open of the task would use.
    pub(super) async fn current(&self) -> Result<Option<Instance>> {
        let name = self.context.settings.identity.container_name();
        let found = open::look(&self.context, &name, true).await?;
        Ok(decide(&found, true).0.subject().cloned())
    }

    async fn remove_containers(&self, options: RemoveOptions) -> Result<Removed> {
        let context = &self.context;
        let mut removed = Removed::default();
        if let Some(it) = self.current().await? {
            self.remove_current(it, options.force).await?;
            removed.container = true;
        }
        // Leftovers would keep the workspace in use, or be adopted in its place.
        let scope = Scope::task(&context.settings);
        for leftover in find::containers(context, &scope).await? {
            let is_stopped = matches!(leftover.container.phase, Phase::Exited(_) | Phase::Dead);
            if leftover.kind != Kind::Persistent && is_stopped {
                removed.container |=
                    stop::remove(&*context.engine, &leftover.container, false).await?;
            }
        }
        if options.purge {
            for workspace in find::workspaces(context, &scope).await? {
                removed.workspace |= context.engine.remove_workspace(&workspace.name).await?;
            }
        }
        Ok(removed)
    }

    async fn remove_current(&self, mut it: Instance, force: bool) -> Result<()> {
        let context = &self.context;
        // Without force the engine refuses if someone has woken it since it stopped.
        for _ in 0..3 {
            if !force {
                stop::ask_to_stop(context, &it, StopWhen::NoCommands).await?;
            }
            let Some(container) = context.engine.refresh(&it.container).await? else {
                return Ok(());
            };
            it.container = container;
            if stop::remove(&*context.engine, &it.container, force).await? {
                return Ok(());
            }
        }
        Err(Error::new(ErrorKind::Busy, "another client keeps waking the sandbox")
            .with_hint("wait for it to finish, or use --force"))
    }
}
