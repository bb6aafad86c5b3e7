//! Rules and secrets, as a user writes them. Pure.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::host::HostName;

pub const HTTP_PORT: u16 = 80;
pub const HTTPS_PORT: u16 = 443;
const ALL_PORTS: RangeInclusive<u16> = 1..=u16::MAX;

/// All that a sandbox is given, as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Each as [`Rule::parse`] takes it.
    pub allow: Vec<String>,
    /// Each as [`Secret::parse`] takes it.
    pub secrets: Vec<String>,
}

/// The servers that a rule is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hosts {
    /// Every public address, by any name or none.
    Public,
    /// This name, wherever it leads.
    Name(HostName),
    /// The names below this one, where they lead to a public address.
    Subdomains(HostName),
    /// These addresses, by no name or by one that another rule lets the sandbox look up.
    Range(IpNet),
}

/// Allows some ports of some servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The servers.
    pub hosts: Hosts,
    /// Their ports.
    pub ports: RangeInclusive<u16>,
}

/// How to write it instead. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadRule(pub &'static str);

impl Rule {
    /// What `HOST[:PORT]` stands for: a rule for each range of ports.
    pub fn parse(text: &str) -> Result<Vec<Self>, BadRule> {
        if text.contains("://") {
            return Err(BadRule("give only the host, and its port if that is not 80 or 443"));
        }
        // An IPv6 address that has a port is in brackets.
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
            _ => (text, None),
        };
        let hosts = hosts(host)?;
        let ranges = match port {
            Some(port) => vec![ports(port).ok_or(BadRule(
                "a port is from 1 to 65535, a range such as 8000-8100, or `*` for all",
            ))?],
            None if hosts == Hosts::Public => vec![ALL_PORTS],
            None => vec![HTTP_PORT..=HTTP_PORT, HTTPS_PORT..=HTTPS_PORT],
        };
        Ok(ranges.into_iter().map(|ports| Self { hosts: hosts.clone(), ports }).collect())
    }

    /// Whether it names this host, exactly or by a wildcard.
    pub(crate) fn names(&self, name: &HostName) -> bool {
        match &self.hosts {
            Hosts::Name(allowed) => allowed == name,
            Hosts::Subdomains(domain) => name.is_under(domain.as_str()),
            Hosts::Public | Hosts::Range(_) => false,
        }
    }
}

fn hosts(text: &str) -> Result<Hosts, BadRule> {
    const OWN: BadRule =
        BadRule("a sandbox has a loopback of its own; this machine's is host.docker.internal:PORT");
    let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    if let Ok(range) = bare.parse().or_else(|_| bare.parse::<IpAddr>().map(IpNet::from)) {
        return if range.addr().is_loopback() { Err(OWN) } else { Ok(Hosts::Range(range)) };
    }
    let name = |text| {
        HostName::new(text).ok_or(BadRule(
            "write an ASCII name such as example.com or *.example.com, an address, or a range \
             such as 10.0.0.0/8",
        ))
    };
    match text.strip_prefix("*.") {
        Some(domain) => name(domain).map(Hosts::Subdomains),
        None if text == "@public" => Ok(Hosts::Public),
        None if text == "*" => Err(BadRule("`@public` stands for every public address")),
        None if text.eq_ignore_ascii_case("localhost") => Err(OWN),
        None => name(text).map(Hosts::Name),
    }
}

fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    if text == "*" {
        return Some(ALL_PORTS);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (1..=last).contains(&first).then_some(first..=last)
}

/// A variable whose value some servers get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// The variable's name.
    pub name: String,
    /// The servers.
    pub rules: Vec<Rule>,
}

impl Secret {
    /// What `NAME@HOST[:PORT]` stands for.
    pub fn parse(text: &str) -> Result<Self, BadRule> {
        const FORM: BadRule = BadRule(
            "write NAME@HOST, such as GH_TOKEN@github.com; the value comes from your variable NAME",
        );
        let (name, host) = text.split_once('@').ok_or(FORM)?;
        let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        if !is_plain || !name.starts_with(|it: char| !it.is_ascii_digit()) {
            return Err(FORM);
        }
        let rules = Rule::parse(host)?;
        if rules.iter().any(|it| matches!(it.hosts, Hosts::Public | Hosts::Range(_))) {
            return Err(BadRule("a secret is for a host's name, which its certificate must have"));
        }
        Ok(Self { name: name.to_owned(), rules })
    }

    /// What commands get in place of the value. It is the same for ever, so a file may keep it.
    pub fn placeholder(&self) -> String {
        format!("staybox-secret-{}-placeholder", self.name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn each_form_has_its_hosts_and_ports() {
        let name = || HostName::new("example.com").unwrap();
        let range = |text: &str| Hosts::Range(text.parse().unwrap());
        for (text, hosts, ports) in [
            ("Example.com.", Hosts::Name(name()), vec![80..=80, 443..=443]),
            ("*.example.com:22", Hosts::Subdomains(name()), vec![22..=22]),
            ("10.0.0.0/8:8000-8100", range("10.0.0.0/8"), vec![8000..=8100]),
            ("10.1.2.3:*", range("10.1.2.3/32"), vec![ALL_PORTS]),
            ("fd00::/8", range("fd00::/8"), vec![80..=80, 443..=443]),
            ("[fd00::1]:5432", range("fd00::1/128"), vec![5432..=5432]),
            ("@public", Hosts::Public, vec![ALL_PORTS]),
            ("@public:443", Hosts::Public, vec![443..=443]),
        ] {
            let expected = ports.into_iter().map(|ports| Rule { hosts: hosts.clone(), ports });
            assert_eq!(Rule::parse(text), Ok(expected.collect()), "{text}");
        }
    }

    #[test]
    fn what_is_unclear_allows_nothing() {
        let texts = "* *. a.*.com *example.com a.com: a.com:0 a.com:9-8 a.com:65536 a.com/path \
            https://a.com user@a.com 127.0.0.1:80 ::1 localhost 10.1 10.0.0.0/33 @other é.com";
        for text in texts.split_whitespace().chain([""]) {
            assert!(Rule::parse(text).is_err(), "{text}");
        }
        for text in ["A", "@a.com", "A=value@a.com", "1A@a.com", "A@10.0.0.1", "A@@public", "A@"] {
            assert!(Secret::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn only_a_rule_that_says_so_opens_every_public_address(text in "[a1@*.:/\\[\\]é-]{0,12}") {
            for rule in Rule::parse(&text).unwrap_or_default() {
                prop_assert!(rule.hosts != Hosts::Public && !rule.ports.contains(&0));
            }
        }
    }
}
