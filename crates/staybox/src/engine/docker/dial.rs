//! Opens a byte stream to an engine, and says what to do when that fails.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::discovery::Endpoint;
use super::tls;
use crate::base::fork_safety::Unshared;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(super) type Stream = Box<dyn Duplex>;

/// The process that listens on a Unix socket.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peer {
    pub uid: u32,
    /// Whether it has a pid here. It has none if this process is in a container.
    pub visible: bool,
}

pub(super) async fn dial(endpoint: &Endpoint) -> io::Result<(Stream, Option<Peer>)> {
    match endpoint {
        Endpoint::Unix(path) => {
            let stream = Unshared::new(UnixStream::connect(path).await?);
            let peer = stream.peer_cred().ok();
            let peer = peer.map(|it| Peer { uid: it.uid(), visible: it.pid().unwrap_or(0) > 0 });
            Ok((Box::new(stream), peer))
        }
        Endpoint::Tcp { host, port, certificates } => {
            let host = unbracketed(host);
            let stream = Unshared::new(TcpStream::connect((host, *port)).await?);
            stream.set_nodelay(true)?;
            // A bridge may be silent for hours, and must learn if the engine's machine has gone.
            rustix::net::sockopt::set_socket_keepalive(&*stream, true)?;
            match certificates {
                Some(directory) => {
                    Ok((Box::new(tls::secure(stream, host, directory).await?), None))
                }
                None => Ok((Box::new(stream), None)),
            }
        }
        Endpoint::Ssh { user, host, port, socket } => {
            let mut ssh = Command::new("ssh");
            ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30"]);
            ssh.args(user.iter().flat_map(|user| ["-l", user]));
            ssh.args(port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
            ssh.args(["--", unbracketed(host), "docker"]);
            // A shell on the far side reads this.
            if let Some(socket) = socket {
                let host = format!("unix://{socket}");
                ssh.arg(format!("--host={}", shlex::try_quote(&host).map_err(io::Error::other)?));
            }
            ssh.args(["system", "dial-stdio"]);
            Ok((Box::new(Tunnel::spawn(ssh)?), None))
        }
    }
}

fn unbracketed(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// The likely fix for a connection that failed in this way.
pub(super) fn hint(endpoint: &Endpoint, failure: Option<io::ErrorKind>) -> String {
    match (endpoint, failure) {
        (Endpoint::Unix(path), Some(io::ErrorKind::PermissionDenied)) if path.exists() => {
            "add yourself to the group that owns the socket (usually `docker`) and log in again, \
             or set DOCKER_HOST to a rootless engine"
        }
        (Endpoint::Unix(_), Some(io::ErrorKind::PermissionDenied)) => {
            "the socket is in a directory that is closed to you; set DOCKER_HOST to your own engine"
        }
        (Endpoint::Unix(path), _) if path.to_string_lossy().contains("podman") => {
            "start Podman's service: `systemctl --user enable --now podman.socket`, \
             or `podman machine start` on macOS"
        }
        (Endpoint::Unix(_), _) if cfg!(target_os = "linux") => {
            "start Docker or Podman, name a running engine with DOCKER_HOST or `--engine URL`, \
             or do without one: `--engine embedded`"
        }
        (Endpoint::Unix(_), _) => {
            "install and start Docker or Podman, or name a running engine with DOCKER_HOST \
             or `--engine URL`"
        }
        (Endpoint::Tcp { certificates: Some(directory), .. }, _) => {
            return format!(
                "check that the engine listens there, and that ca.pem, cert.pem and key.pem \
                 in {} are the ones for it",
                directory.display()
            );
        }
        (Endpoint::Tcp { .. }, _) => {
            "check that the engine listens there; if it wants TLS, set DOCKER_TLS_VERIFY=1 \
             and DOCKER_CERT_PATH"
        }
        (Endpoint::Ssh { host, .. }, _) => {
            return format!("`ssh {host} docker version` must work, with no prompt");
        }
    }
    .to_owned()
}

/// A child's stdin and stdout as one stream. If it ends without a byte, its stderr is the error.
struct Tunnel {
    _child: Child,
    input: Option<Unshared<ChildStdin>>,
    output: ChildStdout,
    /// Absent once there has been output.
    complaint: Option<JoinHandle<String>>,
}

impl Tunnel {
    fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, it is spared a Ctrl-C that is meant for the sandbox's command.
        let spawned = command.process_group(0).kill_on_drop(true).spawn();
        let mut child =
            spawned.map_err(|why| io::Error::other(format!("cannot run ssh: {why}")))?;
        let (Some(output), Some(mut errors)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(io::Error::other("ssh has no pipes"));
        };
        let complaint = tokio::spawn(async move {
            let mut text = Vec::new();
            let _ = (&mut errors).take(4096).read_to_end(&mut text).await;
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&text).trim().to_owned()
        });
        let input = child.stdin.take().map(Unshared::new);
        Ok(Self { input, output, complaint: Some(complaint), _child: child })
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        ready!(Pin::new(&mut self.output).poll_read(cx, buf))?;
        let mut result = Ok(());
        if let Some(complaint) = self.complaint.as_mut().filter(|_| buf.remaining() == room) {
            let text = ready!(Pin::new(complaint).poll(cx)).unwrap_or_default();
            result = Err(io::Error::other(format!("ssh ended: {text}")));
        }
        self.complaint = None;
        Poll::Ready(result)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Some(input) = &mut self.input else {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        };
        match ready!(Pin::new(input).poll_write(cx, buf)) {
            // The next read will give the reason, which says more than a broken pipe.
            Err(_) if self.complaint.is_some() => Poll::Ready(Ok(buf.len())),
            result => Poll::Ready(result),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.input = None;
        Poll::Ready(Ok(()))
    }
}
