//! The monitor's and the image store's failures, as the library's errors.

use std::io;
use std::path::Path;

use staybox_monitor::api::{Failure, FailureKind, Ids};

use crate::base::error::{Error, ErrorKind, Result, printable};

const FREE_SPACE: &str =
    "free some space: `staybox image rm` and `staybox rm --purge` delete files";
const ELSEWHERE: &str = "the store must be writable, on a local file system: `--engine embedded:///PATH` chooses another";
const OR_HOST_IMAGE: &str = "or use `--image host`, which needs no registry";

/// `action` completes "cannot …".
pub(super) fn of_monitor(action: &str, failure: Failure) -> Error {
    let kind = match failure.kind {
        FailureKind::Unsupported => ErrorKind::Unsupported,
        FailureKind::Timeout => ErrorKind::TimedOut,
        _ => ErrorKind::Engine,
    };
    let full = io::Error::from(rustix::io::Errno::NOSPC).to_string();
    let hint = failure.hint.or_else(|| failure.message.ends_with(&full).then(|| FREE_SPACE.into()));
    let error = Error::new(kind, format!("cannot {action}")).caused_by(failure.message);
    hint.into_iter().fold(error, Error::with_hint)
}

/// `otherwise` is the advice for an image or an archive that is at fault itself.
pub(super) fn of_image(action: &str, failure: staybox_image::Error, otherwise: &str) -> Error {
    use staybox_image::ErrorKind::*;
    let (kind, hint) = match failure.kind {
        Denied => (
            ErrorKind::Image,
            "check the name, and `docker login` to its registry if the image is private",
        ),
        NotFound => (ErrorKind::Image, "check the name and the tag"),
        Unreachable => (ErrorKind::Image, "check the network, and HTTPS_PROXY if you need a proxy"),
        Stalled => (ErrorKind::TimedOut, "check the network, and try again"),
        Invalid | Cancelled => (ErrorKind::Image, otherwise),
        DiskFull => (ErrorKind::Io, FREE_SPACE),
        Io => (ErrorKind::Io, ELSEWHERE),
    };
    let hint = match failure.kind {
        Denied | NotFound | Unreachable | Stalled => format!("{hint}; {OR_HOST_IMAGE}"),
        _ => hint.to_owned(),
    };
    Error::new(kind, format!("cannot {}", printable(action))).caused_by(failure).with_hint(hint)
}

pub(super) fn unenforced(limit: &str) -> String {
    format!("there is no cgroup to apply the `{limit}` limit with, so the sandbox runs without it")
}

/// The same for a running sandbox. A plain user's has `RLIMIT_NPROC`, which only a start can raise.
pub(super) fn unchanged(limit: &str, ids: Ids) -> String {
    if limit != "pids" || ids == Ids::Host {
        return unenforced(limit);
    }
    "with no cgroup, the new `pids` limit holds only after a `staybox stop`".to_owned()
}

/// Names the path in a failure of the store's file system.
pub(super) trait AtPath<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let hint = match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FREE_SPACE,
                _ => ELSEWHERE,
            };
            let message = format!("cannot {verb} {}", path.display());
            Error::new(ErrorKind::Engine, message).caused_by(cause).with_hint(hint)
        })
    }
}
