//! One job, as its clients see it.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use staybox_protocol::{Control, Failure, FailureKind, JobInfo, JobPhase, JobReply, TerminalSize};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use super::log::Log;
use super::record::Record;
use crate::command::Input;
use crate::sys::regular;

/// Longer than a tree is given to die.
const KILL_DEADLINE: Duration = Duration::from_secs(10);

pub struct Job {
    path: PathBuf,
    record: RefCell<Record>,
    changed: Notify,
    pub is_condemned: Cell<bool>,
    pub kill_order: Notify,
    size: Cell<Option<TerminalSize>>,
    resize_order: Notify,
    pub stdin: Mutex<Option<Input>>,
    pub is_terminal: bool,
    /// Where the log ended when the latest input began.
    pub input_offset: Cell<u64>,
    /// Orders the jobs that end within one second.
    pub place_among_ends: Cell<u64>,
}

impl Job {
    pub fn new(path: PathBuf, record: Record) -> Self {
        Self {
            path,
            record: record.into(),
            changed: Notify::new(),
            is_condemned: false.into(),
            kill_order: Notify::new(),
            size: None.into(),
            resize_order: Notify::new(),
            stdin: Mutex::default(),
            is_terminal: false,
            input_offset: 0.into(),
            place_among_ends: 0.into(),
        }
    }

    pub fn info(&self) -> JobInfo {
        self.record.borrow().info()
    }

    pub fn log(&self) -> Log {
        self.record.borrow().log
    }

    pub fn open_log(&self) -> io::Result<File> {
        regular::open(&self.path)
    }

    pub fn is_running(&self) -> bool {
        self.record.borrow().phase == JobPhase::Running
    }

    pub fn has_processes(&self) -> bool {
        self.record.borrow().has_processes
    }

    /// When it was last known to run.
    pub fn last_seen(&self) -> (u64, u64) {
        let record = self.record.borrow();
        (record.finished_at.unwrap_or(record.started_at), self.place_among_ends.get())
    }

    pub fn delete(&self) {
        let _ = std::fs::remove_file(&self.path);
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            self.changed.notified().await;
        }
    }

    /// Returns once no process is left.
    pub async fn kill(&self) -> Result<(), Failure> {
        self.is_condemned.set(true);
        self.kill_order.notify_one();
        timeout(KILL_DEADLINE, self.until(|job| !job.has_processes())).await.map_err(|_| {
            let message = format!(
                "a process of {self} still runs: it is stuck in the kernel, or AppArmor or another \
                 policy forbids the signal"
            );
            Failure::new(FailureKind::Busy, message)
        })
    }

    pub fn resize(&self, size: TerminalSize) {
        self.size.set(Some(size));
        self.resize_order.notify_one();
    }

    /// What a client wants done to its main process. Cancel safe.
    pub async fn next_order(&self) -> Control {
        loop {
            tokio::select! {
                () = self.kill_order.notified() => return Control::Kill,
                () = self.resize_order.notified() => if let Some(size) = self.size.take() {
                    return Control::Resize(size);
                },
            }
        }
    }

    pub fn describe_input(&self) -> JobReply {
        // Whoever holds the lock is writing to it.
        let is_open = self.is_running() && self.stdin.try_lock().map_or(true, |it| it.is_some());
        JobReply::Input { is_open, is_terminal: self.is_terminal, offset: self.input_offset.get() }
    }

    pub async fn close_input(&self) {
        if let Some(stdin) = self.stdin.lock().await.take() {
            tokio::select! {
                () = stdin.close() => {}
                () = self.until(|job| !job.is_running()) => {}
            }
        }
    }

    pub fn update(&self, file: &File, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.borrow_mut();
        change(&mut record);
        // If the disk fails, the job is still served from memory.
        let _ = record.save(file);
        self.changed.notify_waiters();
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}", self.record.borrow().id)
    }
}
