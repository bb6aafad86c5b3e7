//! The handle to a sandbox.

mod healing;
mod network;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;
use staybox_protocol::Request;
use tokio::time::Instant;

use crate::api::builder::Builder;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::base::rare::rarely;
use crate::lifecycle::background::{self, Cleanup};
use crate::lifecycle::context::Context;
use crate::lifecycle::loss;
use crate::lifecycle::open::{self, Intent, Opened};
use crate::lifecycle::provision::Provisions;
use crate::lifecycle::reap;
use crate::lifecycle::remove::{self, RemoveOptions};
use crate::lifecycle::status::{self, Status};
use crate::lifecycle::{caller, job_ids, mounts};
use crate::model::container::Container;
use crate::model::spec::{HOST_USER, Spec};
use crate::settings::Settings;
use crate::store::history;
use crate::store::job_ids::JobIds;
use crate::transport::call::{Call, Caller};
use crate::transport::connection::{Connection, Lease};

/// A handle to one task's sandbox.
///
/// It heals itself: if the container was stopped, paused or removed, the next call opens it
/// again. Clones share one connection, and closing one closes them all. Dropping the last one
/// is the same as [`close`](Self::close), without the wait.
///
/// ```no_run
/// # async fn example() -> staybox::Result<()> {
/// let sandbox = staybox::Sandbox::builder().task("fix-login").open().await?;
/// sandbox.shell("echo kept > note").output().await?;
/// sandbox.close().await?; // The container runs on, for whoever opens the task next.
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Sandbox(Arc<Handle>, Option<Arc<str>>);

/// Whom a call goes to.
pub(crate) struct Guest {
    pub version: u16,
    /// The engine's id of its container.
    pub container: String,
}

struct Handle {
    context: Context,
    job_ids: JobIds,
    held: Mutex<Held>,
    /// Held while the handle heals, closes or removes, so that only one caller does.
    turn: tokio::sync::Mutex<EarlierTurns>,
}

#[derive(Default)]
struct EarlierTurns {
    /// When a heal last failed, and why.
    failed_heal: Option<(Instant, Error)>,
    has_removed: bool,
}

struct Held {
    container: Container,
    spec: Arc<Spec>,
    provisions: Arc<Provisions>,
    /// When that container was reached.
    opened: Timestamp,
    /// When a call last looked whether a sweep is due.
    sweep_checked: Instant,
    host_user: String,
    /// Absent once the handle is closed.
    connection: Option<Arc<Connection>>,
    /// How many [`KeepAwake`] guards there are, and the lease that they share.
    keepers: usize,
    kept: Option<Lease>,
}

/// Keeps a handle's connection, and so its sandbox, awake until it is dropped.
pub(crate) struct KeepAwake(Sandbox);

impl Drop for KeepAwake {
    fn drop(&mut self) {
        let mut held = self.0.held();
        held.keepers -= 1;
        if held.keepers == 0 {
            held.kept = None;
        }
    }
}

impl Builder {
    /// Opens the task's sandbox, creating or waking it if need be.
    pub async fn open(&self) -> Result<Sandbox> {
        Sandbox::open(self.context()?, Intent::Open).await
    }

    /// The same, but only if the task has a container or a workspace. Otherwise it makes nothing,
    /// and fails with [`ErrorKind::NotFound`].
    pub async fn open_existing(&self) -> Result<Sandbox> {
        Sandbox::open(self.context()?, Intent::OpenExisting).await
    }
}

impl Sandbox {
    /// Starts from the user's settings: the config file and `STAYBOX_*` variables.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn open(context: Context, intent: Intent) -> Result<Self> {
        let opened = open::open(&context, intent).await?;
        Ok(Self::holding(context, opened))
    }

    pub(crate) fn holding(context: Context, opened: Opened) -> Self {
        take_charge(&context, &opened);
        let Opened { container, connection, spec, provisions, host_user, .. } = opened;
        let connection = Some(connection.hand_over());
        let held = Held {
            container,
            spec: spec.into(),
            provisions: provisions.into(),
            opened: Timestamp::now(),
            sweep_checked: Instant::now(),
            host_user,
            connection,
            keepers: 0,
            kept: None,
        };
        let job_ids = job_ids::of(&context);
        let handle = Handle { context, job_ids, held: Mutex::new(held), turn: Default::default() };
        Self(Arc::new(handle), None)
    }

    /// A clone whose commands and file calls have the rights of `user`: `NAME|UID[:GROUP|GID]`,
    /// or `host` for the caller's ids.
    pub fn as_user(&self, user: &str) -> Self {
        Self(self.0.clone(), Some(user.into()))
    }

    /// The container's name.
    pub fn name(&self) -> String {
        self.held().container.name.clone()
    }

    /// The engine's id of the container that this handle last reached; `None` once closed.
    pub fn id(&self) -> Option<String> {
        let held = self.held();
        held.connection.is_some().then(|| held.container.id.clone())
    }

    /// Whether the sandbox outlives this handle, which an ephemeral one does not.
    pub fn is_persistent(&self) -> bool {
        self.settings().persistent
    }

    /// The sandbox as it is now. Looking does not wake it.
    pub async fn status(&self) -> Result<Status> {
        let container = self.held().container.clone();
        status::of_container(&self.0.context, &container).await
    }

    /// Lets go of the sandbox, ending this handle's running commands. A persistent sandbox and
    /// its background processes live on; an ephemeral one is gone when this returns.
    pub async fn close(&self) -> Result<()> {
        let _turn = self.0.turn.lock().await;
        let (container, connection) = {
            let mut held = self.held();
            (held.container.clone(), held.connection.take())
        };
        let Some(connection) = connection else { return Ok(()) };
        connection.close().await;
        if !self.settings().persistent {
            // If this fails or is cancelled, the duty stands, and is done on drop.
            remove::ephemeral(&self.0.context, &container).await?;
            background::take_back(&container.name);
        }
        Ok(())
    }

    /// Closes the handle and removes the container, whoever else is using it. The workspace
    /// stays. A second call does nothing, even if the task has a new container by then.
    pub async fn remove(&self) -> Result<()> {
        self.close().await?;
        let mut turn = self.0.turn.lock().await;
        if self.settings().persistent && !turn.has_removed {
            remove::task(&self.0.context, RemoveOptions::default().force(true)).await?;
            turn.has_removed = true;
        }
        Ok(())
    }

    /// Sends a request exactly once, to a guest that has just shown that it is there.
    pub(crate) async fn call(&self, request: &Request) -> Result<Call> {
        Ok(self.call_if(request, |_| Ok(())).await?.0)
    }

    /// The same, unless `check` objects to which guest that is.
    pub(crate) async fn call_if(
        &self,
        request: &Request,
        check: impl FnOnce(&Guest) -> Result<()>,
    ) -> Result<(Call, Guest)> {
        let (mut connection, mut _lease) = self.live_connection().await?;
        if let Some(stale) = self.provisions().stale_for(request) {
            let spec = self.spec();
            rarely(|| mounts::remount(&self.0.context, &connection, &spec, stale)).await?;
            rarely(|| self.heal(&connection)).await?;
            (connection, _lease) = self.live_connection().await?;
        }
        self.mend_gateway(request, &connection).await?;
        self.0.sweep_now_and_then();
        let (spec, host_user) = (self.spec(), self.resolve_user(HOST_USER));
        let caller =
            caller::Caller { context: &self.0.context, spec: &spec, host_user: &host_user };
        let request = caller.for_guest(request, connection.version)?;
        let container = self.held().container.id.clone();
        let guest = Guest { version: connection.version, container };
        check(&guest)?;
        Ok((Call::start(&connection, &request, Some(self.0.clone()))?, guest))
    }

    /// Notes in the task's history a command that the guest has been asked to run.
    pub(crate) fn note_start(&self, request: &Request) -> Option<history::Running> {
        let Request::Run(command) = request else { return None };
        let history = self.is_persistent().then(|| self.0.context.history())?;
        history.start(command, self.spec().user.as_deref())
    }

    pub(crate) fn job_ids(&self) -> &JobIds {
        &self.0.job_ids
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.context.settings
    }

    /// What the container that this handle last reached is, with the flags that stuck to it.
    pub(crate) fn spec(&self) -> Arc<Spec> {
        self.held().spec.clone()
    }

    pub(crate) fn provisions(&self) -> Arc<Provisions> {
        self.held().provisions.clone()
    }

    pub(crate) fn notifier(&self) -> &Notifier {
        &self.0.context.notifier
    }

    /// The user of this handle's commands and file operations, if not the sandbox's own.
    pub(crate) fn command_user(&self) -> Option<String> {
        let user = self.1.as_deref().or(self.settings().command_user.as_deref());
        user.map(|user| self.resolve_user(user))
    }

    /// A user as the guest understands it.
    pub(crate) fn resolve_user(&self, user: &str) -> String {
        let user = if user == HOST_USER { self.held().host_user.clone() } else { user.to_owned() };
        if !self.0.context.engine.has_other_users()
            && let Some(warning) = crate::engine::only_root(&user)
        {
            self.notifier().warn(warning);
        }
        user
    }

    pub(crate) async fn keep_awake(&self) -> Result<KeepAwake> {
        let (_, lease) = self.live_connection().await?;
        let mut held = self.held();
        held.keepers += 1;
        held.kept = Some(lease);
        Ok(KeepAwake(self.clone()))
    }

    pub(crate) fn ensure_open(&self) -> Result<()> {
        self.0.ensure_open()
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.held()
    }
}

impl Handle {
    /// A handle that stays connected for days never opens again, which is when others sweep.
    fn sweep_now_and_then(&self) {
        let mut held = self.held();
        if held.sweep_checked.elapsed() >= reap::interval(&self.context) {
            held.sweep_checked = Instant::now();
            reap::sweep_if_due(&self.context, &held.container.id, false);
        }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self) -> Result<Arc<Connection>> {
        self.held().connection.clone().ok_or_else(|| {
            Error::new(ErrorKind::Closed, "the handle is closed").with_hint("open the task again")
        })
    }
}

#[async_trait]
impl Caller for Handle {
    async fn explain_loss(&self, error: Error) -> Error {
        let container = self.held().container.clone();
        loss::explain(&self.context, &container, error).await
    }

    fn notifier(&self) -> &Notifier {
        &self.context.notifier
    }

    fn ensure_open(&self) -> Result<()> {
        self.connection().map(drop)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if !self.context.settings.persistent {
            release(&self.held.get_mut().unwrap_or_else(PoisonError::into_inner).container);
        }
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("name", &self.name()).field("id", &self.id()).finish()
    }
}

/// Starts the sweep if it is due, and sees to it that an ephemeral container does not outlive
/// this process even by the moment that its guest needs to notice.
fn take_charge(context: &Context, opened: &Opened) {
    reap::sweep_if_due(context, &opened.container.id, opened.started);
    if !context.settings.persistent {
        let (context, container) = (context.clone(), opened.container.clone());
        background::owe(&opened.container.name, move || {
            let work = |context| async move { remove::ephemeral(&context, &container).await };
            background::spawn(Cleanup::Teardown, context, work);
        });
    }
}

/// Starts the teardown of a container, if one is owed.
fn release(container: &Container) {
    if let Some(duty) = background::take_back(&container.name) {
        duty();
    }
}
