//! A pod's exec, as a pipe.
//!
//! `kube` has a relay of its own, but it sends 4 KiB at a time, and stops reading while it writes,
//! which can deadlock a command that streams both ways.

use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::core::{Request, Status};
use kube::{Client, Resource};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::cluster::Cluster;
use super::failure::Failure;
use super::manifest::CONTAINER;
use crate::engine::Pipe;

// Each message starts with the number of its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STATUS: u8 = 3;

const BUFFER_BYTES: usize = 256 << 10;
/// Load balancers in front of API servers commonly drop a connection that is silent for a minute.
const PING_AFTER: Duration = Duration::from_secs(25);

pub(super) async fn open(cluster: &Cluster, pod: &str, argv: &[&str]) -> Result<Pipe, Failure> {
    let params = &AttachParams::default().container(CONTAINER).stdin(true).stderr(false);
    let connect = |client: Client| async move {
        let pods = Request::new(Pod::url_path(&(), Some(client.default_namespace())));
        let request = pods.exec(pod, argv.iter().copied(), params);
        client.connect(request.map_err(kube::Error::BuildRequest)?).await
    };
    let connection = cluster.request(&format!("exec in pod {pod}"), connect).await?;
    let (sink, messages) = connection.into_stream().split();
    Ok(relay(sink, messages))
}

/// The connection is dropped when either direction ends, and that closes the process's stdin.
fn relay<E: Send>(
    sink: impl Sink<Message> + Send + Unpin + 'static,
    messages: impl Stream<Item = Result<Message, E>> + Send + Unpin + 'static,
) -> Pipe {
    let (writer, stdin) = duplex(BUFFER_BYTES);
    let (reader, stdout) = duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        tokio::select! {
            _ = send_input(stdin, sink) => {}
            _ = receive_output(messages, stdout) => {}
        }
    });
    Pipe { reader: Box::new(reader), writer: Box::new(writer) }
}

async fn send_input(mut stdin: DuplexStream, mut sink: impl Sink<Message> + Unpin) -> Option<()> {
    let mut buffer = vec![STDIN; 1 + BUFFER_BYTES];
    loop {
        let message = match timeout(PING_AFTER, stdin.read(&mut buffer[1..])).await {
            Ok(Ok(0) | Err(_)) => return sink.close().await.ok(),
            Ok(Ok(count)) => Message::binary(buffer[..=count].to_vec()),
            Err(_) => Message::Ping(Vec::new().into()),
        };
        sink.send(message).await.ok()?;
    }
}

async fn receive_output<E>(
    mut messages: impl Stream<Item = Result<Message, E>> + Unpin,
    mut stdout: DuplexStream,
) -> Option<()> {
    let mut has_spoken = false;
    loop {
        let Message::Binary(bytes) = messages.next().await?.ok()? else { continue };
        match bytes.split_first() {
            Some((&STDOUT, output)) => {
                has_spoken |= !output.is_empty();
                stdout.write_all(output).await.ok()?;
            }
            // Why it could not be launched arrives as its output, as on other engines.
            Some((&STATUS, status)) if !status.is_empty() => {
                let status: Status = serde_json::from_slice(status).ok().filter(|_| !has_spoken)?;
                return stdout.write_all(status.message.as_bytes()).await.ok();
            }
            _ => {}
        }
    }
}
