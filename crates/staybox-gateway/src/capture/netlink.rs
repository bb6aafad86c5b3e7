//! Just enough netlink to send a few fixed requests.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with,
};

const HEADER: usize = 16;

/// A request, whose `body` is its family's fixed header and then attributes.
pub fn message(kind: u16, flags: i32, body: &[Vec<u8>]) -> Vec<u8> {
    let body = body.concat();
    let length = (HEADER + body.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | flags) as u16;
    let sequence_and_sender = [0; 8];
    [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &sequence_and_sender,
        &body,
    ]
    .concat()
}

pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len() as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

/// Has the kernel carry the messages out, and returns the socket that they went by.
pub fn request(protocol: Option<Protocol>, messages: &[Vec<u8>]) -> io::Result<OwnedFd> {
    let socket =
        socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    send(&socket, &messages.concat(), SendFlags::empty())?;
    // The work is done when `send` returns, and only a failure is answered.
    let mut reply = [0; HEADER + 4];
    match recv(&socket, &mut reply, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN) => Ok(socket),
        Err(errno) => Err(errno.into()),
        Ok(_) => {
            let [.., a, b, c, d] = reply;
            Err(io::Error::from_raw_os_error(-i32::from_ne_bytes([a, b, c, d])))
        }
    }
}
