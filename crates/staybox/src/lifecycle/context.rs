//! What every operation on one task starts from.

use std::sync::Arc;
use std::time::Duration;

use staybox_protocol::IdlePolicy;

use crate::base::error::Result;
use crate::base::notice::Notifier;
use crate::engine;
use crate::engine::{Description, Engine};
use crate::model::container::Container;
use crate::settings::{self, Arguments, Host, Settings};
use crate::store::state_directory::{EngineDirectory, TaskDirectory};

#[derive(Clone)]
pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// The keys and values that were given as flags, for a hint to repeat.
    pub flags: Arc<[(String, String)]>,
    pub engine: Arc<dyn Engine>,
    pub notifier: Notifier,
    pub state: EngineDirectory,
}

impl Context {
    /// Contacts nothing and creates nothing.
    pub fn new(arguments: &Arguments, notifier: Notifier) -> Result<Self> {
        let settings = Arc::new(settings::resolve(arguments, &Host::current())?);
        let engine = engine::select(&settings)?;
        let state = EngineDirectory::new(&settings.state_directory, engine.address());
        let flags = arguments.flags.as_slice().into();
        Ok(Self { settings, flags, engine, notifier, state })
    }

    /// A copy for another runtime, which must not share this one's connections to the engine.
    pub fn detached(&self) -> Result<Self> {
        Ok(Self { engine: engine::select(&self.settings)?, ..self.clone() })
    }

    /// The directory of the task's persistent sandbox.
    pub fn task_directory(&self) -> TaskDirectory {
        self.state.task(&self.settings.identity.container_name())
    }

    /// Thaws a container, on an engine where one can be frozen.
    pub async fn unpause(&self, container: &Container) -> Result<()> {
        let Some(pausing) = self.engine.pausing() else { return Ok(()) };
        pausing.unpause(container).await
    }

    /// Pulls the image, on an engine that keeps images: if it is missing, or even if not.
    pub async fn fetch_image(&self, image: &str, afresh: bool) -> Result<()> {
        match self.engine.images() {
            Some(images) if afresh || !images.has_image(image).await? => {
                images.pull(image, &self.notifier).await
            }
            _ => Ok(()),
        }
    }

    pub fn idle_policy(&self) -> IdlePolicy {
        let whole_seconds = |time: Duration| time.as_secs_f64().ceil() as u64;
        // Sleep would cost such a sandbox its root file system, so it has to be asked for.
        let never_sleep = self.settings.lifetime_is_default && self.engine.sleeping().is_none();
        IdlePolicy {
            lifetime_seconds: if never_sleep { 0 } else { whole_seconds(self.settings.lifetime) },
            max_unattended_seconds: whole_seconds(self.settings.max_unattended),
        }
    }
}

/// The ids in a container whose files belong to the caller.
pub(crate) fn host_user(engine: &Description) -> String {
    if engine.rootless {
        return "0:0".to_owned();
    }
    format!("{}:{}", rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}
