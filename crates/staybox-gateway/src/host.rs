//! What a connection is meant for.

use std::fmt;
use std::net::Ipv4Addr;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// A host's name in lower case, which is safe in a URL and which nothing takes for an address.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct HostName(String);

impl HostName {
    /// The name, if it is one. A final dot is dropped.
    pub fn new(name: &str) -> Option<Self> {
        Self::from_labels(name.strip_suffix('.').unwrap_or(name).split('.').map(str::as_bytes))
    }

    pub(crate) fn from_labels<'a>(labels: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let is_label =
            |label: &&[u8]| (1..=MAX_LABEL).contains(&label.len()) && label.iter().all(is_plain);
        let labels: Vec<_> = labels.collect();
        let name = String::from_utf8(labels.join(&b'.')).ok()?.to_ascii_lowercase();
        // Resolvers and proxies read `127.1` and `0x7f000001` as addresses.
        let last = name.rsplit('.').next()?;
        let is_number = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        (labels.iter().all(is_label) && name.len() <= MAX_NAME && !is_number).then_some(Self(name))
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a subdomain of `domain`, at any depth.
    pub(crate) fn is_under(&self, domain: &str) -> bool {
        self.0.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
    }

    /// Whether this is Docker's or Podman's name for the machine that the sandbox runs on.
    pub(crate) fn is_host_alias(&self) -> bool {
        matches!(self.as_str(), "host.docker.internal" | "host.containers.internal")
    }
}

/// A server, as the sandbox named it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Host {
    Name(HostName),
    Address(Ipv4Addr),
}

impl Host {
    /// The host in a URL or a header, if it is one that can be reached.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Address).ok().or_else(|| HostName::new(text).map(Self::Name))
    }
}

/// One port of a server.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.as_str().fmt(formatter),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_spelling() {
        assert_eq!(HostName::new("My_Mirror-1.Example.COM.").unwrap().0, "my_mirror-1.example.com");
        assert_eq!(HostName::new("3dprinter").unwrap().0, "3dprinter");
    }

    #[test]
    fn what_could_be_read_as_something_else_is_no_name() {
        let (long_label, long_name) = ("a".repeat(64), "a.".repeat(127) + "a");
        let addresses = ["127.0.0.1", "127.1", "2130706433", "0X7F000001", "0177.0.0.0x1", "::1"];
        let texts = ["", ".", "a..b", "a b", "a\r\nb", "a\0", "a@b", "a/b", "a:1", "é.example"];
        for text in addresses.into_iter().chain(texts).chain([&*long_label, &*long_name]) {
            assert_eq!(HostName::new(text), None, "{text:?}");
        }
        assert_eq!(HostName::from_labels([&b"a.example"[..], b"com"].into_iter()), None);
        assert_eq!(HostName::from_labels([].into_iter()), None);
    }
}
