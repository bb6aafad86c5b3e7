//! Files in the sandbox.

mod copy;
mod host;
mod list;
mod metadata;
mod read;
mod write;

use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

pub use copy::{Copied, Transfer};
pub use list::{Entry, Listing};
pub use metadata::{FileKind, Metadata};
pub use read::FileReader;
use staybox_protocol::{Channel, FileAction, FileReply, FileRequest, Item, Reply, Request};
pub use write::FileWriter;

use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::transport::call::Call;

/// How long the sandbox may take over the next piece of a transfer.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(60);
/// How long it may take over work of which it reports nothing but the end.
const WORK_DEADLINE: Duration = Duration::from_secs(600);
/// Linux's own limit.
const MAX_PATH: usize = 4096;

/// # Files
///
/// A relative path starts where commands do, which is the workspace by default. Each call has
/// the rights of the user that commands run as, and fails with [`ErrorKind::NotFound`],
/// [`ErrorKind::PermissionDenied`], [`ErrorKind::IsADirectory`] or [`ErrorKind::NotADirectory`]
/// where one of those fits.
///
/// ```no_run
/// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
/// sandbox.write_file("src/main.py", "print('hello')\n").await?;
/// assert_eq!(sandbox.stat("src/main.py").await?.size, 15);
/// let source = sandbox.read_file("src/main.py").await?;
/// sandbox.remove_tree("src").await?;
/// # Ok(()) }
/// ```
impl Sandbox {
    /// What is known of the file that the path leads to.
    pub async fn stat(&self, path: impl AsRef<Path>) -> Result<Metadata> {
        metadata(&mut self.file_call(path.as_ref(), FileAction::Stat { follow: true }).await?).await
    }

    /// Like [`stat`](Self::stat), but a symbolic link stands for itself.
    pub async fn stat_link(&self, path: impl AsRef<Path>) -> Result<Metadata> {
        let action = FileAction::Stat { follow: false };
        metadata(&mut self.file_call(path.as_ref(), action).await?).await
    }

    /// Removes a file, a link or an empty directory. A directory with something in it fails with
    /// [`ErrorKind::IsADirectory`].
    pub async fn remove_file(&self, path: impl AsRef<Path>) -> Result<()> {
        let action = FileAction::Remove { recursive: false };
        done(&mut self.file_call(path.as_ref(), action).await?).await
    }

    /// Removes a file, or a directory with all that it holds. It follows no link, and stops at a
    /// mount rather than empty it.
    pub async fn remove_tree(&self, path: impl AsRef<Path>) -> Result<()> {
        let action = FileAction::Remove { recursive: true };
        done(&mut self.file_call(path.as_ref(), action).await?).await
    }

    async fn file_call(&self, path: &Path, action: FileAction) -> Result<Call> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidInput, message));
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() {
            return invalid("the path in the sandbox is empty");
        } else if bytes.contains(&0) {
            return invalid("a path cannot hold a NUL byte");
        } else if bytes.len() > MAX_PATH {
            return invalid("a path is limited to 4,096 bytes");
        }
        let start = self.settings().start_directory.clone().unwrap_or_default();
        let path = start.join(path).into_os_string().into_vec();
        let user = self.command_user();
        self.call(&Request::File(FileRequest { user, path, action })).await
    }
}

async fn metadata(call: &mut Call) -> Result<Metadata> {
    match call.reply().await? {
        Reply::File(FileReply::Stat(stat)) => Ok(Metadata::new(stat)),
        _ => Err(call.unexpected()),
    }
}

async fn started(call: &mut Call) -> Result<()> {
    if call.reply().await? == Reply::Started { Ok(()) } else { Err(call.unexpected()) }
}

async fn done(call: &mut Call) -> Result<()> {
    match within(WORK_DEADLINE, call.next()).await?? {
        Item::Reply(Reply::Done) => Ok(()),
        _ => Err(call.unexpected()),
    }
}

/// The next bytes from the sandbox, never none, or `None` when it is done.
async fn receive(call: &mut Call) -> Result<Option<Vec<u8>>> {
    match within(PROGRESS_DEADLINE, call.next()).await?? {
        Item::Data(Channel::Main, bytes) if !bytes.is_empty() => Ok(Some(bytes)),
        Item::Reply(Reply::Done) => Ok(None),
        _ => Err(call.unexpected()),
    }
}

/// Sends up to a frame of bytes, or with `None` their end. If the sandbox takes no more, the
/// error is its reason.
async fn send(call: &mut Call, bytes: Option<Vec<u8>>) -> Result<()> {
    let sent = match bytes {
        Some(bytes) => within(PROGRESS_DEADLINE, call.sender.data(Channel::Main, bytes)).await?,
        None => within(PROGRESS_DEADLINE, call.sender.eof()).await?,
    };
    if sent.is_err() {
        call.reply().await?;
        return Err(call.unexpected());
    }
    Ok(())
}

async fn within<T>(deadline: Duration, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(deadline, work).await.map_err(|_| {
        let message = format!("the sandbox got no further with a file in {} s", deadline.as_secs());
        Error::new(ErrorKind::TimedOut, message).with_hint("`staybox ps` shows what keeps it busy")
    })
}

/// A path, for a message.
fn shown(path: &Path) -> String {
    crate::base::error::printable(&path.to_string_lossy())
}
