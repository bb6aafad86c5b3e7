//! What a sandbox may reach. Pure.

use std::net::IpAddr;

use crate::host::{Host, HostName, Target};
use crate::public::{is_public, may_be_public};
use crate::rule::{BadRule, HTTP_PORT, HTTPS_PORT, Hosts, Rule, Rules, Secret};

/// A rule with more ports than this is taken to mean the usual ones, where each needs a socket.
const FEW_PORTS: usize = 16;
const USUAL_PORTS: [u16; 3] = [22, HTTP_PORT, HTTPS_PORT];

/// Allows what any of its rules does, and nothing else.
#[derive(Clone, Debug)]
pub struct Policy {
    rules: Vec<Rule>,
    pub(crate) secrets: Vec<Secret>,
}

impl Policy {
    /// The policy with these rules.
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { rules, secrets: Vec::new() }
    }

    /// The policy that a user wrote. A secret's servers are allowed.
    pub fn parse(Rules { allow, secrets }: &Rules) -> Result<Self, BadRule> {
        let allowed = allow.iter().map(|it| Rule::parse(it)).collect::<Result<Vec<_>, _>>()?;
        let secrets = secrets.iter().map(|it| Secret::parse(it)).collect::<Result<Vec<_>, _>>()?;
        let rules = allowed.into_iter().chain(secrets.iter().map(|it| it.rules.clone()));
        Ok(Self { rules: rules.flatten().collect(), secrets })
    }

    /// Every port of every public address.
    pub fn public() -> Self {
        Self::new(vec![Rule { hosts: Hosts::Public, ports: 1..=u16::MAX }])
    }

    /// Whether the name may be looked up, which tells it to the name's owner.
    pub(crate) fn allows_lookup(&self, name: &HostName) -> bool {
        self.hosts(None).any(|hosts| match hosts {
            Hosts::Public => true,
            Hosts::Name(allowed) => allowed == name,
            Hosts::Subdomains(domain) => name.is_under(domain.as_str()),
            Hosts::Range(_) => false,
        })
    }

    /// Whether `host` may be reached at `address`, on `port` or, with none given, on any.
    ///
    /// There is no address for a name that only the host's proxy can resolve.
    pub(crate) fn allows(&self, host: &Host, address: Option<IpAddr>, port: Option<u16>) -> bool {
        let name = match host {
            Host::Name(name) if !self.allows_lookup(name) => return false,
            Host::Name(name) => Some(name),
            // In a sandbox these mean the sandbox, and here they would mean the host.
            Host::Address(own) if own.is_loopback() || own.is_unspecified() => return false,
            Host::Address(_) => None,
        };
        let is_public = address.map_or_else(|| name.is_some_and(may_be_public), is_public);
        self.hosts(port).any(|hosts| match hosts {
            Hosts::Name(allowed) => name == Some(allowed),
            _ if name.is_some_and(HostName::is_host_alias) => false,
            Hosts::Public => is_public,
            Hosts::Subdomains(domain) => {
                is_public && name.is_some_and(|name| name.is_under(domain.as_str()))
            }
            Hosts::Range(range) => address.is_some_and(|it| range.contains(&it.to_canonical())),
        })
    }

    /// Whether the sandbox could go to all of these addresses by any name, so that the one which it
    /// gives the server does not matter.
    pub(crate) fn allows_any_name(&self, target: &Target, addresses: &[IpAddr]) -> bool {
        let covers = |address: Option<IpAddr>| {
            self.hosts(Some(target.port)).any(|hosts| match hosts {
                Hosts::Public => address.is_none_or(is_public),
                Hosts::Range(range) => address.is_some_and(|it| range.contains(&it.to_canonical())),
                Hosts::Name(_) | Hosts::Subdomains(_) => false,
            })
        };
        if addresses.is_empty() {
            covers(None)
        } else {
            addresses.iter().all(|&it| covers(Some(it)))
        }
    }

    /// Whether a rule for this port has the name, wherever that may lead.
    pub(crate) fn has_name(&self, name: &HostName, port: Option<u16>) -> bool {
        self.rules_for(name).any(|rule| port.is_none_or(|port| rule.ports.contains(&port)))
    }

    /// The ports at which to expect a connection to this name.
    pub(crate) fn likely_ports(&self, name: &HostName) -> Vec<u16> {
        let of_rule = |Rule { ports, .. }: &Rule| match ports.len() {
            ..=FEW_PORTS => ports.clone().collect(),
            _ => Vec::from_iter(USUAL_PORTS.into_iter().filter(|port| ports.contains(port))),
        };
        let ranges = self.rules.iter().filter(|rule| matches!(rule.hosts, Hosts::Range(_)));
        self.rules_for(name).chain(ranges).flat_map(of_rule).collect()
    }

    /// The secrets that this server gets.
    pub(crate) fn secrets_for(&self, target: &Target) -> impl Iterator<Item = &Secret> {
        let Target { host, port } = target;
        let covers = move |rule: &Rule| {
            rule.ports.contains(port) && matches!(host, Host::Name(name) if rule.names(name))
        };
        self.secrets.iter().filter(move |secret| secret.rules.iter().any(covers))
    }

    fn rules_for(&self, name: &HostName) -> impl Iterator<Item = &Rule> {
        let is_public = |rule: &Rule| rule.hosts == Hosts::Public && !name.is_host_alias();
        self.rules.iter().filter(move |rule| is_public(rule) || rule.names(name))
    }

    fn hosts(&self, port: Option<u16>) -> impl Iterator<Item = &Hosts> {
        let rules = self.rules.iter();
        rules
            .filter(move |rule| port.is_none_or(|port| rule.ports.contains(&port)))
            .map(|rule| &rule.hosts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC: &str = "11.0.0.1";
    const LOCAL: [&str; 5] = ["127.0.0.1", "10.1.2.3", "169.254.169.254", "::1", "::ffff:10.1.2.3"];

    fn name(text: &str) -> HostName {
        HostName::new(text).unwrap()
    }

    fn on_443(hosts: impl IntoIterator<Item = Hosts>) -> Policy {
        Policy::new(hosts.into_iter().map(|hosts| Rule { hosts, ports: 443..=443 }).collect())
    }

    fn range(text: &str) -> Hosts {
        Hosts::Range(text.parse().unwrap())
    }

    fn by_name(policy: &Policy, text: &str, address: &str) -> bool {
        policy.allows(&Host::Name(name(text)), Some(address.parse().unwrap()), Some(443))
    }

    fn by_address(policy: &Policy, address: &str) -> bool {
        let host = Host::Address(address.parse().unwrap());
        policy.allows(&host, Some(address.parse().unwrap()), Some(443))
    }

    #[test]
    fn the_default_is_public_addresses_only() {
        let policy = Policy::public();
        assert!(by_address(&policy, PUBLIC) && by_name(&policy, "example.com", PUBLIC));
        for address in LOCAL {
            assert!(!by_name(&policy, "example.com", address), "{address}");
        }
        for address in ["10.1.2.3", "169.254.169.254", "127.0.0.1", "0.0.0.0"] {
            assert!(!by_address(&policy, address), "{address}");
        }
    }

    #[test]
    fn an_exact_name_may_lead_anywhere_and_a_wildcard_only_to_the_public() {
        let policy =
            on_443([Hosts::Name(name("mirror.test")), Hosts::Subdomains(name("example.com"))]);
        assert!(by_name(&policy, "a.b.example.com", PUBLIC));
        for address in LOCAL {
            assert!(by_name(&policy, "mirror.test", address), "{address}");
            assert!(!by_name(&policy, "a.example.com", address), "{address}");
        }
        assert!(!by_address(&policy, PUBLIC));
    }

    #[test]
    fn a_name_that_no_rule_covers_is_not_even_looked_up() {
        let names = [Hosts::Name(name("mirror.test")), Hosts::Subdomains(name("example.com"))];
        let policy = on_443(names.into_iter().chain([range("0.0.0.0/0")]));
        for text in ["example.com", "notexample.com", "example.com.test", "a.mirror.test"] {
            assert!(!policy.allows_lookup(&name(text)), "{text}");
            assert!(!by_name(&policy, text, PUBLIC), "{text}");
        }
    }

    #[test]
    fn a_range_opens_its_addresses_by_any_allowed_name() {
        let policy = on_443([Hosts::Public, range("10.1.0.0/16")]);
        assert!(by_address(&policy, "10.1.2.3") && !by_address(&policy, "10.2.0.1"));
        assert!(by_name(&policy, "mirror.test", "10.1.2.3"));
        assert!(by_name(&policy, "mirror.test", "::ffff:10.1.2.3"));
    }

    #[test]
    fn a_rule_opens_only_its_ports() {
        let policy = on_443([Hosts::Name(name("example.com"))]);
        let allows = |port| policy.allows(&Host::Name(name("example.com")), None, port);
        assert_eq!([Some(443), Some(22), None].map(allows), [true, false, true]);
    }

    #[test]
    fn the_host_is_reached_only_by_a_rule_that_names_it() {
        let alias = "host.docker.internal";
        let broad =
            on_443([Hosts::Public, Hosts::Subdomains(name("internal")), range("0.0.0.0/0")]);
        assert!(!by_name(&broad, alias, "127.0.0.1") && !by_address(&broad, "127.0.0.1"));
        assert!(by_name(&on_443([Hosts::Name(name(alias))]), alias, "127.0.0.1"));
    }

    fn written(allow: &[&str], secrets: &[&str]) -> Policy {
        let [allow, secrets] = [allow, secrets].map(|it| it.iter().map(|&it| it.into()).collect());
        Policy::parse(&Rules { allow, secrets }).unwrap()
    }

    #[test]
    fn a_secret_is_for_its_hosts_and_ports_alone() {
        let policy = written(&["@public"], &["A@a.test", "B@*.a.test:8443"]);
        let of = |host, port| {
            let target = Target { host: Host::Name(name(host)), port };
            Vec::from_iter(policy.secrets_for(&target).map(|it| it.name.clone())).concat()
        };
        assert_eq!([of("a.test", 443), of("x.a.test", 8443)], ["A", "B"]);
        assert_eq!([of("a.test", 8443), of("x.a.test", 443), of("xa.test", 443)], ["", "", ""]);
        assert!(by_name(&written(&[], &["A@a.test"]), "a.test", PUBLIC));
    }

    #[test]
    fn a_name_matters_unless_the_address_is_open_anyway() {
        let target = Target { host: Host::Name(name("a.test")), port: 443 };
        let is_open = |rule, address: &str| {
            written(&["a.test", rule], &[]).allows_any_name(&target, &[address.parse().unwrap()])
        };
        assert!(is_open("@public", PUBLIC) && is_open("10.0.0.0/8", "10.1.2.3"));
        assert!(!is_open("@public", "10.1.2.3") && !is_open("@public:22", PUBLIC));
    }

    #[test]
    fn a_proxy_is_not_asked_for_names_that_are_plainly_local() {
        let allows = |text| Policy::public().allows(&Host::Name(name(text)), None, Some(80));
        assert!(allows("example.com"));
        for text in ["localhost", "a.localhost", "wiki", "printer.local", "metadata.cloud.internal"]
        {
            assert!(!allows(text), "{text}");
        }
    }
}
