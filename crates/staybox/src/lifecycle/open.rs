//! Gets from settings to a greeted guest: look, decide, act, and look again.
//!
//! Other processes, on this host or another, act on the same container at the same time. So no
//! step trusts an earlier look: one that finds things changed says [`Progress::LookAgain`].

mod attach;
mod create;
mod mounts;
mod reconcile;
mod start;

use std::time::Duration;

use staybox_protocol::Role;

pub(crate) use self::create::check_architecture;
pub(crate) use self::mounts::check_mounts;
use self::start::SetAside;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notice;
use crate::base::wait::{Backoff, DEADLINE};
use crate::engine::Removal;
use crate::lifecycle::context::Context;
use crate::lifecycle::find;
use crate::lifecycle::find::recorded_recipe;
use crate::model::container::Container;
use crate::model::identity::random_suffix;
use crate::model::instance::{Instance, Kind};
use crate::model::recipe::Recipe;
use crate::rules::drift;
use crate::rules::open::{Step, decide};
use crate::store::state_directory::{TaskDirectory, TaskLock};
use crate::transport::connection::{Connection, PROMPT};
use crate::transport::link;

/// How long to queue behind another opener. After that both go ahead, and the engine decides.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// A sandbox that is ready for requests.
pub(crate) struct Opened {
    /// Its id and name, at least.
    pub container: Container,
    pub connection: Connection,
    pub host_user: String,
    /// Whether this open created or woke it.
    pub started: bool,
}

/// Why a sandbox is being opened.
pub(crate) enum Intent {
    Open,
    /// A handle lost its connection to the container with this id.
    Reconnect(String),
    /// The task's containers were just removed, under this lock, to make way for this recipe.
    Reset {
        recipe: Box<Recipe>,
        lock: Option<TaskLock>,
        fresh_image: bool,
    },
}

enum Progress {
    Opened(Box<Opened>),
    /// The reason is the error to give if time runs out.
    LookAgain(Option<Error>),
}

const LOOK_AGAIN: Result<Progress> = Ok(Progress::LookAgain(None));

struct Opening<'a> {
    context: &'a Context,
    intent: Intent,
    name: String,
    directory: TaskDirectory,
    role: Role,
    lock: Option<TaskLock>,
    backoff: Backoff,
    /// The last container's recipe, once that container has been removed to make way.
    inherited: Option<Recipe>,
    /// The id of the container that the task had before, if it is known to have had one.
    previous: Option<String>,
    /// The id of the container whose drift has been dealt with, and what it is now.
    reconciled: Option<(String, Recipe)>,
    /// The id of the last container that would not start, and how often it has not.
    start_failures: (String, u32),
    set_aside: Option<SetAside>,
    /// Set once the engine turns out not to see this host's files.
    upload_guest: bool,
    started: bool,
}

pub(crate) async fn open(context: &Context, mut intent: Intent) -> Result<Opened> {
    let settings = &context.settings;
    let mut name = settings.identity.container_name();
    let mut role = Role::User(context.idle_policy());
    if !settings.persistent {
        (name, role) = (format!("{name}-{}", random_suffix()), Role::Owner);
    }
    let (inherited, lock, previous) = match &mut intent {
        Intent::Open => (None, None, None),
        Intent::Reconnect(id) => (None, None, Some(id.clone())),
        Intent::Reset { recipe, lock, .. } => (Some((**recipe).clone()), lock.take(), None),
    };
    let mut opening = Opening {
        context,
        intent,
        directory: context.state.task(&name),
        name,
        role,
        lock,
        backoff: Backoff::new(DEADLINE),
        inherited,
        previous,
        reconciled: None,
        start_failures: Default::default(),
        set_aside: None,
        upload_guest: false,
        started: false,
    };
    let opened = opening.run().await;
    match &opened {
        Ok(opened) => opening.announce_replacement(opened),
        Err(_) if !settings.persistent => opening.directory.forget(),
        Err(_) => {}
    }
    opened
}

impl Opening<'_> {
    async fn run(&mut self) -> Result<Opened> {
        if let Some(opened) = self.link_or_lock().await {
            return Ok(opened);
        }
        // Boxed, so that the warm path does not pay for the state of the cold one.
        Box::pin(async {
            let opened = self.ask_the_engine().await;
            self.settle_set_aside(opened).await
        })
        .await
    }

    /// Uses the link if it answers. If not, takes the lock, unless whoever holds it gets the
    /// link working meanwhile.
    async fn link_or_lock(&mut self) -> Option<Opened> {
        let backoff = Backoff::new(LOCK_TIMEOUT);
        while self.lock.is_none() {
            if let Some(opened) = self.attach_by_link_alone().await {
                return Some(opened);
            }
            match self.directory.try_lock() {
                Ok(Some(lock)) => self.lock = Some(lock),
                Ok(None) if backoff.pause().await => {}
                Ok(None) | Err(_) => break,
            }
        }
        None
    }

    /// The warm path: no engine call, as long as nothing has to be changed or refused.
    async fn attach_by_link_alone(&mut self) -> Option<Opened> {
        let settings = &self.context.settings;
        if settings.bridge_only || !settings.persistent {
            return None;
        }
        let (connection, memo) = link::connect_known(&self.directory, self.role, PROMPT).await?;
        let asked = drift::asked(&settings.spec, &settings.flagged, Some(&memo.recipe));
        if !self.accept_without_engine(&memo.id, &memo.recipe, &asked) {
            return None;
        }
        let container = Container { id: memo.id, name: self.name.clone(), ..Container::default() };
        Some(Opened { container, connection, host_user: memo.host_user, started: false })
    }

    async fn ask_the_engine(&mut self) -> Result<Opened> {
        if matches!(self.intent, Intent::Open) {
            self.previous = self.directory.memo().map(|memo| memo.id);
        }
        self.backoff.renew();
        let mut last_reason = None;
        loop {
            match self.take_one_step().await? {
                Progress::Opened(opened) => return Ok(*opened),
                Progress::LookAgain(reason) => last_reason = reason.or(last_reason),
            }
            if !self.backoff.pause().await {
                return Err(last_reason.unwrap_or_else(|| self.never_settled()));
            }
        }
    }

    async fn take_one_step(&mut self) -> Result<Progress> {
        let context = self.context;
        let may_adopt = context.settings.persistent && self.inherited.is_none();
        let looking = find::look(context, &self.name, may_adopt);
        // Most steps need the description, and the engine remembers it once it has been asked.
        let (found, _) = tokio::try_join!(looking, context.engine.describe())?;
        let (step, reason) = match found.as_slice() {
            // Only this open knows the name, so it made this one, and lost it before its hello.
            [it] if it.kind == Kind::Ephemeral => (Step::Discard(it), "replace it"),
            found => decide(found, context.engine.sleeping().is_some()),
        };
        tracing::debug!("{}: {reason}", self.name);
        if let Step::Attach(it) | Step::Unpause(it) | Step::Start(it) = step
            && !self.reconcile(it).await?
        {
            return LOOK_AGAIN;
        }
        match step {
            Step::Attach(it) => self.attach(it).await,
            Step::Unpause(it) => {
                context.unpause(&it.container).await?;
                self.attach(it).await
            }
            Step::Start(it) => self.wake(it).await,
            Step::Discard(it) => self.make_way(it).await.and(LOOK_AGAIN),
            Step::Wait(_) => LOOK_AGAIN,
            Step::Create => self.create().await,
        }
    }

    /// Removes a container that does not run, keeping what sticks to its task.
    async fn make_way(&mut self, old: &Instance) -> Result<Removal> {
        let removal =
            self.context.engine.remove(&old.container, old.kind == Kind::Ephemeral).await?;
        if removal != Removal::Refused && old.kind != Kind::Ephemeral {
            self.succeed(old);
        }
        Ok(removal)
    }

    fn succeed(&mut self, old: &Instance) {
        self.inherited = recorded_recipe(&self.directory, old).or(Some(Recipe::default()));
        if old.container.phase != crate::model::container::Phase::Created {
            self.previous = Some(old.container.id.clone());
        }
    }

    fn announce_replacement(&self, opened: &Opened) {
        let is_news = self.started || matches!(self.intent, Intent::Reconnect(_));
        if is_news && self.previous.as_ref().is_some_and(|id| *id != opened.container.id) {
            let kept = if self.context.settings.persistent { "workspace" } else { "mounts" };
            self.context.notifier.send(Notice::Replaced(format!(
                "the sandbox has a new container: {kept} kept, installed packages and processes gone"
            )));
        }
    }

    fn never_settled(&self) -> Error {
        let (name, engine) = (&self.name, self.context.engine.address());
        Error::new(ErrorKind::TimedOut, format!("{name} did not become ready on {engine}"))
            .with_hint("the engine may be stuck on it: see `staybox status` and `staybox doctor`")
    }
}

/// Takes the task's lock for an operation other than opening, if it can be had in time.
pub(crate) async fn lock(directory: &TaskDirectory) -> Option<TaskLock> {
    let backoff = Backoff::new(LOCK_TIMEOUT);
    loop {
        match directory.try_lock() {
            Ok(None) if backoff.pause().await => {}
            outcome => return outcome.ok().flatten(),
        }
    }
}
