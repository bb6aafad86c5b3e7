//! What this machine lets the embedded engine do, and why a sandbox ended as it started.

use async_trait::async_trait;
use staybox_monitor::api::{Ids, State};

use super::{Embedded, failure};
use crate::base::error::{Error, Result};
use crate::engine::{Caveat, Diagnosing, Outlook};
use crate::model::container::Container;
use crate::model::spec::Spec;

#[async_trait]
impl Diagnosing for Embedded {
    /// The monitor really tries what a start needs.
    async fn outlook(&self, _: &Spec) -> Result<Outlook> {
        let (ids, tried) = self.work(|it| Ok((it.ids(), it.monitor()?.check(it.ids())))).await?;
        let abilities = tried.map_err(|cause| failure::of_monitor("make a sandbox here", cause))?;
        let users = match ids {
            Ids::Host => Some("each id in a sandbox is the same id on the host"),
            Ids::Subordinate => {
                Some("root in a sandbox is you, and the rest are your subordinate ids")
            }
            Ids::Single => None,
        };
        let only_root = users.is_none().then(|| Caveat {
            name: "users",
            detail: "you have no subordinate ids, so a sandbox has only root, which is you".into(),
            hint: "install newuidmap (Debian's `uidmap`), and have ranges in /etc/subuid and /etc/subgid",
        });
        let (unsupported_limits, caveats) = (abilities.unenforced, only_root.into_iter().collect());
        Ok(Outlook { users, unsupported_limits, caveats, ..Outlook::default() })
    }

    async fn explain_failed_start(&self, container: &Container, error: Error) -> Error {
        let error = error.with_hint("`staybox doctor --try` checks this machine and the image");
        match self.work_on(container, |store, id| Ok(store.directory(id).state())).await {
            Ok(Ok(State::Exited(exit))) if !exit.message.trim().is_empty() => {
                error.caused_by(exit.message.trim())
            }
            _ => error,
        }
    }
}
