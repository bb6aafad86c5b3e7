//! What every operation on one task starts from.

use std::sync::Arc;
use std::time::Duration;

use staybox_protocol::IdlePolicy;
use staybox_protocol::layout::ServeArgs;

use crate::base::error::Result;
use crate::base::notice::Notifier;
use crate::engine::{self, Description, Engine};
use crate::model::container::Container;
use crate::model::identity::Identity;
use crate::model::spec::{HOST_USER, Spec};
use crate::settings::{self, Arguments, Host, Settings};
use crate::store::data_directory::TaskFile;
use crate::store::history::History;
use crate::store::state_directory::{EngineDirectory, TaskDirectory};

#[derive(Clone)]
pub(crate) struct Context {
    pub settings: Arc<Settings>,
    /// The keys and values that were given as flags, for a hint to repeat.
    pub flags: Arc<[(String, String)]>,
    pub engine: Arc<dyn Engine>,
    pub notifier: Notifier,
    pub state: EngineDirectory,
    /// The address of the engine that was found first, if the task is on another.
    pub passed_over: Option<String>,
}

impl Context {
    /// Contacts nothing and creates nothing.
    pub fn new(arguments: &Arguments, notifier: Notifier) -> Result<Self> {
        let mut settings = settings::resolve(arguments, &Host::current())?;
        let (mut engine, mut passed_over) = (engine::select(&settings)?, None);
        if engine.is_a_guess() && settings.persistent {
            let name = settings.identity.container_name();
            // A task stays on the engine that it was made on.
            if let Some(own) =
                TaskFile::new(&settings.data_directory, &name, engine.address()).other_engine()
            {
                (settings.engine, passed_over) = (Some(own), Some(engine.address().to_owned()));
                engine = engine::select(&settings)?;
            }
        }
        let flags = arguments.flags.as_slice().into();
        Ok(Self { flags, passed_over, ..Self::on(engine, settings, notifier) })
    }

    pub fn on(engine: Arc<dyn Engine>, settings: Settings, notifier: Notifier) -> Self {
        let state = EngineDirectory::new(&settings.state_directory, engine.address());
        Self {
            settings: Arc::new(settings),
            flags: [].into(),
            engine,
            notifier,
            state,
            passed_over: None,
        }
    }

    /// For work on a whole profile, which does not follow one task to its engine.
    pub fn for_profile(&self) -> Result<Self> {
        if self.passed_over.is_none() {
            return Ok(self.clone());
        }
        let settings = Settings { engine: None, ..(*self.settings).clone() };
        Ok(Self::on(engine::select(&settings)?, settings, self.notifier.clone()))
    }

    /// The same, for another persistent task on this engine.
    pub fn for_task(&self, identity: Identity) -> Self {
        let settings = Settings { identity, persistent: true, ..(*self.settings).clone() };
        Self { settings: Arc::new(settings), ..self.clone() }
    }

    pub fn history(&self) -> History {
        History::new(&self.settings.data_directory, &self.settings.identity)
    }

    /// A copy for another runtime, which must not share this one's connections to the engine.
    pub fn detached(&self) -> Result<Self> {
        Ok(Self { engine: engine::select(&self.settings)?, ..self.clone() })
    }

    /// The directory of the task's persistent sandbox.
    pub fn task_directory(&self) -> TaskDirectory {
        self.state.task(&self.settings.identity.container_name())
    }

    /// Where the data directory keeps the record of the task with this container name.
    pub fn task_file(&self, name: &str) -> TaskFile {
        TaskFile::new(&self.settings.data_directory, name, self.engine.address())
    }

    /// Thaws a container, on an engine where one can be frozen.
    pub async fn unpause(&self, container: &Container) -> Result<()> {
        let Some(pausing) = self.engine.pausing() else { return Ok(()) };
        pausing.unpause(container).await
    }

    /// Pulls the image, on an engine that keeps images: if it is missing, or even if not.
    pub async fn fetch_image(&self, spec: &Spec, afresh: bool) -> Result<()> {
        let (image, platform) = (&spec.image, spec.platform.as_deref());
        match self.engine.images() {
            Some(images) if afresh || !images.has_image(image, platform).await? => {
                images.pull(image, platform, &self.notifier).await
            }
            _ => Ok(()),
        }
    }

    pub fn serve_args(&self, spec: &Spec, engine: &Description) -> ServeArgs {
        let resolve =
            |user: &String| if user == HOST_USER { host_user(engine) } else { user.clone() };
        let user = spec.user.as_ref().map(resolve);
        ServeArgs { idle: self.idle_policy(), user, ..spec.serve_args() }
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
