//! Runs a future with a user's rights to files.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use staybox_protocol::Failure;

use crate::sys::users::User;

/// The rights hold while `work` is polled or dropped, and never while another task runs.
pub async fn as_user<F: Future>(user: &User, work: F) -> Result<F::Output, Failure> {
    let mut guarded = Guarded { user, work: Some(Box::pin(work)) };
    poll_fn(|context| match &mut guarded.work {
        Some(work) => user.with_file_rights(|| work.as_mut().poll(context))?.map(Ok),
        None => Poll::Pending,
    })
    .await
}

struct Guarded<'a, F> {
    user: &'a User,
    work: Option<Pin<Box<F>>>,
}

impl<F> Drop for Guarded<'_, F> {
    /// Unfinished work cleans up after itself, and must not do that as root.
    fn drop(&mut self) {
        let _ = self.user.with_file_rights(|| self.work = None);
    }
}
