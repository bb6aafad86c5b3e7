//! What is done in a sandbox after each start, before anyone's first command: Git is told who the
//! user is, and the project's set-up and start commands run.

mod git;
mod setup;

use std::ffi::OsString;

use staybox_protocol::{Exit, Item, JobRequest, Reply, Request};

use super::caller::Caller;
use crate::base::error::Result;
use crate::base::notice::Notice;
use crate::base::progress::Progress;
use crate::base::rare::rarely;
use crate::model::spec::project::fill;
use crate::model::spec::{MountOrigin, Spec};
use crate::store::provisioned::{Provisioned, Source};
use crate::store::state_directory::TaskDirectory;
use crate::transport::call::Call;
use crate::transport::connection::{Connection, Transport};

/// What a handle keeps of this.
#[derive(Default)]
pub(crate) struct Provisions {
    /// What is mounted.
    pub sources: Vec<Source>,
    /// The project's variables that are made of the caller's.
    pub variables: Vec<(OsString, OsString)>,
}

impl Provisions {
    /// A source that has been replaced, if `request` could reach the old one.
    pub fn stale_for(&self, request: &Request) -> Option<&Source> {
        let is_start = |it: &JobRequest| {
            matches!(it, JobRequest::Start { .. } | JobRequest::StartAfter { .. })
        };
        let reaches = matches!(request, Request::Run(_) | Request::File(_))
            || matches!(request, Request::Job(it) if is_start(it));
        self.sources.iter().find(|source| reaches && source.is_stale())
    }
}

pub(super) async fn provision(
    caller: Caller<'_>,
    directory: &TaskDirectory,
    connection: &Connection,
) -> Result<Provisions> {
    let Caller { context, spec, .. } = caller;
    if spec.project.is_none() && mounted(spec).next().is_none() {
        return Ok(Provisions::default());
    }
    let taken = spec.project.iter().flat_map(|project| &project.taken.variables);
    let filled = taken
        .filter_map(|(name, it)| Some((name.into(), fill(it, &context.settings.env).ok()?.into())));
    let variables: Vec<_> = filled.collect();
    let done = match Provisioned::read(directory, connection.boot) {
        Some(done) if done.is_complete => done,
        _ => rarely(|| after_start(caller, directory, connection, &variables)).await?,
    };
    if let Some(key) = done.failed {
        context
            .notifier
            .warn(format!("the project's `{key}` failed; `staybox reset` runs its set-up again"));
    }
    Ok(Provisions { sources: done.sources, variables })
}

/// The sources of mounts, but for the conveniences that another tool replaces as it pleases.
fn mounted(spec: &Spec) -> impl Iterator<Item = &str> {
    let all = spec.mounts.iter().filter(|mount| mount.is_host_path());
    all.filter(|it| !it.incidental || it.origin != MountOrigin::User).map(|it| it.source.as_str())
}

async fn after_start(
    caller: Caller<'_>,
    directory: &TaskDirectory,
    connection: &Connection,
    variables: &[(OsString, OsString)],
) -> Result<Provisioned> {
    let Caller { context, spec, .. } = caller;
    let file = Provisioned::lock(directory);
    let _lock = match file.try_take() {
        Some(lock) => lock,
        None => {
            if spec.project.as_ref().is_some_and(|it| !it.taken.setup.is_empty()) {
                context.notifier.send(Notice::Progress("waiting for the project's set-up".into()));
            }
            file.take(setup::LIMIT).await
        }
    };
    let mut done = match Provisioned::read(directory, connection.boot) {
        Some(done) if done.is_complete => return Ok(done),
        Some(begun) => begun,
        None => {
            let is_local =
                connection.transport == Transport::Link || context.engine.describe().await?.local;
            let paths = std::collections::BTreeSet::from_iter(mounted(spec).filter(|_| is_local));
            Provisioned::new(connection.boot, paths.into_iter().filter_map(Source::at).collect())
        }
    };
    if mounted(spec).next().is_some() {
        git::configure(connection, spec).await;
    }
    if let Some(project) = &spec.project {
        done.save(directory);
        let variables = variables.iter().chain(&context.settings.env).cloned().collect();
        done.failed = setup::Setup { caller, connection, variables }.run(&project.taken).await?;
    }
    done.is_complete = true;
    done.save(directory);
    Ok(done)
}

/// Runs a command to its end.
async fn run(
    connection: &Connection,
    request: &Request,
    output: &mut Progress<'_>,
) -> Result<Exit> {
    let mut call = Call::start(connection, request, None)?;
    loop {
        match call.next().await? {
            Item::Data(_, bytes) => output.push(&bytes),
            Item::Reply(Reply::Started) => {}
            Item::Reply(Reply::Exited(exit)) => return Ok(exit),
            _ => return Err(call.unexpected()),
        }
    }
}
