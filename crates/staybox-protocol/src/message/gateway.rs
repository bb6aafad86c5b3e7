//! What a sandbox's gateway asks of the guest. The guest decides nothing: it only lends sockets.

use serde::{Deserialize, Serialize};

/// An IPv4 address and a port.
pub type Endpoint = ([u8; 4], u16);

/// One part of the gateway's work in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GatewayRequest {
    /// Takes the place of any earlier gateway. Answered by `Done`; the guest closes the stream when
    /// a later one does the same.
    Claim,
    /// Tells programs where the network is, in place of any earlier word. Answered by `Done`.
    Configure {
        /// For every command, over the image's.
        variables: Vec<(Vec<u8>, Vec<u8>)>,
        /// The text of `/etc/resolv.conf`, or empty to leave it.
        resolver: Vec<u8>,
        /// A certificate to put in `layout::CERTIFICATES` with the image's, or empty for none.
        authority: Vec<u8>,
    },
    /// Binds a socket. If it is sent through `layout::GATEWAY_HANDOFF_NAME`, the answer is `Done`.
    /// If not, it is `Started`, and the guest serves it until the stream closes: it says `Started`
    /// again for each connection, or relays each datagram behind its peer's port, in big-endian
    /// order, and address.
    Bind {
        /// Where.
        endpoint: Endpoint,
        /// Whether it is for UDP, not TCP.
        datagrams: bool,
        /// Whether to try to send it.
        hand_over: bool,
    },
    /// Takes a connection that was announced. Answered by `Destination`; then data flows both ways,
    /// and an end of data is a half-close.
    Accept,
}
