//! Files.

use serde::{Deserialize, Serialize};

/// Something to do with one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRequest {
    /// Whose rights apply, as `NAME|UID[:GROUP|GID]`. The sandbox's user if absent.
    pub user: Option<String>,
    /// Absolute, or relative to the workspace.
    pub path: Vec<u8>,
    /// What to do with it.
    pub action: FileAction,
}

/// What can be done with a path. Each ends in `Reply::Done`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileAction {
    /// Answered by [`FileReply::Stat`], then the data.
    Read {
        /// Where to start.
        offset: u64,
        /// The most to send.
        length: u64,
    },
    /// Answered by `Reply::Started`. The host's data then replaces the file, once it has ended.
    Write,
    /// Answered by `Reply::Started`, then any number of [`FileReply::Entries`].
    List,
    /// Answered by [`FileReply::Stat`].
    Stat {
        /// Whether a symbolic link stands for what it leads to.
        follow: bool,
    },
    /// Removes a file, a link or an empty directory.
    Remove {
        /// Whether a directory goes with all that it holds.
        recursive: bool,
    },
    /// Answered by the [batches](crate::tree) of the tree at the path, as data.
    Pack {
        /// Whether a symbolic link at the path itself stands for what it leads to.
        follow: bool,
    },
    /// Answered by `Reply::Started`. The host then sends the batches of a tree, and their end.
    Unpack {
        /// The tree's [name](crate::tree::source_name), should the path be a directory.
        name: Option<Vec<u8>>,
    },
    /// As [`Write`](Self::Write), and gives the file these permission bits. Since version 2.
    WriteWithMode(u32),
}

/// What is answered about files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileReply {
    /// What is at the path.
    Stat(FileStat),
    /// Some of a directory's entries, at least one, with their names.
    Entries(Vec<(Vec<u8>, FileStat)>),
}

/// What is known of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStat {
    /// What it is.
    pub kind: FileKind,
    /// Its length in bytes.
    pub size: u64,
    /// Its owner.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// Its mode and time.
    pub attributes: Attributes,
}

/// The kinds of file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link, and its target.
    Symlink(Vec<u8>),
    /// A device, a FIFO or a socket.
    Special,
}

/// What a copy keeps, besides contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The permission bits, up to `0o7777`.
    pub mode: u32,
    /// When it was last modified, in seconds since 1970.
    pub seconds: i64,
    /// The fraction of that time.
    pub nanos: u32,
}

impl From<&rustix::fs::Stat> for Attributes {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn from(stat: &rustix::fs::Stat) -> Self {
        Self {
            mode: stat.st_mode as u32 & 0o7777,
            seconds: stat.st_mtime as i64,
            nanos: stat.st_mtime_nsec as u32,
        }
    }
}
