//! The name that an open acts on, and what a step towards its guest can come to.

use std::sync::{Mutex, PoisonError};

use staybox_protocol::Role;

use super::context::Context;
use super::vault::Vault;
use crate::base::error::{Error, Result};
use crate::model::identity::random_suffix;
use crate::model::instance::Instance;
use crate::store::state_directory::{TaskDirectory, TaskLock};
use crate::transport::connection::Connection;

pub(super) struct Target<'a> {
    pub context: &'a Context,
    pub name: String,
    pub directory: TaskDirectory,
    pub role: Role,
    /// Held from when a step needs it, until [`release`](Self::release).
    pub vault: tokio::sync::Mutex<Option<Vault>>,
    lock: Mutex<Option<TaskLock>>,
}

impl<'a> Target<'a> {
    /// The task's one lasting sandbox.
    pub fn persistent(context: &'a Context) -> Self {
        let name = context.settings.identity.container_name();
        Self::new(context, name, Role::User(context.idle_policy()))
    }

    /// A sandbox whose name nobody else knows.
    pub fn ephemeral(context: &'a Context) -> Self {
        let name = format!("{}-{}", context.settings.identity.container_name(), random_suffix());
        Self::new(context, name, Role::Owner)
    }

    fn new(context: &'a Context, name: String, role: Role) -> Self {
        let directory = context.state.task(&name);
        Self { context, directory, name, role, vault: Default::default(), lock: Mutex::default() }
    }

    pub fn is_ephemeral(&self) -> bool {
        self.role == Role::Owner
    }

    /// Lets go of the vault, if a step has needed it, and passes on the outcome.
    pub async fn release<T>(&self, outcome: Result<T>) -> Result<T> {
        let vault = self.vault.lock().await.take();
        match vault {
            Some(vault) => vault.release(outcome).await,
            None => outcome,
        }
    }

    /// Takes the task's lock, unless it has it.
    pub async fn lock(&self) {
        if self.lock.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
            self.hold(self.directory.lock().await);
        }
    }

    /// Holds this lock, or none, from now on.
    pub fn hold(&self, lock: Option<TaskLock>) {
        *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = lock;
    }
}

/// Other processes, on this host or another, act on the same container at the same time. So no
/// step trusts an earlier look: one that finds things changed says `LookAgain`.
pub(super) enum Progress {
    Greeted(Box<Instance>, Connection),
    /// The reason is the error to give if time runs out.
    LookAgain(Option<Error>),
}

pub(super) const LOOK_AGAIN: Result<Progress> = Ok(Progress::LookAgain(None));

impl Progress {
    pub fn greeted(it: &Instance, connection: Connection) -> Self {
        Self::Greeted(Box::new(it.clone()), connection)
    }
}
