//! What is known of a file.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use staybox_protocol::{Attributes, FileStat};

/// What is known of a file in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// What it is.
    pub kind: FileKind,
    /// Its length in bytes. Files in `/proc` say 0, whatever they hold.
    pub size: u64,
    /// Its permission bits, up to `0o7777`.
    pub mode: u32,
    /// Its owner, as the sandbox sees it.
    pub uid: u32,
    /// Its group, as the sandbox sees it.
    pub gid: u32,
    /// When its content last changed.
    pub modified: SystemTime,
    /// Where it points, if it is a symbolic link.
    pub link_target: Option<PathBuf>,
}

/// The kinds of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A device, a FIFO or a socket.
    Special,
}

impl Metadata {
    pub(super) fn new(stat: FileStat) -> Self {
        use staybox_protocol::FileKind as Wire;
        let FileStat { kind, size, uid, gid, attributes } = stat;
        let (kind, link_target) = match kind {
            Wire::File => (FileKind::File, None),
            Wire::Directory => (FileKind::Directory, None),
            Wire::Symlink(target) => (FileKind::Symlink, Some(OsString::from_vec(target).into())),
            Wire::Special => (FileKind::Special, None),
        };
        let (mode, modified) = (attributes.mode & 0o7777, modified(attributes));
        Self { kind, size, mode, uid, gid, modified, link_target }
    }
}

/// The time, brought within the years 1 to 9999 so that no caller's calendar overflows.
fn modified(attributes: Attributes) -> SystemTime {
    let seconds = attributes.seconds.clamp(-62_135_510_400, 253_402_200_000);
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let fraction = Duration::from_nanos(attributes.nanos.min(999_999_999).into());
    if seconds < 0 { UNIX_EPOCH - whole + fraction } else { UNIX_EPOCH + whole + fraction }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_time_from_a_sandbox_is_a_valid_one() {
        let at = |seconds, nanos| modified(Attributes { mode: 0, seconds, nanos });
        assert_eq!(at(-2, 500_000_000), UNIX_EPOCH - Duration::from_millis(1500));
        assert!(jiff::Timestamp::try_from(at(i64::MAX, u32::MAX)).is_ok());
        assert!(jiff::Timestamp::try_from(at(i64::MIN, u32::MAX)).is_ok());
    }
}
