//! TCP sockets, as `/proc` shows them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

const LISTEN: &str = "0A";

/// Whether anything listens on this port, at any address.
pub fn is_listening(port: u16) -> io::Result<bool> {
    // The second is missing where there is no IPv6.
    let tables = [Some(File::open("/proc/net/tcp")?), File::open("/proc/net/tcp6").ok()];
    let lines = |table| BufReader::new(table).lines().map_while(Result::ok);
    Ok(tables.into_iter().flatten().flat_map(lines).any(|it| listening_port(&it) == Some(port)))
}

fn listening_port(line: &str) -> Option<u16> {
    let mut fields = line.split_whitespace();
    let (local_address, state) = (fields.nth(1)?, fields.nth(1)?);
    let port = u16::from_str_radix(local_address.rsplit_once(':')?.1, 16).ok();
    port.filter(|_| state == LISTEN)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_listener_counts_and_its_connections_do_not() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _connection = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        assert!(is_listening(address.port()).unwrap());
        drop(listener);
        assert!(!is_listening(address.port()).unwrap());
    }
}
