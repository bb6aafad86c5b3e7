//! Checks that a sandbox could be opened, and how well.

use serde::Serialize;

use super::Manager;
use crate::base::error::Error;
use crate::engine::Description;
use crate::model::spec::HOST_IMAGE;
use crate::store::state_directory;
use crate::transport::connection::Transport;

/// The outcome of one of [`Manager::doctor`]'s checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked: `engine`, `image`, `limits` or `transport`.
    pub name: String,
    /// How it went.
    pub health: Health,
    /// What was found.
    pub detail: String,
    /// How to do better.
    pub hint: Option<String>,
}

/// How a [`Check`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// All is well.
    Ok,
    /// Sandboxes work, but not as well as they could.
    Warning,
    /// Sandboxes do not work.
    Error,
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), health: Health::Ok, detail: detail.into(), hint: None }
    }

    fn warning(name: &str, detail: impl Into<String>, hint: &str) -> Self {
        Self { health: Health::Warning, hint: Some(hint.to_owned()), ..Self::ok(name, detail) }
    }

    fn error(name: &str, error: &Error) -> Self {
        let hint = error.hint().map(str::to_owned);
        Self { health: Health::Error, hint, ..Self::ok(name, error.with_cause()) }
    }
}

impl Manager {
    /// Checks the engine, the image, the limits and the transport. It creates no container.
    pub async fn doctor(&self) -> Vec<Check> {
        let engine = &self.context.engine;
        let usable = async {
            let description = engine.describe().await?;
            crate::lifecycle::create::check_architecture(&description)?;
            // A cluster tells anyone its version, so this is what shows that we may use it.
            Ok((description, self.status().await?))
        };
        let (description, status) = match usable.await {
            Ok(found) => found,
            Err(error) => return vec![Check::error("engine", &error)],
        };
        let rootless = if description.rootless { ", rootless," } else { "" };
        vec![
            Check::ok(
                "engine",
                format!("{}{rootless} at {}", description.product, engine.address()),
            ),
            self.check_image(&description).await,
            self.check_limits(&description),
            self.check_transport(&description, status.and_then(|status| status.transport)),
        ]
    }

    async fn check_image(&self, engine: &Description) -> Check {
        let image = &self.context.settings.spec.image;
        if image == HOST_IMAGE {
            let error = Error::new(
                crate::base::error::ErrorKind::Unsupported,
                "`host` needs a local Linux engine",
            );
            return match engine.local {
                true => Check::ok("image", "host, made from this machine's /usr"),
                false => Check::error("image", &error.with_hint("name another with --image")),
            };
        }
        let Some(images) = self.context.engine.images() else {
            return Check::ok("image", format!("{image} is the engine's to pull; not checked"));
        };
        match images.has_image(image).await {
            Ok(true) => Check::ok("image", format!("{image} is at hand")),
            Ok(false) => Check::warning(
                "image",
                format!("{image} has not been pulled"),
                "the first command pulls it; `--image host` needs no registry",
            ),
            Err(error) => Check::error("image", &error),
        }
    }

    fn check_limits(&self, engine: &Description) -> Check {
        let limits = self.context.settings.spec.limits;
        let set =
            [("cpus", limits.millicpus), ("memory", limits.memory_bytes), ("pids", limits.pids)];
        let dropped: Vec<_> = (set.into_iter())
            .filter(|(name, limit)| limit.is_some() && engine.unsupported_limits.contains(name))
            .map(|(name, _)| name)
            .collect();
        if dropped.is_empty() {
            return Check::ok("limits", "the engine can apply all that are set");
        }
        Check::warning(
            "limits",
            format!("the engine cannot limit {}", dropped.join(", ")),
            "rootless engines need cgroup v2 with delegation; on Kubernetes, pids is a kubelet setting",
        )
    }

    fn check_transport(&self, engine: &Description, in_use: Option<Transport>) -> Check {
        let settings = &self.context.settings;
        if settings.bridge_only {
            return Check::ok("transport", "bridge, as `transport` asks");
        }
        if !engine.local {
            return Check::ok(
                "transport",
                "bridge, since the engine does not share this machine's files",
            );
        }
        let probe = self.context.state.task(&format!("probe-{}", std::process::id()));
        let shared = state_directory::share_guest(&probe.shared());
        probe.forget();
        match (shared, in_use) {
            (Err(cause), _) => Check::warning(
                "transport",
                format!(
                    "bridge, since {} is unusable: {cause}",
                    settings.state_directory.display()
                ),
                "set STAYBOX_HOME to a writable directory, for commands that start in milliseconds",
            ),
            (Ok(()), Some(Transport::Bridge)) => Check::warning(
                "transport",
                "bridge, since this sandbox was not made or started with this state directory",
                "`staybox stop` brings back a deleted link; otherwise `staybox reset` makes one",
            ),
            (Ok(()), _) => Check::ok("transport", "link"),
        }
    }
}
