//! Checks that a sandbox could be opened, and how well.

mod check;
mod trial;

pub use self::check::{Check, Health};
use super::Manager;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::guest_binary;
use crate::engine::{Description, Outlook};
use crate::model::spec::HOST_IMAGE;
use crate::store::state_directory;
use crate::transport::connection::Transport;

impl Manager {
    /// Checks the engine, the image, the limits, the transport and the other settings. It creates
    /// no container, so some findings are only [`assumed`](field@Check::assumed).
    pub async fn doctor(&self) -> Vec<Check> {
        self.examine(false).await
    }

    /// As [`doctor`](Self::doctor), but it tries the runtime, the transport and a mount in a
    /// short-lived sandbox of its own. It pulls the image if need be.
    pub async fn doctor_with_trial(&self) -> Vec<Check> {
        self.examine(true).await
    }

    async fn examine(&self, with_trial: bool) -> Vec<Check> {
        let (engine, spec) = (&self.context.engine, &self.context.settings.spec);
        let (description, outlook, in_use) = match self.survey().await {
            Ok(found) => found,
            Err(error) => return vec![Check::error("engine", &error)],
        };
        let (sandbox, mount, tried) = match engine.check(spec).await {
            Err(error) => (Check::error("sandbox", &error), None, None),
            Ok(()) if !with_trial => (Check::assumed("sandbox", "one would start"), None, None),
            Ok(()) => match Box::pin(trial::run(&self.context)).await {
                Ok(trial) => (trial.command, Some(trial.mount), Some(trial.transport)),
                Err(error) => (Check::error("sandbox", &error), None, None),
            },
        };
        let rootless = if description.rootless { ", rootless," } else { "" };
        let mut checks = vec![
            Check::ok(
                "engine",
                format!("{}{rootless} at {}", description.product, engine.address()),
            ),
            self.check_image(&description).await,
            self.check_limits(&description, &outlook),
            self.check_transport(&description, &outlook, in_use, tried),
            sandbox,
        ];
        checks.extend(mount);
        checks.extend(outlook.users.map(|users| Check::ok("users", users)));
        checks
            .extend(outlook.caveats.iter().map(|it| Check::warning(it.name, &it.detail, it.hint)));
        checks
    }

    /// The engine, and the transport of the task's sandbox if that is running.
    async fn survey(&self) -> Result<(Description, Outlook, Option<Transport>)> {
        let engine = &self.context.engine;
        let description = engine.describe().await?;
        description.architecture.as_deref().map(guest_binary::for_machine).transpose()?;
        // A cluster tells anyone its version, so this is what shows that we may use it.
        let status = self.status().await?;
        let outlook = match engine.diagnosing() {
            Some(diagnosing) => diagnosing.outlook(&self.context.settings.spec).await?,
            None => Outlook::default(),
        };
        Ok((description, outlook, status.and_then(|status| status.transport)))
    }

    async fn check_image(&self, engine: &Description) -> Check {
        let image = &self.context.settings.spec.image;
        if image == HOST_IMAGE {
            let error = Error::new(ErrorKind::Unsupported, "`host` needs a local Linux engine");
            return match engine.local {
                true => Check::ok("image", "host, made from this machine's /usr"),
                false => Check::error("image", &error.with_hint("name another with --image")),
            };
        }
        let Some(images) = self.context.engine.images() else {
            return Check::assumed("image", format!("{image} is the engine's to pull"));
        };
        match images.has_image(image, self.context.settings.spec.platform.as_deref()).await {
            Ok(true) => Check::ok("image", format!("{image} is at hand")),
            Ok(false) => Check::warning(
                "image",
                format!("{image} has not been pulled"),
                "the first command pulls it; `--image host` needs no registry",
            ),
            Err(error) => Check::error("image", &error),
        }
    }

    fn check_limits(&self, engine: &Description, outlook: &Outlook) -> Check {
        let limits = self.context.settings.spec.limits;
        let set =
            [("cpus", limits.millicpus), ("memory", limits.memory_bytes), ("pids", limits.pids)];
        let is_unsupported = |name: &str| {
            engine.unsupported_limits.contains(&name)
                || outlook.unsupported_limits.iter().any(|it| it == name)
        };
        let dropped: Vec<_> = (set.into_iter())
            .filter(|(name, limit)| limit.is_some() && is_unsupported(name))
            .map(|(name, _)| name)
            .collect();
        if dropped.is_empty() {
            return Check::assumed("limits", "the engine can apply all that are set");
        }
        Check::warning(
            "limits",
            format!("the engine cannot limit {}", dropped.join(", ")),
            "rootless engines need cgroup v2 with delegation; on Kubernetes, pids is a kubelet setting",
        )
    }

    /// `in_use` is the task's own sandbox's, and `tried` the trial's.
    fn check_transport(
        &self,
        engine: &Description,
        outlook: &Outlook,
        in_use: Option<Transport>,
        tried: Option<Transport>,
    ) -> Check {
        let settings = &self.context.settings;
        let settled = |detail: &str| Check {
            assumed: in_use.or(tried).is_none(),
            ..Check::ok("transport", detail)
        };
        if settings.bridge_only {
            return settled("bridge, as `transport` asks");
        }
        if !engine.local {
            return settled("bridge, since the engine does not share this machine's files");
        }
        if let Some(obstacle) = outlook.link_obstacle {
            return settled(&format!("bridge, since {obstacle}"));
        }
        let probe = self.context.state.task(&format!("probe-{}", std::process::id()));
        let shared = state_directory::share(&probe.shared(), engine.brings_guest);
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
            (Ok(()), _) if tried == Some(Transport::Bridge) => Check::warning(
                "transport",
                "bridge, since the link did not come up",
                "the runtime or a security module may forbid it; `transport = \"bridge\"` saves trying",
            ),
            (Ok(()), Some(Transport::Bridge)) => Check::warning(
                "transport",
                "bridge, since this sandbox was not made or started with this state directory",
                "`staybox stop` brings back a deleted link; otherwise `staybox reset` makes one",
            ),
            (Ok(()), _) => settled("link"),
        }
    }
}
