//! A rule is refused, or names only what a sandbox may be given.

#![no_main]

use staybox_gateway::{HostName, Hosts, Rule, Secret};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let of_secret = Secret::parse(text).map(|secret| secret.rules).unwrap_or_default();
    assert!(of_secret.iter().all(|it| matches!(it.hosts, Hosts::Name(_) | Hosts::Subdomains(_))));

    for Rule { hosts, ports } in Rule::parse(text).into_iter().flatten().chain(of_secret) {
        assert!(!ports.is_empty() && !ports.contains(&0));
        if let Hosts::Name(name) | Hosts::Subdomains(name) = hosts {
            assert!(name.as_str().parse::<std::net::IpAddr>().is_err());
            assert_eq!(HostName::new(name.as_str()), Some(name));
        }
    }
});
