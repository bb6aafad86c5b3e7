//! All that an in-memory engine holds, for one task.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use staybox_protocol::layout::Mode;
use tokio::sync::watch;

use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::{Blueprint, Creation, Start};
use crate::model::container::{Container, Details, Phase, Workspace};
use crate::model::spec::Spec;

pub(crate) const TYPO: &str = "typo";
pub(crate) const CLASH: &str = "clash";

/// Files stand for work, and are only numbers.
pub(crate) type Files = Vec<usize>;

#[derive(Default)]
pub(crate) struct World {
    pub now: Timestamp,
    pub containers: Vec<Entry>,
    pub workspace: Option<(Workspace, Files)>,
    pub note: Option<String>,
    created: usize,
}

pub(crate) struct Entry {
    pub seen: Container,
    pub spec: Spec,
    pub files: Files,
    pub is_ephemeral: bool,
    pub has_workspace: bool,
    pub has_command: bool,
    /// Whether it can no longer be started.
    pub is_damaged: bool,
    /// Changes when it stops.
    pub(super) stops: watch::Sender<()>,
}

#[derive(Clone, Default)]
pub(crate) struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }
}

pub(super) fn check(spec: &Spec) -> Result<()> {
    if spec.network == TYPO {
        Err(Error::new(ErrorKind::Engine, "no such network"))
    } else {
        Ok(())
    }
}

impl World {
    pub fn get(&mut self, id: &str) -> Option<&mut Entry> {
        self.containers.iter_mut().find(|it| it.seen.id == id)
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Entry> {
        self.containers.iter_mut().find(|it| it.seen.name == name)
    }

    pub(super) fn create(&mut self, blueprint: &Blueprint<'_>) -> Result<Creation> {
        check(blueprint.spec)?;
        if self.named(blueprint.name).is_some() {
            return Ok(Creation::NameTaken);
        }
        if let Some(workspace) = blueprint.workspace {
            self.workspace.get_or_insert((workspace.clone(), Files::new()));
        }
        self.created += 1;
        let seen = Container {
            image_id: None,
            id: format!("id-{}", self.created),
            name: blueprint.name.to_owned(),
            labels: blueprint.labels.clone(),
            image: blueprint.spec.image.clone(),
            phase: Phase::Created,
            created: Some(self.now),
            details: Some(Details::default()),
        };
        self.containers.push(Entry {
            seen: seen.clone(),
            spec: blueprint.spec.clone(),
            files: Files::new(),
            is_ephemeral: blueprint.serve.mode == Mode::Ephemeral,
            has_workspace: blueprint.workspace.is_some(),
            has_command: false,
            is_damaged: false,
            stops: watch::Sender::new(()),
        });
        Ok(Creation::Created(Box::new(seen)))
    }

    pub(super) fn start(&mut self, id: &str, can_sleep: bool) -> Result<Start> {
        let Some(it) = self.get(id) else { return Ok(Start::LookAgain) };
        let clashes = it.has_workspace && it.spec.mounts.iter().any(|it| it.source == CLASH);
        match it.seen.phase {
            Phase::Running => {}
            Phase::Exited(_) if !can_sleep => return Ok(Start::LookAgain),
            _ if clashes || it.spec.runtime.as_deref() == Some(TYPO) => {
                return Err(Error::new(ErrorKind::Engine, "no container like it can start"));
            }
            _ if it.is_damaged => {
                return Ok(Start::Broken(Error::new(ErrorKind::Engine, "damaged")));
            }
            _ => it.seen.phase = Phase::Running,
        }
        Ok(Start::Started)
    }

    pub fn stop(&mut self, id: &str, code: i32) {
        // So that no two stops have one time.
        self.now += std::time::Duration::from_millis(1);
        let finished = Some(self.now);
        if let Some(it) = self.get(id).filter(|it| it.seen.phase == Phase::Running) {
            (it.seen.phase, it.has_command) = (Phase::Exited(Some(code)), false);
            it.seen.details = Some(Details { finished, ..Details::default() });
            it.stops.send_replace(());
            self.containers.retain(|it| !(it.seen.id == id && it.is_ephemeral));
        }
    }
}
