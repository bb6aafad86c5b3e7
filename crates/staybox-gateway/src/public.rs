//! Which addresses and names belong to the internet at large.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

use crate::host::{Host, HostName};

const NOT_PUBLIC_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // "this network", which Linux takes for loopback
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carriers' NAT, and overlay networks
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's agent on the hypervisor
    v4([169, 254, 0, 0], 16),   // link-local, with most clouds' metadata
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking, and our made-up addresses
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4, which wraps any IPv4 address
    v6(0x3fff, 0, 20),     // documentation
];
/// A network with only IPv6 reaches an IPv4 address by appending it to this.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

const LOCAL_DOMAINS: [&str; 9] =
    ["localhost", "localdomain", "local", "internal", "arpa", "lan", "home", "corp", "svc"];

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

/// Whether the address is routed on the internet.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address)
                && !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// Whether the name could be a public one, for when its addresses cannot be known.
pub fn may_be_public(name: &HostName) -> bool {
    name.as_str().contains('.') && !LOCAL_DOMAINS.iter().any(|domain| name.is_under(domain))
}

/// Whether it is one of the places where a cloud gives a machine its credentials.
pub fn is_metadata_service(host: &Host) -> bool {
    const OUTSIDE_LINK_LOCAL: [[u8; 4]; 3] =
        [[100, 100, 100, 200], [168, 63, 129, 16], [192, 0, 0, 192]];
    match host {
        Host::Address(it) => it.is_link_local() || OUTSIDE_LINK_LOCAL.contains(&it.octets()),
        Host::Name(it) => {
            matches!(it.as_str().split('.').next(), Some("metadata" | "instance-data"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metadata_service_is_known_by_name_and_by_address() {
        let is_one = |text| is_metadata_service(&Host::parse(text).unwrap());
        let known = ["metadata.google.internal", "instance-data", "169.254.170.2", "168.63.129.16"];
        assert_eq!(known.map(is_one), [true; 4]);
        assert_eq!(["mirror.internal", "10.0.0.1"].map(is_one), [false; 2]);
    }

    #[test]
    fn the_neighbours_of_private_ranges_are_public() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
            128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255
            192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200:: 2a00::1
            ::ffff:11.0.0.1 64:ff9b::11.0.0.1";
        for address in addresses.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn no_spelling_of_a_local_address_is_public() {
        let addresses = "0.0.0.0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255
            127.0.0.1 127.255.255.255 168.63.129.16 169.254.0.0 169.254.169.254 172.16.0.0
            172.31.255.255 192.0.0.192 192.168.0.1 198.18.0.1 198.19.255.255 224.0.0.1 240.0.0.1
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.169.254
            64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: fc00::1 fd00:ec2::254
            fe80::1 fec0::1 ff02::1";
        for address in addresses.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }
}
