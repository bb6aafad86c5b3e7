//! Settings, and the calls that need no open sandbox.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use staybox::{Manager, Notice, ReapOptions, RemoveOptions, ResetOptions};

use crate::convert::{Json, Seconds, json};
use crate::operation::{Operation, ring_current};
use crate::runtime::{Local, lock};
use crate::sandbox::Sandbox;

/// Python's levels for `logging`.
const DEBUG: u8 = 10;
const INFO: u8 = 20;
const WARNING: u8 = 30;
/// Notices beyond this many are dropped until Python has taken some.
const MAX_NOTICES: usize = 1000;

type Notices = Arc<Mutex<Vec<(u8, String)>>>;

/// This process's notices. The outer lock is taken only under the GIL, so a fork never finds it held.
fn notices() -> Notices {
    static NOTICES: Mutex<Option<Local<Notices>>> = Mutex::new(None);

    let mut current = lock(&NOTICES);
    if let Some(Ok(notices)) = current.as_ref().map(Local::get) {
        return notices.clone();
    }
    let notices = Notices::default();
    *current = Some(Local::new(notices.clone()));
    notices
}

/// The notices that have not been logged yet, with their levels.
#[pyfunction]
pub(crate) fn take_notices() -> Vec<(u8, String)> {
    std::mem::take(&mut lock(&notices()))
}

/// It holds nothing but settings, so a forked child can use it.
#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Builder(staybox::Builder);

impl Builder {
    fn with_notices(&self) -> staybox::Builder {
        let (notices, pulling) = (notices(), Mutex::new(false));
        self.0.clone().on_notice(move |notice| {
            let level = match &notice {
                Notice::Pull(pull) => {
                    let had_begun = std::mem::replace(&mut *lock(&pulling), !pull.finished);
                    if had_begun && !pull.finished { DEBUG } else { INFO }
                }
                Notice::Progress(_) => INFO,
                _ => WARNING,
            };
            let mut waiting = lock(&notices);
            if waiting.len() < MAX_NOTICES {
                waiting.push((level, notice.to_string()));
            }
            drop(waiting);
            ring_current();
        })
    }

    fn manage<F>(&self, call: impl FnOnce(Manager) -> F + Send + 'static) -> PyResult<Operation>
    where
        F: Future<Output = staybox::Result<Json>> + Send,
    {
        let builder = self.with_notices();
        Operation::start(async move { Ok(call(builder.manager()?).await?) })
    }
}

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (
        *, flags, configured, env, forward_env, env_files, here, home, command_user
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn new(
        flags: Vec<(String, String)>,
        configured: Vec<(String, String)>,
        env: Vec<(OsString, OsString)>,
        forward_env: Vec<OsString>,
        env_files: Vec<PathBuf>,
        here: bool,
        home: Option<PathBuf>,
        command_user: Option<String>,
    ) -> Self {
        let mut builder = staybox::Sandbox::builder();
        builder = flags.into_iter().fold(builder, |it, (key, text)| it.set(key, text));
        builder = configured.into_iter().fold(builder, |it, (key, text)| it.configure(key, text));
        builder = forward_env.into_iter().fold(builder, staybox::Builder::forward_env);
        builder = env.into_iter().fold(builder, |it, (name, value)| it.env(name, value));
        builder = env_files.into_iter().fold(builder, staybox::Builder::env_file);
        builder = home.into_iter().fold(builder, staybox::Builder::home);
        builder = command_user.into_iter().fold(builder, staybox::Builder::command_user);
        Self(if here { builder.here() } else { builder })
    }

    fn open(&self, may_create: bool) -> PyResult<Operation> {
        let builder = self.with_notices();
        Operation::start(async move {
            Ok(Sandbox::new(if may_create {
                builder.open().await?
            } else {
                builder.open_existing().await?
            }))
        })
    }

    fn reset(&self, force: bool, purge: bool, pull: bool) -> PyResult<Operation> {
        let builder = self.with_notices();
        let options = ResetOptions::default().force(force).purge(purge).pull(pull);
        Operation::start(async move { Ok(Sandbox::new(builder.manager()?.reset(options).await?)) })
    }

    fn list(&self, all_profiles: bool) -> PyResult<Operation> {
        self.manage(move |manager| async move { manager.list(all_profiles).await.map(json) })
    }

    fn status(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.status().await.map(json) })
    }

    fn network(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.network().await.map(json) })
    }

    fn processes(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.processes().await.map(json) })
    }

    fn stop(&self, force: bool) -> PyResult<Operation> {
        self.manage(move |manager| async move { manager.stop(force).await.map(json) })
    }

    fn remove(&self, force: bool, purge: bool) -> PyResult<Operation> {
        let options = RemoveOptions::default().force(force).purge(purge);
        self.manage(move |manager| async move { manager.remove(options).await.map(json) })
    }

    fn reap(
        &self,
        max_age: Option<Seconds>,
        dry_run: bool,
        all_profiles: bool,
    ) -> PyResult<Operation> {
        let options = ReapOptions::default().dry_run(dry_run).all_profiles(all_profiles);
        let options = max_age.map_or(options, |age| options.max_age(age.0));
        self.manage(move |manager| async move { manager.reap(options).await.map(json) })
    }

    fn update(&self, force: bool) -> PyResult<Operation> {
        self.manage(move |manager| async move { manager.update(force).await.map(json) })
    }

    fn save_snapshot(&self, name: Option<String>) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.save_snapshot(name.as_deref()).await.map(json) })
    }

    fn snapshots(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.snapshots().await.map(json) })
    }

    fn restore_snapshot(&self, name: String, force: bool) -> PyResult<Operation> {
        self.manage(move |it| async move { it.restore_snapshot(&name, force).await.map(json) })
    }

    fn remove_snapshot(&self, name: String) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.remove_snapshot(&name).await.map(json) })
    }

    fn diff(&self, snapshot: Option<String>, system: bool) -> PyResult<Operation> {
        self.manage(move |it| async move { it.diff(snapshot.as_deref(), system).await.map(json) })
    }

    fn history(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { Ok(json(manager.history())) })
    }

    fn disk_use(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.disk_use().await.map(json) })
    }

    /// Gives the fork, and the settings by which it is opened again.
    fn fork(&self, task: Option<String>, snapshot: Option<String>) -> PyResult<Operation> {
        let (builder, plain) = (self.with_notices(), self.0.clone());
        Operation::start(async move {
            let (manager, snapshot) = (builder.manager()?, snapshot.as_deref());
            let (fork, settings) = match task {
                Some(task) => {
                    (manager.fork(&[&task], snapshot).await?.swap_remove(0), plain.task(task))
                }
                None => (manager.fork_ephemeral(snapshot).await?, plain.ephemeral(true)),
            };
            Ok((Sandbox::new(fork), Self(settings)))
        })
    }

    fn images(&self) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.images().await.map(json) })
    }

    fn load_images(&self, archive: PathBuf) -> PyResult<Operation> {
        let archive = std::fs::File::open(&archive).map_err(|error| {
            let number = error.raw_os_error();
            PyOSError::new_err((number, error.kind().to_string(), archive.into_os_string()))
        })?;
        self.manage(|manager| async move { manager.load_images(archive).await.map(json) })
    }

    fn remove_image(&self, name: String) -> PyResult<Operation> {
        self.manage(|manager| async move { manager.remove_image(&name).await.map(json) })
    }

    fn doctor(&self, trial: bool) -> PyResult<Operation> {
        self.manage(move |manager| async move {
            Ok(json(if trial { manager.doctor_with_trial().await } else { manager.doctor().await }))
        })
    }
}
