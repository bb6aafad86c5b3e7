//! The one thread on which all calls go on, and what becomes of it in a forked child.
//!
//! That thread never touches Python. So it cannot deadlock on the GIL, and needs no care while the
//! interpreter shuts down: it is still there for the library's teardowns at exit.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::PyResult;
use tokio::runtime::{Builder, Handle};

use crate::convert::Failure;

/// This process's runtime, which is started on first use.
pub(crate) fn handle() -> PyResult<Handle> {
    // It is locked only under the GIL, so a fork never finds it locked.
    static RUNTIME: Mutex<Option<Local<Handle>>> = Mutex::new(None);

    let mut current = lock(&RUNTIME);
    if let Some(Ok(handle)) = current.as_ref().map(Local::get) {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let drive = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name("staybox".into()).stack_size(8 << 20).spawn(drive)?;
    *current = Some(Local::new(handle.clone()));
    Ok(handle)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value that is tied to its process's runtime. A forked child can neither use nor drop it:
/// either might wait for a lock that is held for good, or disturb the parent's event queue.
pub(crate) struct Local<T> {
    process: u32,
    value: ManuallyDrop<T>,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { process: std::process::id(), value: ManuallyDrop::new(value) }
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn get(&self) -> Result<&T, Failure> {
        if self.is_inherited() { Err(Failure::Inherited) } else { Ok(&self.value) }
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
