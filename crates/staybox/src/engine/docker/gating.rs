//! A gateway for a container of Docker's or Podman's.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use async_trait::async_trait;
use rustix::net::sockopt::set_socket_keepalive;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::discovery::Endpoint;
use super::{Docker, exec};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::gating::{BareExec, Gating};
use crate::model::container::Container;

const MAX_HEAD: usize = 8 << 10;
const START: &str = r#"{"Detach":false,"Tty":false}"#;

#[async_trait]
impl Gating for Docker {
    fn redirects(&self) -> bool {
        false
    }

    /// The state of TLS or ssh is this process's, and ends with it.
    fn check_bridge(&self) -> Result<()> {
        if let Endpoint::Unix(_) | Endpoint::Tcp { certificates: None, .. } = self.client.endpoint()
        {
            return Ok(());
        }
        let message =
            format!("a sandbox at {} cannot have rules or secrets", self.client.address());
        Err(Error::new(ErrorKind::Unsupported, message).with_hint(
            "they need an engine at a unix:// or a plain tcp:// address: forward its socket with \
             `ssh -L`, or run staybox on its machine",
        ))
    }

    async fn bare_exec(&self, container: &Container, argv: &[&str]) -> Result<BareExec> {
        self.check_bridge()?;
        let action = format!("reach into {}", container.name);
        let id =
            exec::prepare(&self.client, container, argv).await?.map_err(|it| it.error(&action))?;
        let started = async {
            match self.client.endpoint() {
                Endpoint::Unix(path) => start(UnixStream::connect(path).await?, &id).await,
                Endpoint::Tcp { host, port, .. } => {
                    let socket = TcpStream::connect((host.trim_matches(['[', ']']), *port)).await?;
                    socket.set_nodelay(true)?;
                    set_socket_keepalive(&socket, true)?;
                    start(socket, &id).await
                }
                Endpoint::Ssh { .. } => Err(io::ErrorKind::Unsupported.into()),
            }
        };
        let socket =
            self.client.in_time(async { started.await.map_err(|it| self.client.broke_off(it)) });
        Ok(BareExec { socket: socket.await?, is_framed: true })
    }
}

/// By hand and byte by byte, because what follows the head is for another process to read.
async fn start(
    mut socket: impl AsyncRead + AsyncWrite + AsFd + Unpin,
    id: &str,
) -> io::Result<OwnedFd> {
    let request = format!(
        "POST /exec/{id}/start HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{START}",
        START.len()
    );
    socket.write_all(request.as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD {
        head.push(socket.read_u8().await?);
    }
    if !head.starts_with(b"HTTP/1.1 101 ") {
        let head = String::from_utf8_lossy(&head);
        return Err(io::Error::other(format!(
            "it answered {:?}",
            head.lines().next().unwrap_or_default()
        )));
    }
    socket.as_fd().try_clone_to_owned()
}
