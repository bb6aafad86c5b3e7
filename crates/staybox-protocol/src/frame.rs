//! Frames: a nine-byte header (payload length, stream id, kind), then the payload.

use std::io::{self, IoSlice};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The largest payload of one frame, and so the largest request.
pub const MAX_PAYLOAD: usize = 8 << 20;
const HEADER: usize = 9;

/// One frame. Its fields are public so that tests can play a peer that breaks the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The stream that it belongs to; 0 is the connection itself.
    pub stream: u32,
    /// One of the constants of this type.
    pub kind: u8,
    /// What `kind` says it is.
    pub payload: Vec<u8>,
}

impl Frame {
    /// The first frame in each direction.
    pub const HELLO: u8 = 0;
    /// Host to guest: opens a stream with a `Request`.
    pub const OPEN: u8 = 1;
    /// Bytes of stdin, stdout, a file or a socket.
    pub const DATA: u8 = 2;
    /// Bytes of stderr.
    pub const STDERR: u8 = 3;
    /// The sender has no more data.
    pub const EOF: u8 = 4;
    /// Guest to host: a `Reply`, in order with the data.
    pub const REPLY: u8 = 5;
    /// Host to guest: a `Control`, ahead of any data that waits.
    pub const CONTROL: u8 = 6;
    /// The receiver has consumed this much (a little-endian `u32`), so that more may be sent.
    pub const CREDIT: u8 = 7;
    /// The sender is done with the stream. From the host, it cancels the request.
    pub const CLOSE: u8 = 8;
    /// Host to guest: are you there?
    pub const PING: u8 = 9;
    /// The answer to a ping.
    pub const PONG: u8 = 10;
    /// From the guest, bytes to throw away. The host answers each with an empty one.
    pub const FILLER: u8 = 11;

    pub(crate) fn empty(stream: u32, kind: u8) -> Self {
        Self { stream, kind, payload: Vec::new() }
    }

    fn header(&self) -> [u8; HEADER] {
        let mut header = [self.kind; HEADER];
        header[..4].copy_from_slice(&(self.payload.len() as u32).to_le_bytes());
        header[4..8].copy_from_slice(&self.stream.to_le_bytes());
        header
    }
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The peer went away.
    #[error("the connection was closed")]
    Closed,
    /// The peer stopped answering.
    #[error("the other side stopped answering")]
    Silent,
    /// The peer broke the protocol.
    #[error("protocol violation: {0}")]
    Violation(&'static str),
    /// Something other than a guest answered. This is the start of what it said: an engine
    /// reports a failed exec as output.
    #[error("expected a hello, but got: {0}")]
    NotAGuest(String),
}

impl From<io::Error> for WireError {
    fn from(_: io::Error) -> Self {
        // A reset, a broken pipe and an early end all mean the same to both sides.
        Self::Closed
    }
}

/// Reads one frame, allocating no more than [`MAX_PAYLOAD`].
pub async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> Result<Frame, WireError> {
    let mut header = [0; HEADER];
    reader.read_exact(&mut header).await?;
    let [l0, l1, l2, l3, s0, s1, s2, s3, kind] = header;
    let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
    if length > MAX_PAYLOAD {
        return Err(WireError::Violation("a frame is over the size limit"));
    }
    let mut payload = Vec::with_capacity(length);
    let mut body = reader.take(length as u64);
    while payload.len() < length {
        if body.read_buf(&mut payload).await? == 0 {
            return Err(WireError::Closed);
        }
    }
    Ok(Frame { stream: u32::from_le_bytes([s0, s1, s2, s3]), kind, payload })
}

/// Writes one frame, and flushes.
pub async fn write_frame(writer: &mut (impl AsyncWrite + Unpin), frame: &Frame) -> io::Result<()> {
    write_frames(writer, [frame]).await
}

/// Writes frames with as few system calls as the transport allows, and flushes.
pub(crate) async fn write_frames<'a>(
    writer: &mut (impl AsyncWrite + Unpin),
    frames: impl IntoIterator<Item = &'a Frame>,
) -> io::Result<()> {
    let parts: Vec<_> = frames.into_iter().map(|frame| (frame.header(), &frame.payload)).collect();
    let mut slices: Vec<_> =
        parts.iter().flat_map(|(head, body)| [IoSlice::new(head), IoSlice::new(body)]).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match writer.write_vectored(rest).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut rest, written),
        }
    }
    writer.flush().await
}
