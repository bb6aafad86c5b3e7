//! Looks at, starts and removes containers.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use staybox_image::Scratch;
use staybox_monitor::api::{self, Config, FailureKind, Started, State};

use super::failure::{self, AtPath};
use super::names::Record;
use super::store::Store;
use crate::base::error::Result;
use crate::engine::Removal;
use crate::model::container::{Container, Details, Labels, Phase};
use crate::model::spec::Limits;

impl Record {
    pub fn into_new_container(self) -> Container {
        self.into_container(Phase::Created, Details::default())
    }

    fn into_container(self, phase: Phase, details: Details) -> Container {
        let Self { id, name, labels, image, image_id, created, mounts, network, .. } = self;
        let details = Some(Details { mounts, network, ..details });
        let image_id = Some(image_id);
        Container { id, name, labels, image, image_id, phase, created: Some(created), details }
    }
}

impl Store {
    /// Also clears away what killed processes left, since there is no daemon to do that.
    pub fn list(self: &Arc<Self>, is_wanted: impl Fn(&Labels) -> bool) -> Result<Vec<Container>> {
        let (mut found, mut names, mut nameless) = (Vec::new(), HashSet::new(), Vec::new());
        for id in self.entries("containers")? {
            let Some(record) = self.record(&id)? else {
                nameless.push(id);
                continue;
            };
            names.insert(record.name.clone());
            if is_wanted(&record.labels) {
                found.extend(self.observe(record)?);
            }
        }
        if let Err(error) = self.tidy(&names, &nameless) {
            tracing::info!("cannot tidy {}: {}", self.root.display(), error.with_cause());
        }
        Ok(found)
    }

    fn tidy(&self, names: &HashSet<String>, nameless: &[String]) -> Result<()> {
        for id in nameless.iter().filter(|id| self.directory(id).path().exists()) {
            // A power cut came within moments of its creation.
            let (scratch, directory) = (self.part("scratch"), self.directory(id));
            if !matches!(directory.state(), Ok(State::Running | State::Frozen | State::Changing)) {
                Scratch::discard(&scratch, directory.path()).at("delete", directory.path())?;
            }
        }
        for name in self.entries("names")?.iter().filter(|name| !names.contains(*name)) {
            self.release(name)?;
        }
        let scratch = self.part("scratch");
        if scratch.exists() { Scratch::sweep(&scratch, self).at("empty", &scratch) } else { Ok(()) }
    }

    pub fn refresh(self: &Arc<Self>, id: &str) -> Result<Option<Container>> {
        self.record(id)?.map_or(Ok(None), |record| self.observe(record))
    }

    /// `None` if it has gone.
    pub fn observe(self: &Arc<Self>, record: Record) -> Result<Option<Container>> {
        let directory = self.directory(&record.id);
        // What tells one run from the next is when the last had finished, at the latest.
        let running = |phase| match directory.started() {
            Some(started) => (phase, Timestamp::try_from(started).ok()),
            None => (Phase::Unsettled, None),
        };
        let (phase, finished) = match directory.state() {
            Ok(State::Created) => (Phase::Created, None),
            Ok(State::Running) => running(Phase::Running),
            Ok(State::Frozen) => running(Phase::Paused),
            Ok(State::Changing) => (Phase::Unsettled, None),
            // Its monitor would have removed it, had it lived.
            Ok(State::Exited(_)) if record.ephemeral => {
                return self.remove(&record.id, &record.name, false).and(Ok(None));
            }
            Ok(State::Exited(exit)) => {
                (Phase::Exited(Some(exit.code)), Timestamp::try_from(exit.finished).ok())
            }
            Err(cause) if cause.kind == FailureKind::Gone => return Ok(None),
            Err(cause) => {
                return Err(failure::of_monitor(&format!("inspect {}", record.name), cause));
            }
        };
        let limits = directory.config().ok().map(|config| {
            let api::Limits { millicpus, memory_bytes, pids } = config.limits;
            Limits { millicpus, memory_bytes, pids }
        });
        let details = Details { finished, limits, ..Details::default() };
        Ok(Some(record.into_container(phase, details)))
    }

    /// Starts it with this build's guest, whichever build made it.
    pub fn start(&self, id: &str) -> Result<api::Result<Started>> {
        let (monitor, program, directory) = (self.monitor()?, self.guest()?, self.directory(id));
        Ok(directory.config().and_then(|config| {
            if config.program != program {
                directory.write_config(&Config { program, ..config })?;
            }
            monitor.start(&directory)
        }))
    }

    /// Returns whether these differ from the limits that it last went without, and was warned of.
    pub fn note_unenforced(&self, id: &str, limits: &[String]) -> bool {
        let (path, now) = (self.directory(id).path().join("unenforced"), limits.join(" "));
        let is_news = std::fs::read_to_string(&path).unwrap_or_default() != now;
        if is_news {
            // At worst the warning is repeated.
            let _ = std::fs::write(path, now);
        }
        is_news
    }

    pub fn remove(self: &Arc<Self>, id: &str, name: &str, force: bool) -> Result<Removal> {
        let (record, directory, monitor) = (self.record(id)?, self.directory(id), self.monitor()?);
        let failed = |cause| failure::of_monitor(&format!("remove {name}"), cause);
        // Someone may start it between the kill and the removal, but not for ever.
        for _ in 0..if force { 16 } else { 1 } {
            if force {
                directory.stop(Duration::ZERO).map_err(failed)?;
            }
            let removed = match directory.path().exists() {
                true => monitor.remove(&directory, self.ids(), &self.trash(id)),
                false => Ok(true),
            };
            match removed {
                Ok(false) => continue,
                Err(cause) if cause.kind != FailureKind::Gone => return Err(failed(cause)),
                _ => self.release(name)?,
            }
            let Some(record) = record else { return Ok(Removal::Gone) };
            self.drop_layers_of(&record);
            record.system.into_iter().for_each(|system| self.release_saved_layers(system.layers));
            return Ok(Removal::Removed);
        }
        Ok(Removal::Refused)
    }

    /// Where a container's directory goes to be deleted.
    pub fn trash(&self, id: &str) -> PathBuf {
        self.part("scratch").join(format!("removed-{id}"))
    }
}
