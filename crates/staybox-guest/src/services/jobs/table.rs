//! The jobs that the sandbox remembers.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::rc::Rc;

use staybox_protocol::{Failure, FailureKind};

use super::job::Job;
use super::record::Record;
use crate::sys::storage;

const KIND: &str = "jobs";
const MOST_FINISHED: usize = 200;

/// A job that has its id and its file, and is not in the table yet.
pub struct NewJob {
    pub(super) job: Job,
    pub(super) file: File,
}

/// It is read from disk when it is first needed, which keeps waking quick.
pub struct Table(LazyCell<Loaded>);

#[derive(Default)]
struct Loaded {
    jobs: RefCell<BTreeMap<u64, Rc<Job>>>,
    last_id: Cell<u64>,
    /// How many jobs have ended since the guest started.
    ended: Cell<u64>,
}

impl Table {
    pub fn new() -> Self {
        Self(LazyCell::new(load))
    }

    pub fn all(&self) -> Vec<Rc<Job>> {
        self.0.jobs.borrow().values().cloned().collect()
    }

    pub fn find(&self, id: u64) -> Result<Rc<Job>, Failure> {
        let job = self.0.jobs.borrow().get(&id).cloned();
        job.ok_or_else(|| Failure::new(FailureKind::NotFound, format!("there is no job {id}")))
    }

    /// Its id is above all of this container's, and above `last_id`.
    pub fn create(&self, mut record: Record, last_id: u64) -> io::Result<NewJob> {
        record.id = self.0.last_id.get().max(last_id).saturating_add(1);
        self.0.last_id.set(record.id);
        let directory = storage::directory(KIND);
        storage::create(&directory)?;
        let path = directory.join(record.id.to_string());
        let file = File::create_new(&path)?;
        record.initialize(&file).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(NewJob { job: Job::new(path, record), file })
    }

    pub fn insert(&self, job: Job) -> Rc<Job> {
        let job = Rc::new(job);
        self.0.jobs.borrow_mut().insert(job.info().id, job.clone());
        job
    }

    /// Notes a job's end, and forgets the jobs that finished longest ago if there are too many.
    pub fn retire(&self, job: &Job) {
        self.0.ended.update(|ended| ended + 1);
        job.place_among_ends.set(self.0.ended.get());
        let mut jobs = self.0.jobs.borrow_mut();
        let newest = jobs.keys().last().copied();
        let finished = jobs.iter().filter(|(_, job)| !job.has_processes());
        // The newest stays, since the next id follows from its file after sleep.
        let mut finished: Vec<_> =
            finished.map(|(&id, job)| (Some(id) == newest, job.last_seen(), id)).collect();
        finished.sort_unstable();
        for (.., id) in finished.into_iter().rev().skip(MOST_FINISHED) {
            jobs.remove(&id).inspect(|job| job.delete());
        }
    }
}

fn load() -> Loaded {
    let mut loaded = Loaded::default();
    for entry in fs::read_dir(storage::directory(KIND)).into_iter().flatten().flatten() {
        let Some(id) = entry.file_name().to_str().and_then(|it| it.parse().ok()) else { continue };
        // A file that cannot be read still uses up its id.
        loaded.last_id.set(loaded.last_id.get().max(id));
        let is_file = entry.file_type().is_ok_and(|it| it.is_file());
        if let Some(record) = is_file.then(|| Record::load(&entry.path())).flatten() {
            loaded.jobs.get_mut().insert(id, Rc::new(Job::new(entry.path(), record)));
        }
    }
    loaded
}
