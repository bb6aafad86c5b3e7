//! Gets from settings to a greeted guest: by the link alone, or else through the engine.

mod announce;
mod steps;

pub(crate) use self::announce::Previous;
use super::caller::Caller;
use super::context::{Context, host_user};
use super::provision::{Provisions, provision};
use super::reconcile::Reconciler;
use super::replace::{Replacement, Reset};
use super::target::Target;
use super::{gateway, remember, remove};
use crate::base::error::{ErrorKind, Result};
use crate::base::rare::rarely;
use crate::base::wait::Backoff;
use crate::model::container::Container;
use crate::model::spec::Spec;
use crate::store::state_directory::{LOCK_TIMEOUT, Memo};
use crate::transport::connection::{Connection, PROMPT, Transport};
use crate::transport::link;

/// A sandbox that is ready for requests.
pub(crate) struct Opened {
    /// Its id and name, at least.
    pub container: Container,
    pub connection: Connection,
    /// What it is, with the flags that stuck to it.
    pub spec: Spec,
    pub provisions: Provisions,
    pub host_user: String,
    /// Whether this open created or woke it.
    pub started: bool,
}

/// Why a sandbox is being opened.
pub(crate) enum Intent {
    Open,
    /// The same, but a task that has neither a container nor a workspace is not made.
    OpenExisting,
    /// A handle lost its connection to this container.
    Reconnect(Previous),
    Reset(Reset),
    /// Its settings are to be applied, and its files kept.
    Update {
        force: bool,
    },
    /// It is to be made from a snapshot.
    Replace(Box<Replacement>),
}

pub(crate) async fn open(context: &Context, intent: Intent) -> Result<Opened> {
    context.settings.check_usable()?;
    let target = match context.settings.persistent {
        true => Target::persistent(context),
        false => Target::ephemeral(context),
    };
    open_target(target, intent).await
}

/// The same, for a target that may hold its lock and its vault already.
pub(super) async fn open_target(target: Target<'_>, intent: Intent) -> Result<Opened> {
    let context = target.context;
    let mut opened = reach(target, intent).await?;
    let Opened { container, connection, spec, host_user, .. } = &opened;
    let directory = context.state.task(&container.name);
    let prepare = async {
        if spec.has_rules() {
            let warnings = rarely(|| gateway::ensure(context, container, spec, connection)).await?;
            warnings.into_iter().for_each(|warning| context.notifier.warn(warning));
        }
        provision(Caller { context, spec, host_user }, &directory, connection).await
    };
    match prepare.await {
        Ok(provisions) => opened.provisions = provisions,
        Err(error) if context.settings.persistent => return Err(error),
        Err(error) => return Err(error.after_cleanup(remove::ephemeral(context, container).await)),
    }
    Ok(opened)
}

async fn reach(target: Target<'_>, intent: Intent) -> Result<Opened> {
    let context = target.context;
    let reconnecting = match &intent {
        Intent::Reconnect(previous) => Some(previous.clone()),
        _ => None,
    };
    let reconciler = Reconciler {
        context,
        may_recreate: matches!(intent, Intent::Open | Intent::OpenExisting),
        warned_of: reconnecting.as_ref().map(|previous| &*previous.id),
        update: match intent {
            Intent::Update { force } => Some(force),
            _ => None,
        },
    };
    if matches!(intent, Intent::Reset(_) | Intent::Update { .. } | Intent::Replace(_)) {
        target.lock().await;
    } else if let Some(opened) = link_or_lock(&target, reconciler).await {
        if let Some(previous) = &reconnecting {
            rarely(|| announce::if_replaced(context, previous, &opened.container)).await;
        }
        return Ok(opened);
    }
    let target = &target;
    let cold = move || async move {
        target.release(through_the_engine(target, intent, reconciler).await).await
    };
    rarely(cold).await.map_err(|error| {
        if target.is_ephemeral() {
            target.directory.forget();
        }
        match &context.passed_over {
            Some(other) if error.kind() == ErrorKind::EngineUnreachable => error.with_hint(format!(
                "the task was made on that engine, so start it; `--engine {other}` begins anew on the one that answers"
            )),
            _ => error,
        }
    })
}

/// Uses the link if it answers. If not, takes the lock, unless whoever holds it gets the link
/// working meanwhile.
async fn link_or_lock(target: &Target<'_>, reconciler: Reconciler<'_>) -> Option<Opened> {
    let backoff = Backoff::new(LOCK_TIMEOUT);
    loop {
        if let Some(opened) = by_link_alone(target, reconciler).await {
            return Some(opened);
        }
        match target.directory.try_lock() {
            Ok(None) if backoff.pause().await => {}
            lock => {
                target.hold(lock.ok().flatten());
                return None;
            }
        }
    }
}

/// The warm path: no engine call, as long as nothing has to be changed or refused.
async fn by_link_alone(target: &Target<'_>, reconciler: Reconciler<'_>) -> Option<Opened> {
    if target.context.settings.bridge_only || target.is_ephemeral() {
        return None;
    }
    let (connection, memo) = link::connect_known(&target.directory, target.role, PROMPT).await?;
    let spec = reconciler.accept_without_engine(&memo.id, memo.recipe)?;
    let container = Container { id: memo.id, name: target.name.clone(), ..Container::default() };
    Some(Opened {
        container,
        connection,
        spec,
        provisions: Provisions::default(),
        host_user: memo.host_user,
        started: false,
    })
}

async fn through_the_engine(
    target: &Target<'_>,
    intent: Intent,
    reconciler: Reconciler<'_>,
) -> Result<Opened> {
    let context = target.context;
    let may_create = !matches!(intent, Intent::OpenExisting);
    let is_news = matches!(intent, Intent::Open | Intent::OpenExisting);
    let (mut reset, mut replacement, mut known) = (None, None, None);
    match intent {
        Intent::Reset(options) => reset = Some(options),
        Intent::Replace(plan) => replacement = Some(*plan),
        Intent::Reconnect(previous) => known = Some(previous),
        Intent::Open | Intent::OpenExisting | Intent::Update { .. } => {}
    }
    let steps::Outcome { instance, connection, recipe, started, replaced } =
        steps::run(target, reconciler, reset, replacement, may_create).await?;

    let host_user = host_user(&context.engine.describe().await?);
    let container = instance.container.clone();
    if !target.is_ephemeral() {
        remember::after_open(context, &instance, &recipe, started).await?;
        let earlier = target.directory.memo().filter(|memo| memo.id == container.id);
        let mut memo = Memo::new(&container.id, recipe.clone(), host_user.clone());
        let linked_boot = (connection.transport == Transport::Link).then_some(connection.boot);
        memo.linked_boot = linked_boot.or(earlier.as_ref().and_then(|memo| memo.linked_boot));
        if earlier.as_ref() != Some(&memo) {
            target.directory.save(&memo);
        }
    }
    let replaced = replaced.filter(|_| is_news).map(|(id, seen)| Previous { id, seen });
    if let Some(previous) = known.or(replaced) {
        announce::if_replaced(context, &previous, &container).await;
    }
    Ok(Opened {
        container,
        connection,
        spec: recipe.spec,
        provisions: Provisions::default(),
        host_user,
        started,
    })
}
