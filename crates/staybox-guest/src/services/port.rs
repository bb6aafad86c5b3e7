//! Connections to the sandbox's own loopback.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use staybox_protocol::{Failure, FailureKind, Reply, Stream, relay};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::sys::failure::failure;

/// A server whose backlog is full neither accepts nor refuses.
const CONNECT_DEADLINE: Duration = Duration::from_secs(25);
/// How long a server gets to read what a client that has left had sent.
const LINGER: Duration = Duration::from_secs(60);

/// Relays the stream to this port, until both directions have ended.
pub async fn serve(port: u16, stream: Stream) -> Result<(), Failure> {
    let connected = timeout(CONNECT_DEADLINE, connect(port)).await;
    let socket = connected.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(|cause| {
        if cause.kind() == io::ErrorKind::ConnectionRefused {
            let message = format!("nothing listens on port {port} of the sandbox's loopback");
            return Failure::new(FailureKind::ConnectionRefused, message);
        }
        failure(format_args!("cannot connect to port {port} in the sandbox"), cause)
    })?;
    join(socket, Reply::Started, stream).await;
    Ok(())
}

/// Sends the reply, and then relays. A connection that is cut short is reset.
pub async fn join(mut socket: TcpStream, reply: Reply, stream: Stream) {
    let _ = socket.set_nodelay(true);
    let Stream { sender, mut inbox, .. } = stream;
    let (reader, writer) = socket.split();
    let is_whole = sender.reply(reply).await.is_ok()
        && tokio::select! {
            relayed = relay(reader, writer, &sender, &mut inbox) => relayed.is_ok(),
            () = async { sender.closed().await; sleep(LINGER).await } => false,
        };
    if !is_whole {
        let _ = socket.set_zero_linger();
    }
}

async fn connect(port: u16) -> io::Result<TcpStream> {
    match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        // The first error stands, since the second may only say that there is no IPv6.
        Err(cause) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.or(Err(cause)),
        connected => connected,
    }
}
