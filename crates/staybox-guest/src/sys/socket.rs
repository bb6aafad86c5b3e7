//! The socket that bridges reach the guest by.

use std::io;
use std::os::unix::net;

use rustix::fs::Mode;
use rustix::process::{getuid, umask};
use staybox_protocol::layout::BRIDGE_SOCKET;
use tokio::net::UnixListener;

/// Where bridges reach the guest. In an adopted container it may have to run as a plain user.
pub fn path() -> &'static str {
    if getuid().is_root() { BRIDGE_SOCKET } else { "/dev/shm/staybox.sock" }
}

/// Binds the bridge's socket.
pub fn bind() -> io::Result<net::UnixListener> {
    bind_at(path())
}

/// Binds a socket, for the guest's own user alone.
pub fn bind_at(path: &str) -> io::Result<net::UnixListener> {
    let _ = std::fs::remove_file(path);
    let mask = umask(Mode::from_raw_mode(0o177));
    let listener = net::UnixListener::bind(path);
    umask(mask);
    listener.map_err(|error| io::Error::other(format!("cannot listen on {path}: {error}")))
}

/// Lets the runtime wait for a listener.
pub fn register(listener: net::UnixListener) -> io::Result<UnixListener> {
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}
