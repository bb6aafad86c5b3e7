//! Keeps a child that `fork(2)` made from holding its parent's sockets and locks.
//!
//! A guest learns that a client is gone when its socket closes. A child's copy of that socket
//! would keep an ephemeral sandbox alive after its owner's death, and a persistent one awake.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

static UNSHARED: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
static MUTEXES: Mutex<Vec<&'static dyn Hold>> = Mutex::new(Vec::new());

fn unshared() -> MutexGuard<'static, BTreeSet<RawFd>> {
    lock(&UNSHARED)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A process-wide mutex that is never locked in a forked child, which has none of the threads
/// that would unlock it. Take no other while holding one.
pub(crate) struct ForkSafeMutex<T> {
    mutex: Mutex<T>,
    is_registered: AtomicBool,
}

impl<T: Send> ForkSafeMutex<T> {
    pub const fn new(value: T) -> Self {
        Self { mutex: Mutex::new(value), is_registered: AtomicBool::new(false) }
    }

    pub fn lock(&'static self) -> MutexGuard<'static, T> {
        if !self.is_registered.load(Ordering::Acquire) {
            watch_for_forks();
            let mut mutexes = lock(&MUTEXES);
            if !self.is_registered.swap(true, Ordering::AcqRel) {
                mutexes.push(self);
            }
        }
        lock(&self.mutex)
    }
}

trait Hold: Sync {
    fn hold(&'static self) -> Box<dyn Any>;
}

impl<T: Send> Hold for ForkSafeMutex<T> {
    fn hold(&'static self) -> Box<dyn Any> {
        Box::new(lock(&self.mutex))
    }
}

/// A socket or a pipe that is `/dev/null` in a forked child.
#[derive(Debug)]
pub(crate) struct Unshared<T: AsRawFd>(T);

impl<T: AsRawFd> Unshared<T> {
    pub fn new(descriptor: T) -> Self {
        watch_for_forks();
        unshared().insert(descriptor.as_raw_fd());
        Self(descriptor)
    }
}

impl<T: AsRawFd> Drop for Unshared<T> {
    fn drop(&mut self) {
        unshared().remove(&self.0.as_raw_fd());
    }
}

/// What the forking thread holds across the fork.
struct Locks {
    unshared: MutexGuard<'static, BTreeSet<RawFd>>,
    _others: Box<dyn Any>,
}

thread_local! {
    static HELD: RefCell<Option<Locks>> = const { RefCell::new(None) };
}

fn watch_for_forks() {
    extern "C" fn before() {
        let _ = HELD.try_with(|held| {
            let mutexes = lock(&MUTEXES);
            let guards: Vec<_> = mutexes.iter().map(|mutex| mutex.hold()).collect();
            let _others = Box::new((guards, mutexes));
            held.replace(Some(Locks { unshared: unshared(), _others }))
        });
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(RefCell::take);
    }
    extern "C" fn in_child() {
        if let Ok(Some(mut locks)) = HELD.try_with(RefCell::take) {
            blank(&std::mem::take(&mut locks.unshared));
        }
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handlers take no arguments, and live as long as this library is loaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

/// Replaces the descriptors rather than close them, since values in the child still own them.
fn blank(descriptors: &BTreeSet<RawFd>) {
    let Ok(null) = std::fs::File::open("/dev/null") else { return };
    for &descriptor in descriptors {
        // SAFETY: both are open, and this is the child's only thread.
        unsafe {
            libc::dup2(null.as_raw_fd(), descriptor);
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}

impl<T: AsRawFd> Deref for Unshared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd + AsyncRead + Unpin> AsyncRead for Unshared<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<T: AsRawFd + AsyncWrite + Unpin> AsyncWrite for Unshared<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
