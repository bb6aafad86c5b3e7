//! The link: a socket in the host's private state directory, on which the guest listens.
//!
//! The guest cannot bind it, since it can write nowhere on the host. So the host binds it, and
//! passes the descriptor through a handoff socket in the sandbox's read-only mount.

use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use staybox_protocol::Role;
use staybox_protocol::layout::HANDOFF_NAME;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{UnixListener, UnixStream};

use crate::base::fork_safety::Unshared;
use crate::engine::Pipe;
use crate::store::state_directory::{Memo, TaskDirectory};
use crate::transport::connection::{Connection, Transport};

/// The longest path that a socket address holds on every platform.
const MAX_SOCKET_PATH: usize = 103;

/// Connects to whichever guest listens on the link, if it says hello in time.
pub(crate) async fn connect(
    directory: &TaskDirectory,
    role: Role,
    limit: Duration,
) -> Option<Connection> {
    let address = ShortPath::to(&directory.link()).ok()?;
    let socket = Unshared::new(UnixStream::connect(&address.path).await.ok()?);
    let (reader, writer) = tokio::io::split(socket);
    let pipe = Pipe { reader: Box::new(reader), writer: Box::new(writer) };
    Connection::greet(pipe, Transport::Link, role, limit).await.ok()
}

/// A connection on which the guest has yet to be heard, for another process to use.
#[cfg(target_os = "linux")]
pub(crate) async fn connect_bare(directory: &TaskDirectory) -> io::Result<std::os::fd::OwnedFd> {
    let address = ShortPath::to(&directory.link())?;
    Ok(UnixStream::connect(&address.path).await?.into_std()?.into())
}

/// As [`connect`], but only to the container that the memo describes.
pub(crate) async fn connect_known(
    directory: &TaskDirectory,
    role: Role,
    limit: Duration,
) -> Option<(Connection, Memo)> {
    // The memo is read while the guest wakes to answer.
    let (connection, memo) =
        tokio::join!(biased; connect(directory, role, limit), async { directory.memo() });
    let connection = connection?;
    let is_its_own = |memo: &Memo| memo.linked_boot == Some(connection.boot);
    // Whoever started the guest may have written it since.
    let memo = memo.filter(is_its_own).or_else(|| directory.memo().filter(is_its_own))?;
    Some((connection, memo))
}

/// A link that is bound, and waits for a guest to fetch it.
pub(crate) struct Offer {
    listener: std::os::unix::net::UnixListener,
    unpublished: Unlinked,
    link: PathBuf,
    handoff: UnixListener,
    _handoff_path: Unlinked,
    /// Who root in the sandbox is on the host.
    guest_uid: u32,
}

impl Offer {
    pub fn new(directory: &TaskDirectory, rootless: bool) -> io::Result<Self> {
        fs::create_dir_all(directory.shared())?;
        let unpublished = directory.path().join(format!("{}.sock", std::process::id()));
        let (listener, unpublished) = bind(unpublished)?;
        let (handoff, handoff_path) = bind(directory.shared().join(HANDOFF_NAME))?;
        handoff.set_nonblocking(true)?;
        Ok(Self {
            listener,
            unpublished,
            link: directory.link(),
            handoff: UnixListener::from_std(handoff)?,
            _handoff_path: handoff_path,
            guest_uid: if rootless { rustix::process::geteuid().as_raw() } else { 0 },
        })
    }

    /// Waits for the guest to take the link, then publishes it. The caller sets the deadline.
    pub async fn hand_over(self) -> io::Result<()> {
        let mut guest = loop {
            let (peer, _) = self.handoff.accept().await?;
            // A plain user in the sandbox may have the caller's uid, and must not pose as the guest.
            if peer.peer_cred()?.uid() == self.guest_uid {
                break peer;
            }
        };
        guest.async_io(Interest::WRITABLE, || send_descriptor(&guest, &self.listener)).await?;
        guest.read_u8().await?;
        // With our copy closed, a connect is refused as soon as the guest is gone.
        drop(self.listener);
        fs::rename(&self.unpublished.0, &self.link)
    }
}

fn send_descriptor(socket: impl AsFd, descriptor: impl AsFd) -> io::Result<()> {
    let descriptors = [descriptor.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn bind(path: PathBuf) -> io::Result<(std::os::unix::net::UnixListener, Unlinked)> {
    let _ = fs::remove_file(&path);
    let listener = std::os::unix::net::UnixListener::bind(&ShortPath::to(&path)?.path)?;
    Ok((listener, Unlinked(path)))
}

/// A path that is unlinked when this is dropped.
struct Unlinked(PathBuf);

impl Drop for Unlinked {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A name for a socket that fits in a socket address, however deep its directory is.
struct ShortPath {
    path: PathBuf,
    _directory: Option<File>,
}

impl ShortPath {
    fn to(socket: &Path) -> io::Result<Self> {
        match (socket.parent(), socket.file_name()) {
            (Some(parent), Some(name)) if socket.as_os_str().len() > MAX_SOCKET_PATH => {
                let directory = File::open(parent)?;
                let path =
                    Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
                Ok(Self { path, _directory: Some(directory) })
            }
            _ => Ok(Self { path: socket.to_owned(), _directory: None }),
        }
    }
}
