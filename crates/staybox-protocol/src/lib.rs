//! The wire protocol between staybox and the guest in a sandbox.
//!
//! This crate is an implementation detail of `staybox`: its Rust interface may change in any
//! release, but the bytes on the wire may not, since a new host must serve an old running guest.
//!
//! A connection starts with the guest's [`GuestHello`], which the host answers with a
//! [`HostHello`]. From then on the host opens [`Stream`]s, each with one [`Request`].
//!
//! # Changing the protocol
//!
//! Messages are encoded with postcard, which has no field tags. So a released type never gains,
//! loses or reorders a field, and an enum only grows at its end. Raise [`VERSION`] with each
//! addition, and use the addition only with a peer whose hello carries that version or later.

mod connection;
mod flow;
mod frame;
mod handshake;
pub mod layout;
mod message;
mod mux;
mod relay;
mod stream;
pub mod tree;

pub use connection::MAX_STREAMS;
pub use flow::{CHUNK, Closed};
pub use frame::{Frame, MAX_PAYLOAD, WireError, read_frame, write_frame};
pub use handshake::{
    GuestHello, HostHello, KNOWS_GATEWAYS, Role, VERSION, read_hello, write_hello,
};
pub use message::*;
pub use mux::{Acceptor, Opener, Prober, guest_end, host_end};
pub use relay::{Incoming, relay};
pub use stream::{Channel, Controls, Inbox, Item, Sender, Stream};
