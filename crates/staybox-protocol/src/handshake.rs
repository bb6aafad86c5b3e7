//! The first frame in each direction.
//!
//! The guest speaks first. A connect can succeed into the backlog of a guest that is paused or
//! about to exit, so the host sends nothing until it has been greeted.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::frame::{Frame, WireError, read_frame, write_frame};
use crate::message::{IdlePolicy, decode, encode};

/// The protocol version that this build speaks.
pub const VERSION: u16 = 3;
/// The first version that knows [`Role::Gateway`].
pub const KNOWS_GATEWAYS: u16 = 3;

/// The guest's greeting. Unlike other messages, a hello may gain fields at its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuestHello {
    /// The guest's [`VERSION`].
    pub version: u16,
    /// Random, and new each time that the guest starts.
    pub boot: u64,
}

/// The host's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostHello {
    /// The host's [`VERSION`].
    pub version: u16,
    /// Why the host has come.
    pub role: Role,
}

/// What a connection means for the sandbox's lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It only looks. The guest stays up meanwhile, but its idle time keeps counting.
    Observer,
    /// It uses the sandbox, and its policy replaces the guest's.
    User(IdlePolicy),
    /// It owns an ephemeral sandbox, whose guest exits when this connection ends.
    Owner,
    /// It carries the sandbox's network, and does not keep the guest up.
    Gateway,
}

/// Sends a hello.
pub async fn write_hello(
    writer: &mut (impl AsyncWrite + Unpin),
    hello: &impl Serialize,
) -> Result<(), WireError> {
    let frame = Frame { stream: 0, kind: Frame::HELLO, payload: encode(hello) };
    Ok(write_frame(writer, &frame).await?)
}

/// Reads a hello, and nothing beyond it. The caller sets the deadline.
pub async fn read_hello<T: DeserializeOwned>(
    reader: &mut (impl AsyncRead + Unpin),
) -> Result<T, WireError> {
    let mut length = [0; 4];
    reader.read_exact(&mut length).await?;
    // A hello is short, so text shows at once in the high bytes of the length.
    if length[2..] != [0, 0] {
        let mut text = length.to_vec();
        text.reserve(512);
        reader.read_buf(&mut text).await?;
        return Err(WireError::NotAGuest(String::from_utf8_lossy(&text).trim().to_owned()));
    }
    match read_frame(&mut length.as_slice().chain(reader)).await? {
        Frame { stream: 0, kind: Frame::HELLO, payload } => decode(&payload),
        _ => Err(WireError::Violation("the first frame is not a hello")),
    }
}
