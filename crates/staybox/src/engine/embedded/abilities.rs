//! What the embedded engine can do to a container, beyond every engine's core.

use async_trait::async_trait;
use staybox_monitor::api::{Config, FailureKind};

use super::{Embedded, config, failure};
use crate::base::error::Result;
use crate::base::notice::Notifier;
use crate::engine::{Pausing, Renaming, Resizing, Sleeping};
use crate::model::container::Container;
use crate::model::spec::Limits;

#[async_trait]
impl Sleeping for Embedded {
    /// Each start runs this build's guest from the store, so there is nothing to upload.
    async fn upload_guest(&self, _: &Container) -> Result<bool> {
        Ok(true)
    }
}

#[async_trait]
impl Pausing for Embedded {
    async fn unpause(&self, container: &Container) -> Result<()> {
        let thawed = self.work_on(container, |store, id| Ok(store.directory(id).thaw())).await?;
        thawed.map_err(|cause| failure::of_monitor(&format!("thaw {}", container.name), cause))
    }
}

#[async_trait]
impl Renaming for Embedded {
    async fn rename(&self, container: &Container, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.work_on(container, move |store, id| store.rename(id, &name)).await
    }
}

#[async_trait]
impl Resizing for Embedded {
    async fn set_limits(
        &self,
        container: &Container,
        limits: Limits,
        notifier: &Notifier,
    ) -> Result<()> {
        let limits = config::limits(limits);
        let changed = self.work_on(container, move |store, id| {
            let directory = store.directory(id);
            store.note_unenforced(id, &[]);
            Ok(match directory.set_limits(limits) {
                Err(cause) if cause.kind != FailureKind::NotRunning => Err(cause),
                unenforced => directory
                    .config()
                    .and_then(|config| directory.write_config(&Config { limits, ..config }))
                    .map(|()| unenforced.unwrap_or_default()),
            })
        });
        match changed.await? {
            Ok(unenforced) => {
                let ids = self.store.ids();
                unenforced.iter().for_each(|name| notifier.warn(failure::unchanged(name, ids)));
                Ok(())
            }
            Err(cause) if cause.kind != FailureKind::Gone => {
                Err(failure::of_monitor(&format!("change the limits of {}", container.name), cause))
            }
            _ => Ok(()),
        }
    }
}
