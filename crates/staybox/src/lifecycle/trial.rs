//! Proves that a recipe works, before anything is given up for it.
//!
//! Only a start shows that a mount fits its place or that an image has a user. So the proof is an
//! ephemeral sandbox, which lives for as long as it takes to answer one request.

use staybox_protocol::{FileAction, FileRequest, Request};

use super::context::Context;
use super::create::{Order, create_completed};
use super::mounts::check_mounts;
use super::remove;
use super::target::{Progress, Target};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::model::recipe::Recipe;
use crate::model::snapshot::Origin;
use crate::model::spec::Spec;
use crate::transport::call::Call;

/// A sweep with a short `max_age` can take a trial between its creation and its start.
const ATTEMPTS: usize = 3;
const HINT: &str = "check the image, and try again";

/// What can be told without a container or a pull.
pub(super) async fn check(context: &Context, spec: &Spec) -> Result<()> {
    super::gateway::check(context, spec)?;
    check_mounts(context, spec).await?;
    context.engine.check(spec).await
}

/// `beside` is the spec of a sandbox that goes on running meanwhile.
pub(super) async fn run(
    context: &Context,
    spec: &Spec,
    beside: Option<&Spec>,
    fresh_image: bool,
) -> Result<()> {
    let recipe = Recipe { spec: spec.for_trial(beside), ..Recipe::default() };
    run_order(context, Order { fresh_image, ..Order::of(&recipe) }).await
}

/// The same, on the system of a snapshot rather than on the image.
pub(super) async fn run_on(context: &Context, spec: &Spec, system: Origin) -> Result<()> {
    let recipe = Recipe { spec: spec.for_trial(None), ..Recipe::default() };
    run_order(context, Order { origin: Some(system), ..Order::of(&recipe) }).await
}

async fn run_order(context: &Context, order: Order<'_>) -> Result<()> {
    for _ in 0..ATTEMPTS {
        if attempt(context, order.clone()).await? {
            return Ok(());
        }
    }
    Err(Error::new(ErrorKind::Lost, "a trial sandbox stopped as it started").with_hint(HINT))
}

/// Returns whether it got an answer. If not, the sandbox went with no reason given.
async fn attempt(context: &Context, order: Order<'_>) -> Result<bool> {
    // The real one will give the same warnings.
    let quiet = Context { notifier: Notifier::new(drop), ..context.clone() };
    let target = Target::ephemeral(&quiet);
    target.lock().await;
    let outcome = start_and_ask(&target, order).await;
    let clean_up = async {
        if let Some(container) = context.engine.find(&target.name).await? {
            remove::ephemeral(context, &container).await?;
        }
        Ok(())
    };
    let cleaned = clean_up.await;
    target.directory.forget();
    // One that ran goes by itself, now that its owner has left.
    outcome.map_err(|error| error.after_cleanup(cleaned))
}

async fn start_and_ask(target: &Target<'_>, order: Order<'_>) -> Result<bool> {
    let connection = match create_completed(target, order).await? {
        Progress::Greeted(_, connection) => connection,
        Progress::LookAgain(Some(reason)) => return Err(reason.with_hint(HINT)),
        Progress::LookAgain(None) => return Ok(false),
    };
    // Any request needs the sandbox's user.
    let stat =
        FileRequest { user: None, path: "/".into(), action: FileAction::Stat { follow: true } };
    match Call::start(&connection, &Request::File(stat), None)?.reply().await {
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            Err(error.with_hint("give --user a name that the image has, or a number"))
        }
        reply => reply.map(|_| true),
    }
}
