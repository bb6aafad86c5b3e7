//! Tells from a connection's first bytes whether they name a server.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use tokio_rustls::rustls::server::Acceptor;

use crate::socket::{Client, Socket};

const MAX_OPENING: usize = 32 << 10;
const TLS_ALERT: u8 = 21;
const TLS_HANDSHAKE: u8 = 22;
/// After this long, a line that has no end is passed on: its protocol may not have lines.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq)]
pub enum Opening {
    /// With the name in its hello.
    Tls(Option<String>),
    Http,
    /// A protocol that has no names, or whose server speaks first.
    Other,
    /// It may name any server.
    Unreadable,
}

/// Also gives what has been read, and has yet to be sent to the server.
pub async fn read(client: &mut Client, server: &mut Socket) -> io::Result<(Opening, Vec<u8>)> {
    let (mut bytes, mut sent, mut hello) = (Vec::with_capacity(1024), 0, Acceptor::default());
    let opening = loop {
        let (known, mut first) = (bytes.len(), [0]);
        tokio::select! {
            biased;
            read = client.read_buf(&mut bytes) => if read? == 0 {
                break if is_tls(&bytes) || is_http(&bytes) { Opening::Unreadable } else { Opening::Other };
            },
            _ = server.stream.peek(&mut first) => break Opening::Other,
            () = sleep(PATIENCE), if sent < known && !is_tls(&bytes) && !is_http(&bytes) => {
                server.write_all(&bytes[sent..]).await?;
                sent = known;
                continue;
            }
        }
        match if is_tls(&bytes) { tls(&mut hello, &bytes[known..]) } else { text(&bytes) } {
            Some(Opening::Http) if sent > 0 => break Opening::Unreadable,
            Some(opening) => break opening,
            None if bytes.len() >= MAX_OPENING => break Opening::Unreadable,
            None => {}
        }
    };
    Ok((opening, bytes.split_off(sent)))
}

/// Some servers pass over an alert, which has two bytes, and take the hello that follows it.
fn is_tls(bytes: &[u8]) -> bool {
    match bytes {
        [TLS_ALERT, rest @ ..] => rest.iter().skip(2).zip(&[0, 2]).all(|(a, b)| a == b),
        _ => bytes.first() == Some(&TLS_HANDSHAKE),
    }
}

fn tls(hello: &mut Acceptor, mut new: &[u8]) -> Option<Opening> {
    while !new.is_empty() {
        let accepted = hello.read_tls(&mut new).ok().and_then(|_| hello.accept().ok());
        match accepted {
            Some(Some(it)) => {
                return Some(Opening::Tls(it.client_hello().server_name().map(Into::into)));
            }
            Some(None) => {}
            None => return Some(Opening::Unreadable),
        }
    }
    None
}

/// It takes for HTTP all that a lenient server might, and leaves the rest to a strict parser.
fn text(bytes: &[u8]) -> Option<Opening> {
    let bytes = bytes.trim_ascii_start();
    let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\r\x0b\x0c".contains(byte);
    let end = bytes.iter().position(|byte| *byte == b'\n');
    let line = &bytes[..end.unwrap_or(bytes.len())];
    let is_binary = line.iter().take_while(|byte| **byte != b' ').any(is_control);
    match (is_http(line), end) {
        (true, _) => Some(Opening::Http),
        (false, Some(_)) => Some(Opening::Other),
        (false, None) => is_binary.then_some(Opening::Other),
    }
}

fn is_http(line: &[u8]) -> bool {
    line.windows(6).any(|it| it[0] <= b' ' && it[1..].eq_ignore_ascii_case(b"HTTP/"))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use tokio_rustls::rustls::{ClientConnection, RootCertStore};

    use super::*;

    fn hello() -> Vec<u8> {
        let config = crate::tls::client_config(RootCertStore::empty()).unwrap();
        let mut bytes = Vec::new();
        let mut client = ClientConnection::new(config, "a.test".try_into().unwrap()).unwrap();
        client.write_tls(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_hello_gives_its_name_however_it_is_cut() {
        let mut acceptor = Acceptor::default();
        let found = hello().chunks(1).find_map(|byte| tls(&mut acceptor, byte));
        assert_eq!(found, Some(Opening::Tls(Some("a.test".into()))));
    }

    #[test]
    fn an_alert_does_not_hide_the_hello_behind_it() {
        let bytes = [&[TLS_ALERT, 3, 1, 0, 2, 1, 90][..], &hello()].concat();
        assert!((1..bytes.len()).all(|length| is_tls(&bytes[..length])));
        let found = tls(&mut Acceptor::default(), &bytes);
        assert!(matches!(found, Some(Opening::Unreadable | Opening::Tls(Some(_)))), "{found:?}");
        assert!(!is_tls(&[TLS_ALERT, 1, 0, 0, 7]));
    }

    #[test]
    fn whatever_a_server_might_take_for_http_is_checked() {
        for http in ["GET / HTTP/1.1\r\n", "\r\n\r\nGET  /\thttp/1.0\n", "GET /\x01 HTTP/1"] {
            assert_eq!(text(http.as_bytes()), Some(Opening::Http), "{http:?}");
        }
        for other in ["SSH-2.0-OpenSSH\r\n", "*1\r\n", "\0\0\0\x08"] {
            assert_eq!(text(other.as_bytes()), Some(Opening::Other), "{other:?}");
        }
        for undecided in ["", "\r\n", "GET /\x01", "GET / HT"] {
            assert_eq!(text(undecided.as_bytes()), None, "{undecided:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_damaged_hello_is_never_let_through_unread(changes in vec((1..200_usize, any::<u8>()), 1..4)) {
            let mut bytes = hello();
            changes.into_iter().for_each(|(index, byte)| bytes[index] = byte);
            let found = tls(&mut Acceptor::default(), &bytes);
            prop_assert!(!matches!(found, Some(Opening::Other | Opening::Http)));
        }
    }
}
