//! Keeps a forked child from holding what is its parent's.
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
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lifecycle::{background, reap};

static UNSHARED: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

fn unshared() -> MutexGuard<'static, BTreeSet<RawFd>> {
    UNSHARED.lock().unwrap_or_else(PoisonError::into_inner)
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

/// The process-wide locks. A child has none of the threads that would release them.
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
            let _others = Box::new((reap::swept(), background::pending()));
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
