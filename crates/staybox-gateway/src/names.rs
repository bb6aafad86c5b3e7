//! The made-up address that stands for each name. Pure.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use ipnet::{Ipv4AddrRange, Ipv4Net};

use crate::host::{Host, HostName};

/// Beyond this many, the name that has gone unused the longest is forgotten.
const MAX_NAMES: usize = 4096;

pub struct Names {
    range: Ipv4Net,
    /// Addresses are given out in turn, so a forgotten one stays dead for as long as possible.
    unused: Ipv4AddrRange,
    addresses: HashMap<HostName, Ipv4Addr>,
    entries: HashMap<Ipv4Addr, Entry>,
    clock: u64,
}

struct Entry {
    name: HostName,
    last_used: u64,
}

impl Names {
    pub fn new(range: Ipv4Net) -> Self {
        assert!(range.hosts().count() > MAX_NAMES, "{range} is too small");
        let (addresses, entries) = Default::default();
        Self { range, unused: range.hosts(), addresses, entries, clock: 0 }
    }

    /// The address that stands for this name from now on.
    pub fn address(&mut self, name: &HostName) -> Ipv4Addr {
        let address = self.addresses.get(name).copied().unwrap_or_else(|| self.free_address());
        self.clock += 1;
        self.addresses.insert(name.clone(), address);
        self.entries.insert(address, Entry { name: name.clone(), last_used: self.clock });
        address
    }

    /// What the sandbox means by this address. Nothing, if it is made up and stands for no name.
    pub fn host(&mut self, address: Ipv4Addr) -> Option<Host> {
        if !self.range.contains(&address) {
            return Some(Host::Address(address));
        }
        let entry = self.entries.get_mut(&address)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(Host::Name(entry.name.clone()))
    }

    fn free_address(&mut self) -> Ipv4Addr {
        if self.entries.len() == MAX_NAMES
            && let Some((&oldest, entry)) = self.entries.iter().min_by_key(|(_, it)| it.last_used)
        {
            self.addresses.remove(&entry.name);
            self.entries.remove(&oldest);
        }
        loop {
            match self.unused.find(|address| !self.entries.contains_key(address)) {
                Some(address) => return address,
                None => self.unused = self.range.hosts(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: usize) -> HostName {
        HostName::new(&format!("n{number}.test")).unwrap()
    }

    #[test]
    fn an_address_stands_for_its_name_or_for_itself() {
        let mut names = Names::new("198.19.0.0/16".parse().unwrap());
        let (first, second) = (names.address(&name(1)), names.address(&name(2)));
        assert_eq!(names.address(&name(1)), first);
        assert_eq!(names.host(first), Some(Host::Name(name(1))));
        assert_eq!(names.host(second), Some(Host::Name(name(2))));
        assert_eq!(names.host(Ipv4Addr::new(198, 19, 9, 9)), None);
        let real = Ipv4Addr::new(11, 0, 0, 1);
        assert_eq!(names.host(real), Some(Host::Address(real)));
    }

    #[test]
    fn a_flood_of_names_is_bounded_and_spares_those_in_use() {
        let mut names = Names::new("198.19.0.0/19".parse().unwrap());
        let (used, unused) = (names.address(&name(0)), names.address(&name(1)));
        for number in 2..MAX_NAMES + 10 {
            names.address(&name(number));
            assert_eq!(names.host(used), Some(Host::Name(name(0))));
        }
        assert_eq!((names.entries.len(), names.addresses.len()), (MAX_NAMES, MAX_NAMES));
        assert_eq!(names.host(unused), None);

        // When the range has been gone through, it starts again, past what is still in use.
        names.unused.by_ref().for_each(drop);
        assert_eq!(names.address(&name(1)), unused);
    }
}
