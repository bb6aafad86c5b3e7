//! With a proxy named in the host's environment.

use std::io::ErrorKind::ConnectionReset;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};

use staybox_gateway::Policy;

use crate::world::*;

const VARIABLES: [(&str, &str); 3] = [
    ("http_proxy", "http://me:secret@loopback.test:3128"),
    ("HTTPS_PROXY", "me:secret@127.0.0.1:3128"),
    ("no_proxy", "dual.test"),
];
const CREDENTIALS: &str = "Proxy-Authorization: Basic bWU6c2VjcmV0";

/// Like most, it opens tunnels only to port 443. In place of a server, it repeats what it was asked.
fn proxy(mut socket: TcpStream) {
    let lines = BufReader::new(&socket).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let asked = &head[0];
    let reply = if !head.iter().any(|line| line == CREDENTIALS) {
        "HTTP/1.1 407 Who?\r\n\r\n".into()
    } else if !asked.starts_with("CONNECT") {
        format!("HTTP/1.0 200 OK\r\nConnection: close\r\n\r\n<{asked}>")
    } else if asked.contains(":443 ") {
        format!("HTTP/1.1 200 OK\r\n\r\n{asked}")
    } else {
        "HTTP/1.1 403 Forbidden\r\n\r\n".into()
    };
    socket.write_all(reply.as_bytes()).unwrap();
}

#[test]
fn a_tunnel_is_asked_for_by_name_even_if_the_host_cannot_resolve_it() {
    on_a_host(&VARIABLES, || {
        serve("127.0.0.1:3128", proxy);
        serve("11.0.0.1:443", |mut socket| socket.write_all(b"direct").unwrap());
        in_a_sandbox(Policy::public(), || {
            for name in ["public.test", "unknown.test"] {
                let heard = hear(resolve(name).unwrap(), 443).unwrap();
                assert_eq!(heard, format!("CONNECT {name}:443 HTTP/1.1"));
            }
            assert_eq!(hear(PUBLIC, 443).unwrap(), "CONNECT 11.0.0.1:443 HTTP/1.1");
            assert_eq!(hear(PUBLIC, 22), Err(ConnectionReset));
            assert_eq!(hear(resolve("dual.test").unwrap(), 443).unwrap(), "direct");
        });
    });
}

#[test]
fn the_policy_holds_before_the_proxy() {
    on_a_host(&VARIABLES, || {
        serve("127.0.0.1:3128", proxy);
        in_a_sandbox(Policy::public(), || {
            for name in ["private.test", "mixed.test", "wiki", "printer.local"] {
                assert_eq!(resolve(name), None, "{name}");
            }
            assert_eq!(hear(PRIVATE, 443), Err(ConnectionReset));
            assert_eq!(hear(PRIVATE, 80), Err(ConnectionReset));
        });
    });
}

#[test]
fn each_plain_request_is_addressed_to_the_server_that_was_allowed() {
    on_a_host(&VARIABLES, || {
        serve("127.0.0.1:3128", proxy);
        in_a_sandbox(Policy::public(), || {
            let mut socket = connect(resolve("public.test").unwrap(), 80).unwrap();
            for target in ["/first?a=b", "http://private.test/second"] {
                write!(socket, "GET {target} HTTP/1.1\r\nHost: public.test\r\n\r\n").unwrap();
            }
            socket.shutdown(Shutdown::Write).unwrap();
            let heard = read_all(socket).unwrap();
            let asked: Vec<_> = heard.split(['<', '>']).skip(1).step_by(2).collect();
            let expected = ["first?a=b", "second"];
            assert_eq!(asked, expected.map(|it| format!("GET http://public.test/{it} HTTP/1.1")));
        });
    });
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_gone_round() {
    on_a_host(&[("all_proxy", "socks5://127.0.0.1:1080")], || {
        serve("11.0.0.1:443", |mut socket| socket.write_all(b"direct").unwrap());
        in_a_sandbox(Policy::public(), || assert_eq!(hear(PUBLIC, 443), Err(ConnectionReset)));
    });
}
