//! Does what these commands would:
//!
//! ```text
//! ip link set lo up
//! ip address add SANDBOX/32 dev lo
//! ip route add default dev lo src SANDBOX
//! ```

use std::io;
use std::net::Ipv4Addr;

use libc::{
    IFA_LOCAL, NLM_F_CREATE, RT_SCOPE_LINK, RT_SCOPE_UNIVERSE, RT_TABLE_MAIN, RTA_OIF, RTA_PREFSRC,
    RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTN_UNICAST, RTPROT_BOOT,
};

use super::netlink::{attribute, message, request};

/// The loopback device's index, in every namespace.
const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
const INET: u8 = libc::AF_INET as u8;

pub fn everything_to_loopback(sandbox: Ipv4Addr) -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // struct ifinfomsg: family and type, index, flags, and which flags to change.
    let link = [[[0; 4], LOOPBACK, up, up].concat()];
    let address = [
        // struct ifaddrmsg: family, prefix length, flags, scope, index.
        [[INET, 32, 0, RT_SCOPE_UNIVERSE], LOOPBACK].concat(),
        attribute(IFA_LOCAL, &sandbox.octets()),
    ];
    let route = [
        // struct rtmsg: family, two prefix lengths, TOS, table, origin, scope, type, flags.
        [[INET, 0, 0, 0], [RT_TABLE_MAIN, RTPROT_BOOT, RT_SCOPE_LINK, RTN_UNICAST], [0; 4]]
            .concat(),
        attribute(RTA_OIF, &LOOPBACK),
        attribute(RTA_PREFSRC, &sandbox.octets()),
    ];
    let messages = [
        message(RTM_NEWLINK, 0, &link),
        message(RTM_NEWADDR, NLM_F_CREATE, &address),
        message(RTM_NEWROUTE, NLM_F_CREATE, &route),
    ];
    // NETLINK_ROUTE is the default protocol.
    request(None, &messages).map(drop)
}
