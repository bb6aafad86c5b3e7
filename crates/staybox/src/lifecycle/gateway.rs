//! Gives a sandbox that has rules its gateway. Without one it has no network, so nothing here can
//! fail open.

#[cfg_attr(not(target_os = "linux"), path = "gateway/absent.rs")]
mod monitor;

use std::collections::BTreeMap;
use std::time::SystemTime;

use staybox_gateway::{Record, Rules};
use staybox_protocol::KNOWS_GATEWAYS;

use super::context::Context;
use super::{find, remember, stop};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::engine::Gating;
use crate::model::container::{Container, Phase};
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::model::spec::Spec;
use crate::rules::drift::{self, Difference};
use crate::rules::recipe;
use crate::transport::connection::Connection;

/// They go to the gateway in one message.
const MAX_VALUE_BYTES: usize = 16 << 10;

type Values = BTreeMap<String, String>;

/// Fails if a sandbox of this spec could not be given what its rules allow.
pub(super) fn check(context: &Context, spec: &Spec) -> Result<()> {
    if !spec.has_rules() {
        return Ok(());
    }
    let gating = gating(context)?;
    gating.check_bridge()?;
    let resolver = std::path::Path::new("/etc/resolv.conf");
    if let Some(mount) = spec.mounts.iter().find(|it| resolver.starts_with(&it.target)) {
        let message = format!("a sandbox with rules cannot mount {}", printable(&mount.target));
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_hint("its gateway needs /etc/resolv.conf, so leave that mount out"));
    }
    values(context, spec).map(drop)
}

fn gating(context: &Context) -> Result<&dyn Gating> {
    let (place, hint) = match context.engine.gating() {
        Some(gating) if cfg!(target_os = "linux") => return Ok(gating),
        Some(_) => ("this system".to_owned(), "they need staybox to run on Linux"),
        None => (context.engine.address().to_owned(), "use Docker, Podman or the embedded engine"),
    };
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("a sandbox on {place} cannot have rules or secrets"),
    )
    .with_hint(format!("{hint}, or leave out --allow and --secret")))
}

fn rules(spec: &Spec) -> Rules {
    Rules { allow: spec.allow.clone(), secrets: spec.secrets.clone() }
}

/// This process's values of the secrets. No error quotes one.
fn values(context: &Context, spec: &Spec) -> Result<Values> {
    let mut values = Values::new();
    for name in spec.secret_names() {
        let invalid = |what, hint| {
            Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the secret {} {what}", printable(name)),
            )
            .with_hint(hint))
        };
        if context.settings.env.iter().any(|(given, _)| given == name) {
            return invalid(
                "would enter the sandbox",
                "take it out of -e, `env` and `forward_env`",
            );
        }
        let Some(value) = std::env::var_os(name).filter(|it| !it.is_empty()) else { continue };
        let Some(value) = value.to_str().filter(|it| !it.contains(char::is_control)) else {
            return invalid("cannot be in a header", "its value must be one line of text");
        };
        values.insert(name.to_owned(), value.to_owned());
        if values.values().map(String::len).sum::<usize>() > MAX_VALUE_BYTES {
            return invalid("is too long", "a sandbox's secrets can have 16 KiB together");
        }
    }
    Ok(values)
}

/// What the container is now. Another process may have changed the rules that a handle knows.
pub(crate) fn latest(context: &Context, container: &Container, known: &Spec) -> Spec {
    let memo = context.state.task(&container.name).memo().filter(|memo| memo.id == container.id);
    let known = Recipe { spec: known.clone(), ..Recipe::default() };
    memo.map_or_else(|| known.clone(), |memo| memo.recipe.after(Some(known.clone()))).spec
}

/// Sees to it that the guest on this connection has a gateway with its rules and this process's
/// secrets, and gives what to warn of. If it has one already, the engine is not asked.
pub(crate) async fn ensure(
    context: &Context,
    container: &Container,
    known: &Spec,
    connection: &Connection,
) -> Result<Vec<String>> {
    let spec = latest(context, container, known);
    let values = values(context, &spec)?;
    if connection.version < KNOWS_GATEWAYS {
        return Ok(vec![
            "an older staybox started this sandbox, so it has no network; `staybox stop` it, and \
             the next command wakes it with its rules"
                .to_owned(),
        ]);
    }
    let missing =
        match monitor::refresh(context, container, connection, rules(&spec), values).await? {
            Some(missing) => missing,
            None => Box::pin(mend(context, container, spec, connection)).await?,
        };
    let warning = |name| {
        format!("{name} is not set here, so no request can carry that secret until a caller has it")
    };
    Ok(missing.into_iter().map(warning).collect())
}

async fn mend(
    context: &Context,
    container: &Container,
    known: Spec,
    connection: &Connection,
) -> Result<Vec<String>> {
    let gating = gating(context)?;
    let _lock = monitor::lock(context, container).await;
    let lost = || {
        Error::new(ErrorKind::Lost, "the sandbox stopped while it was given its network")
            .with_hint("the next command wakes it")
    };
    let it = find::refresh(context, &context.settings.task_scope(), container)
        .await?
        .filter(Instance::is_live)
        .ok_or_else(lost)?;
    // The rules may have been narrowed while we waited, or by a client on another host.
    let spec = remember::noted_recipe_of(context, &it).await?.map_or(known, |it| it.spec);
    monitor::apply(context, gating, &it, connection, rules(&spec), values(context, &spec)?).await
}

/// Where the sandbox has tried to go since then, the newest first. `None` if it has no gateway.
pub(crate) async fn records(
    context: &Context,
    container: &Container,
    since: SystemTime,
) -> Result<Option<Vec<Record>>> {
    monitor::records(context, container, since).await
}

/// The task's container, and what it is.
pub(crate) async fn current(context: &Context) -> Result<(Instance, Recipe)> {
    let Some(it) = find::current(context).await? else {
        let message =
            format!("the task {} has no container", printable(&context.settings.identity.task));
        return Err(Error::new(ErrorKind::NotFound, message).with_hint("see `staybox ls`"));
    };
    let recipe = remember::noted_recipe_of(context, &it).await?.unwrap_or_default();
    Ok((it, recipe))
}

/// Gives the task's sandbox the rules that the settings ask for, and ends no process. Connections
/// that they no longer allow are cut. It does nothing if a new container is needed anyway.
pub(super) async fn change_rules(context: &Context) -> Result<()> {
    let directory = context.task_directory();
    let _task = directory.lock().await;
    let (it, has) = current(context).await?;
    let asked = recipe::asked(&context.settings, Some(&has));
    let differences = drift::differences(&has.spec, &asked.spec);
    let can_change_in_place = |it: &Difference| it.is_rule() || it.is_limit();
    if !has.spec.has_rules()
        || !differences.iter().any(Difference::is_rule)
        || !differences.iter().all(can_change_in_place)
    {
        return Ok(());
    }
    let (allow, secrets) = (asked.spec.allow.clone(), asked.spec.secrets.clone());
    let mut now = recipe::in_force(has, asked);
    (now.spec.allow, now.spec.secrets) = (allow, secrets);
    check(context, &now.spec)?;

    // The record first. If we are killed, the next open sees that the gateway differs, and mends it.
    let _lock = monitor::lock(context, &it.container).await;
    remember::after_open(context, &it, &now, false).await?;
    if let Some(mut memo) = directory.memo().filter(|memo| memo.id == it.container.id) {
        memo.recipe = now.clone();
        directory.save(&memo);
    }
    // The guest is not trusted, so whatever it says or withholds, the old rules end here.
    let is_applied = apply_rules(context, &it, &now.spec).await;
    if !matches!(is_applied, Ok(true)) {
        monitor::end(context, &it.container).await?;
    }
    is_applied.map(drop)
}

/// Returns whether the sandbox has a gateway with these rules now.
async fn apply_rules(context: &Context, it: &Instance, spec: &Spec) -> Result<bool> {
    if !it.is_live() {
        return Ok(false);
    }
    if it.container.phase == Phase::Paused {
        context.unpause(&it.container).await?;
    }
    let connection = stop::observe(context, it).await?;
    if connection.version < KNOWS_GATEWAYS {
        return Ok(false);
    }
    let (rules, values) = (rules(spec), values(context, spec)?);
    monitor::apply(context, gating(context)?, it, &connection, rules, values).await.and(Ok(true))
}
