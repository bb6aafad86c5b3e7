//! A sandbox's network. Unless it is the host's, it has no device but its loopback.

use std::os::fd::{AsFd, OwnedFd};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketType};
use staybox_gateway::{Capture, Policy, RESOLV_CONF};

use super::sys;
use crate::api::failure::Context;
use crate::api::{Failure, FailureKind, Network, Result};

/// Sets it up from the inside, and gives what [`serve`] needs.
pub fn prepare(network: Network) -> Result<Vec<OwnedFd>> {
    if network == Network::Host {
        return Ok(Vec::new());
    }
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None);
    let socket = socket.context("make a socket")?;
    sys::bring_up(socket.as_fd(), c"lo").context("bring up the sandbox's loopback")?;
    // As under Docker, low ports and `ping` need no capability. Both ends must be mapped groups.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let _ = ["0 2147483647", "0 65535", "0 0"]
        .iter()
        .any(|groups| fs::write("/proc/sys/net/ipv4/ping_group_range", groups).is_ok());
    if network == Network::None {
        return Ok(Vec::new());
    }
    let capture = Capture::install();
    let capture = capture.map_err(|it| Failure::new(FailureKind::Unsupported, it.to_string()))?;
    Ok(if network == Network::Gateway { capture.into_fds().into() } else { vec![capture.vacate()] })
}

/// Serves it from a thread of the monitor's, which must not fork after this.
pub fn serve(network: Network, descriptors: Vec<OwnedFd>) -> Result<()> {
    if network != Network::Gateway {
        // A redirect's descriptor is held for as long as the monitor lives.
        std::mem::forget(descriptors);
        return Ok(());
    }
    let descriptors = descriptors.try_into().map_err(|_| io::Error::other("its sockets are lost"));
    descriptors
        .and_then(|it| staybox_gateway::spawn(Capture::from_fds(it), Policy::public()))
        .context("start the gateway")
}

/// The text of `/etc/resolv.conf`, where the network has a name server of its own.
pub fn own_resolver(network: Network) -> Option<&'static str> {
    matches!(network, Network::Gateway | Network::Redirected).then_some(RESOLV_CONF)
}
