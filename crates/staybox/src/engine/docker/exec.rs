//! Runs a program in a container, and gives its stdin and stdout as plain streams.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::StatusCode;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, ReadBuf};

use super::act;
use super::client::{Client, Reply, Request, escape};
use crate::base::error::Result;
use crate::engine::Pipe;
use crate::model::container::Container;

/// A frame's header: its stream, three zeros, and its length in big-endian order.
const HEADER_BYTES: usize = 8;
const STDOUT: u8 = 1;
const MAX_COMPLAINT_BYTES: usize = 2048;

/// Gives the exec's id, as a path has it. The inner error is the engine's refusal.
pub(super) async fn prepare(
    client: &Client,
    container: &Container,
    argv: &[&str],
) -> Result<Result<String, Reply>> {
    let body = json!({
        "Cmd": argv,
        // The container's own working directory may have been deleted.
        "WorkingDir": "/",
        "AttachStdin": true,
        "AttachStdout": true,
        "AttachStderr": true,
    });
    let reply = client.call(act(container, "exec").json(&body)).await?;
    if !reply.is_ok() {
        return Ok(Err(reply));
    }
    let created: Value = reply.json("prepare an exec")?;
    Ok(Ok(escape(created["Id"].as_str().unwrap_or_default())))
}

/// The inner error is the engine's refusal.
pub(super) async fn open(
    client: &Client,
    container: &Container,
    argv: &[&str],
) -> Result<Result<Pipe, Reply>> {
    let id = match prepare(client, container, argv).await? {
        Ok(id) => id,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let request = Request::post(format!("/exec/{id}/start"));
    attach(client, request.json(&json!({ "Detach": false, "Tty": false }))).await
}

/// Makes a request whose connection then becomes a program's stdio.
pub(super) async fn attach(client: &Client, request: Request) -> Result<Result<Pipe, Reply>> {
    let request = request.header("connection", "Upgrade").header("upgrade", "tcp");
    client
        .in_time(async {
            let response = client.stream(request).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Err(client.collect(response).await?));
            }
            let stream = hyper::upgrade::on(response).await.map_err(|it| client.broke_off(it))?;
            let (frames, writer) = tokio::io::split(TokioIo::new(stream));
            let reader = Stdout { frames, demux: Demux::default() };
            Ok(Ok(Pipe { reader: Box::new(reader), writer: Box::new(writer) }))
        })
        .await
}

/// What came on stderr in these frames, which a container's log has too.
pub(super) fn complaint(frames: &[u8]) -> Option<String> {
    let mut demux = Demux::default();
    demux.strip(&mut frames.to_vec());
    demux.finish().err().map(|it| it.to_string())
}

/// An exec's stdout. If that ends without a byte, what came on stderr is the error.
struct Stdout<R> {
    frames: R,
    demux: Demux,
}

impl<R: AsyncRead + Unpin> AsyncRead for Stdout<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        while buf.filled().len() == start && buf.remaining() > 0 {
            ready!(Pin::new(&mut self.frames).poll_read(cx, buf))?;
            let read = &mut buf.filled_mut()[start..];
            if read.is_empty() {
                return Poll::Ready(self.demux.finish());
            }
            let kept = self.demux.strip(read);
            buf.set_filled(start + kept);
        }
        Poll::Ready(Ok(()))
    }
}

/// Takes the engine's framing off, in the reader's own buffer.
#[derive(Default)]
struct Demux {
    header: [u8; HEADER_BYTES],
    header_filled: usize,
    payload_left: usize,
    has_output: bool,
    complaint: Vec<u8>,
}

impl Demux {
    /// Moves the stdout in `bytes` to its front, and returns how much that is.
    fn strip(&mut self, bytes: &mut [u8]) -> usize {
        let (mut at, mut kept) = (0, 0);
        while at < bytes.len() {
            if self.payload_left == 0 {
                self.header[self.header_filled] = bytes[at];
                self.header_filled = (self.header_filled + 1) % HEADER_BYTES;
                if self.header_filled == 0 {
                    let [_, _, _, _, length @ ..] = self.header;
                    self.payload_left = u32::from_be_bytes(length) as usize;
                }
                at += 1;
                continue;
            }
            let length = self.payload_left.min(bytes.len() - at);
            if self.header[0] == STDOUT {
                bytes.copy_within(at..at + length, kept);
                kept += length;
                self.has_output = true;
            } else {
                let room = MAX_COMPLAINT_BYTES - self.complaint.len();
                self.complaint.extend(&bytes[at..at + length.min(room)]);
            }
            self.payload_left -= length;
            at += length;
        }
        kept
    }

    fn finish(&self) -> io::Result<()> {
        match String::from_utf8_lossy(&self.complaint).trim() {
            complaint if self.has_output || complaint.is_empty() => Ok(()),
            complaint => Err(io::Error::other(complaint)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tokio::io::AsyncReadExt;

    use super::*;

    fn frame(stream: u8, payload: &[u8]) -> Vec<u8> {
        [&[stream, 0, 0, 0], &(payload.len() as u32).to_be_bytes(), payload].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn stdout_comes_out_whole_however_the_frames_are_cut(
            frames in vec((1..=2_u8, vec(any::<u8>(), 0..300)), 0..20),
            cut in 1..400_usize,
        ) {
            let mut wire: Vec<u8> = frames.iter().flat_map(|(to, bytes)| frame(*to, bytes)).collect();
            let (mut demux, mut stdout) = (Demux::default(), Vec::<u8>::new());
            for piece in wire.chunks_mut(cut) {
                let kept = demux.strip(piece);
                stdout.extend(&piece[..kept]);
            }
            let sent = frames.into_iter().filter(|(to, _)| *to == STDOUT).flat_map(|(_, it)| it);
            prop_assert_eq!(stdout, sent.collect::<Vec<_>>());
            prop_assert!(demux.complaint.len() <= MAX_COMPLAINT_BYTES);
        }
    }

    #[tokio::test]
    async fn stderr_is_an_error_only_if_there_was_no_output() {
        async fn read(wire: Vec<u8>) -> io::Result<String> {
            let (mut stdout, mut text) =
                (Stdout { frames: &wire[..], demux: Demux::default() }, String::new());
            stdout.read_to_string(&mut text).await.map(|_| text)
        }
        let complaint = frame(2, b"exec format error\n");
        assert_eq!(read(complaint.clone()).await.unwrap_err().to_string(), "exec format error");
        assert_eq!(read([complaint, frame(1, b"hello")].concat()).await.unwrap(), "hello");
    }
}
