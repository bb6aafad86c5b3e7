//! Keeps what seldom happens from costing the warm path anything.

use std::pin::Pin;

/// Boxes a large future. With `Box::pin` it would first be built in the caller's stack frame, every
/// page of which is faulted in on entry, whether or not that branch is taken.
#[cold]
#[inline(never)]
pub(crate) fn rarely<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}
