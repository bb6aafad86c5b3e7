//! Work that must get done although its caller is gone: teardowns and the sweep.
//!
//! Each piece has a thread and a runtime of its own, since the caller's runtime may be the very
//! thing that is shutting down. The process waits for them as it exits, for a bounded time.

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::{Condvar, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::fork_safety::ForkSafeMutex;
use crate::lifecycle::context::Context;

const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(15);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cleanup {
    Teardown,
    Sweep,
}

type Duty = Box<dyn FnOnce() + Send>;

struct Pending {
    /// A forked child has a copy of its parent's pending, and must act on none of it.
    process: u32,
    running: Vec<Cleanup>,
    /// What to start at exit, for handles that were never closed or dropped.
    duties: BTreeMap<String, Duty>,
    /// When to give up on the sweep, once someone has begun to wait for it.
    sweep_deadline: Option<Instant>,
}

impl Pending {
    const fn new(process: u32) -> Self {
        Self { process, running: Vec::new(), duties: BTreeMap::new(), sweep_deadline: None }
    }
}

static PENDING: ForkSafeMutex<Pending> = ForkSafeMutex::new(Pending::new(0));
static CLEANUP_ENDED: Condvar = Condvar::new();

fn pending() -> MutexGuard<'static, Pending> {
    let mut pending = PENDING.lock();
    if pending.process != std::process::id() {
        std::mem::forget(std::mem::replace(&mut *pending, Pending::new(std::process::id())));
    }
    pending
}

/// Counts as running until it is dropped, even by a panic or a thread that never started.
struct Running(Cleanup);

impl Drop for Running {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(index) = pending.running.iter().position(|cleanup| *cleanup == self.0) {
            pending.running.swap_remove(index);
        }
        CLEANUP_ENDED.notify_all();
    }
}

/// Starts `work` beside the caller. Its error is logged.
pub(crate) fn spawn<F: Future<Output = Result<()>>>(
    cleanup: Cleanup,
    context: Context,
    work: impl FnOnce(Context) -> F + Send + 'static,
) {
    wait_at_exit();
    pending().running.push(cleanup);
    let running = Running(cleanup);
    let run = move || {
        let _running = running;
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
            return;
        };
        match (runtime.block_on(async { work(context.detached()?).await }), cleanup) {
            (Ok(()), _) => {}
            (Err(error), Cleanup::Sweep) => tracing::info!("the sweep failed: {error}"),
            (Err(error), Cleanup::Teardown) => tracing::warn!("a teardown failed: {error}"),
        }
    };
    if let Err(error) = std::thread::Builder::new().name("staybox".into()).spawn(run) {
        tracing::info!("cannot start a thread for clean-up: {error}");
    }
}

/// Has `duty` done when the process exits, unless it is taken back first.
pub(crate) fn owe(name: &str, duty: impl FnOnce() + Send + 'static) {
    wait_at_exit();
    pending().duties.insert(name.to_owned(), Box::new(duty));
}

/// `None` if it was taken already, or belongs to the process that this one was forked from.
pub(crate) fn take_back(name: &str) -> Option<Duty> {
    pending().duties.remove(name)
}

fn wait_at_exit() {
    extern "C" fn at_exit() {
        let duties = std::mem::take(&mut pending().duties);
        duties.into_values().for_each(|duty| duty());
        wait(TEARDOWN_TIMEOUT);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: `at_exit` takes no arguments, and lives as long as this library is loaded.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

fn wait(limit: Duration) -> bool {
    let began = Instant::now();
    let mut pending = pending();
    let sweep_deadline = *pending.sweep_deadline.get_or_insert(began + SWEEP_TIMEOUT);
    loop {
        let tearing_down = pending.running.contains(&Cleanup::Teardown);
        let mut left = limit.saturating_sub(began.elapsed());
        if !tearing_down {
            left = left.min(sweep_deadline.saturating_duration_since(Instant::now()));
        }
        if pending.running.is_empty() {
            pending.sweep_deadline = None;
            return true;
        }
        if left.is_zero() {
            return !tearing_down;
        }
        pending =
            CLEANUP_ENDED.wait_timeout(pending, left).unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// Waits, for at most `timeout`, for the teardowns of ephemeral sandboxes whose handles were
/// dropped, and returns whether they have all ended. A sweep under way gets 2 s of that time.
///
/// A process does this by itself as it exits, for 15 s at most.
pub async fn wait_for_cleanup(timeout: Duration) -> bool {
    if pending().running.is_empty() {
        return true;
    }
    tokio::task::spawn_blocking(move || wait(timeout)).await.unwrap_or(false)
}
