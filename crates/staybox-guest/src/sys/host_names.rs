//! The names that programs expect to resolve, and that an engine may leave out of `/etc/hosts`.

use std::io;

use super::regular;

const HOSTS: &str = "/etc/hosts";
/// Docker's name for the engine's host, and Podman's.
const ENGINE_HOST: [&str; 2] = ["host.docker.internal", "host.containers.internal"];

pub fn complete() -> io::Result<()> {
    let hosts = regular::read(&regular::open(HOSTS.as_ref())?)?;
    let system = rustix::system::uname();
    match missing(&String::from_utf8_lossy(&hosts), &system.nodename().to_string_lossy()) {
        lines if lines.is_empty() => Ok(()),
        lines => regular::append_lines(HOSTS.as_ref(), lines.as_bytes()),
    }
}

fn missing(hosts: &str, own_name: &str) -> String {
    let address_of = |name: &str| {
        hosts.lines().find_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            words.next().filter(|_| words.any(|word| word == name))
        })
    };
    let engine_host = ENGINE_HOST.into_iter().find_map(address_of);
    // With no network, Docker lists no address for the container's own name.
    let expected = ENGINE_HOST.map(|name| (engine_host, name));
    let expected = expected.into_iter().chain([(Some("127.0.0.1"), own_name)]);
    let absent = expected.filter(|(_, name)| address_of(name).is_none());
    absent.filter_map(|(address, name)| Some(format!("{}\t{name}\n", address?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_missing_and_known_is_added() {
        assert_eq!(missing("127.0.0.1 localhost # box\n", "box"), "127.0.0.1\tbox\n");
        let podman = "10.88.0.1 host.containers.internal\n10.88.0.2\tbox other\n";
        let added = missing(podman, "box");
        assert_eq!(added, "10.88.0.1\thost.docker.internal\n");
        assert_eq!(missing(&format!("{podman}{added}"), "box"), "");
    }
}
