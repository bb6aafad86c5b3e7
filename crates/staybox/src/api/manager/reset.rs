//! Replaces a task's container.

use super::Manager;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::lifecycle::find::{self, recorded_recipe};
use crate::lifecycle::open::{self, Intent, check_mounts};
use crate::lifecycle::remove::{self, RemoveOptions};
use crate::rules::drift;
use crate::store::state_directory::Memo;

/// How to [`reset`](crate::Manager::reset).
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

impl Manager {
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
        let earlier = match find::current(context).await? {
            Some(it) => recorded_recipe(&directory, &it),
            None => directory.memo().map(|memo| memo.recipe),
        };
        let recipe = drift::asked(&settings.spec, &settings.flagged, earlier.as_ref());

        // Nothing is given up for a replacement that cannot be made.
        check_mounts(context, &recipe.spec).await?;
        context.engine.check(&recipe.spec).await?;
        context.fetch_image(&recipe.spec.image, options.pull).await?;
        remove::containers(context, options.remove).await?;
        if let Some(earlier) = earlier {
            // What stuck outlives a failed reset, even if only the label knew it.
            directory.save(&Memo::new("", earlier, String::new()));
        }
        let intent = Intent::Reset { recipe: Box::new(recipe), lock, fresh_image: options.pull };
        Sandbox::open(context.clone(), intent).await
    }
}
