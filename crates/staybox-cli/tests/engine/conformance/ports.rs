//! Ports.

use std::net::SocketAddr;

use rustix::process::Signal;
use staybox::{ErrorKind, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::support::*;

/// Port 7001 echoes, but only after the client's half-close. Port 7002 half-closes first, and
/// keeps what it hears afterwards. It is on IPv6 alone, where the sandbox has that.
const SERVERS: &str = r#"
import socket, threading
def echo(peer):
    peer.sendall(peer.makefile("rb").read())
def greet(peer):
    peer.sendall(b"hello")
    peer.shutdown(socket.SHUT_WR)
    with open("heard", "wb") as heard:
        heard.write(peer.makefile("rb").read())
def serve(server, handle):
    while True:
        threading.Thread(target=handle, args=[server.accept()[0]]).start()
try:
    second = socket.create_server(("::1", 7002), family=socket.AF_INET6)
except OSError:
    second = socket.create_server(("127.0.0.1", 7002))
threading.Thread(target=serve, args=[second, greet]).start()
serve(socket.create_server(("127.0.0.1", 7001), backlog=200), echo)
"#;

async fn start_servers(fixture: &Fixture, sandbox: &Sandbox) {
    sandbox.write_file("servers.py", SERVERS).await.unwrap();
    fixture.sh("python3 servers.py &");
    eventually_async("they listen", async || sandbox.connect(7001).await.is_ok()).await;
}

async fn assert_echoes(mut socket: impl AsyncRead + AsyncWrite + Unpin, sent: Vec<u8>) {
    socket.write_all(&sent).await.unwrap();
    socket.shutdown().await.unwrap();
    let mut echoed = Vec::new();
    socket.read_to_end(&mut echoed).await.unwrap();
    assert!(echoed == sent);
}

#[tokio::test]
async fn a_server_on_loopback_is_reached_without_a_network() {
    for fixture in Fixture::each_transport() {
        let fixture = fixture.with("network", "none");
        let sandbox = fixture.builder().open().await.unwrap();
        assert_eq!(sandbox.connect(7001).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        let mut command = fixture.staybox(["port", "0:7001"]).start();
        let address: SocketAddr = command.line().parse().unwrap();
        assert!(address.ip().is_loopback());
        let early = async { TcpStream::connect(address).await?.read_u8().await }.await;
        assert_eq!(early.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
        start_servers(&fixture, &sandbox).await;

        assert_echoes(sandbox.connect(7001).await.unwrap(), vec![7; 3 << 20]).await;
        let mut clients = JoinSet::new();
        for n in 0..100 {
            let socket = TcpStream::connect(address).await.unwrap();
            clients.spawn(assert_echoes(socket, vec![n; usize::from(n) * 2000]));
        }
        clients.join_all().await;

        let forwarder = sandbox.forward(0, 7002).await.unwrap();
        let mut socket = TcpStream::connect(forwarder.local_addr()).await.unwrap();
        let mut greeting = String::new();
        socket.read_to_string(&mut greeting).await.unwrap();
        assert_eq!(greeting, "hello");
        socket.write_all(b"still open").await.unwrap();
        drop(socket);
        let heard = async || sandbox.read_file("heard").await.is_ok_and(|it| it == b"still open");
        eventually_async("the server has heard it", heard).await;
        let closed = forwarder.local_addr();
        drop(forwarder);
        // Another test's child may hold a copy of the listener until it executes.
        eventually("the port is closed", || std::net::TcpStream::connect(closed).is_err());

        let taken = fixture.staybox(["port", &format!("{}:80", address.port())]).refuses();
        assert!(taken.contains(&format!("cannot listen on {address}")), "{taken}");
        command.signal(Signal::INT);
        let outcome = command.finish();
        assert_eq!(outcome.code, 130);
        assert_eq!(outcome.stderr.matches("nothing listens on port 7001").count(), 1);
    }
}

#[tokio::test]
async fn a_forwarder_outlives_its_container() {
    let fixture = Fixture::new();
    let sandbox = fixture.builder().open().await.unwrap();
    let forwarder = sandbox.forward(0, 7001).await.unwrap();
    fixture.remove_container(&sandbox.name());
    start_servers(&fixture, &fixture.builder().open().await.unwrap()).await;
    assert_echoes(TcpStream::connect(forwarder.local_addr()).await.unwrap(), vec![1]).await;
}
