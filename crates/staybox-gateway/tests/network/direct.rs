//! With no proxy on the host.

use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, PermissionDenied};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, UdpSocket};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::net::sockopt::set_socket_linger;
use rustix::process::{Resource, Rlimit, setrlimit};
use staybox_gateway::{HostName, Hosts, Policy, Rule};

use crate::world::*;

/// Says which of its addresses was reached.
fn greet(mut socket: TcpStream) {
    let address = socket.local_addr().unwrap().ip();
    write!(socket, "{address}").unwrap();
}

fn echo(socket: TcpStream) {
    let _ = io::copy(&mut &socket, &mut &socket);
}

fn hear_name(name: &str, port: u16) -> Result<String, io::ErrorKind> {
    hear(resolve(name).expect(name), port)
}

#[test]
fn a_public_server_is_reached_by_name_and_by_address() {
    on_a_host(&[], || {
        serve("0.0.0.0:80", greet);
        serve("[2a00::1]:81", greet);
        in_a_sandbox(Policy::public(), || {
            assert_eq!(hear(PUBLIC, 80).unwrap(), "11.0.0.1");
            for name in ["public.test", "PUBLIC.test.", "mixed.test", "dual.test"] {
                assert_eq!(hear_name(name, 80).unwrap(), "11.0.0.1", "{name}");
            }
            assert_eq!(hear_name("six.test", 81).unwrap(), "2a00::1");
            assert_eq!(hear_name("dual.test", 81).unwrap(), "2a00::1");
        });
    });
}

#[test]
fn all_else_fails_at_once() {
    on_a_host(&[], || {
        serve("0.0.0.0:80", greet);
        serve("0.0.0.0:49151", greet);
        assert_eq!(hear(PRIVATE, 80).unwrap(), "10.0.0.1");
        in_a_sandbox(Policy::public(), || {
            for name in ["private.test", "loopback.test", "missing.test"] {
                assert_eq!(resolve(name), None, "{name}");
            }
            assert_eq!(hear(PRIVATE, 80), Err(ConnectionReset));
            assert_eq!(hear_name("host.docker.internal", 80), Err(ConnectionReset));
            assert_eq!(hear(Ipv4Addr::new(198, 19, 9, 9), 80), Err(ConnectionReset));
            assert_eq!(hear(PUBLIC, 81), Err(ConnectionReset));
            assert_eq!(hear(Ipv4Addr::LOCALHOST, 80), Err(ConnectionRefused));
            assert_eq!(hear(Ipv4Addr::LOCALHOST, 49151), Err(ConnectionReset));
            let sent = UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"?", (PUBLIC, 53));
            assert_eq!(sent.unwrap_err().kind(), PermissionDenied);
        });
    });
}

#[test]
fn a_rule_opens_a_private_name_or_the_host() {
    on_a_host(&[], || {
        serve("0.0.0.0:80", greet);
        serve("0.0.0.0:81", greet);
        let rule = |name| Rule { hosts: Hosts::Name(HostName::new(name).unwrap()), ports: 80..=80 };
        in_a_sandbox(Policy::new(vec![rule("private.test"), rule("host.docker.internal")]), || {
            assert_eq!(hear_name("private.test", 80).unwrap(), "10.0.0.1");
            assert_eq!(hear_name("host.docker.internal", 80).unwrap(), "127.0.0.1");
            assert_eq!(hear_name("host.docker.internal", 81), Err(ConnectionReset));
            assert_eq!(hear(PRIVATE, 80), Err(ConnectionReset));
            assert_eq!(resolve("public.test"), None);
        });
    });
}

#[test]
fn a_server_in_the_sandbox_has_its_ports_and_catches_nothing_outward() {
    on_a_host(&[], || {
        serve("0.0.0.0:80", greet);
        in_a_sandbox(Policy::public(), || {
            let _name_server = UdpSocket::bind("0.0.0.0:53").unwrap();
            let _others = [53, 443].map(|port| TcpListener::bind(("0.0.0.0", port)).unwrap());
            serve("0.0.0.0:80", |mut socket| socket.write_all(b"inside").unwrap());
            assert_eq!(hear(Ipv4Addr::LOCALHOST, 80).unwrap(), "inside");
            assert_eq!(hear(Ipv4Addr::new(198, 18, 0, 1), 80).unwrap(), "inside");
            assert_eq!(hear_name("public.test", 80).unwrap(), "11.0.0.1");
        });
    });
}

#[test]
fn either_end_can_close_its_half_and_go_on_reading() {
    on_a_host(&[], || {
        serve("0.0.0.0:7", echo);
        let listener = TcpListener::bind("0.0.0.0:9").unwrap();
        in_a_sandbox(Policy::public(), || {
            let sent: String = (0..1_000_000).map(|number| format!("{number}\n")).collect();
            let socket = connect(PUBLIC, 7).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| {
                    (&socket).write_all(sent.as_bytes()).unwrap();
                    socket.shutdown(Shutdown::Write).unwrap();
                });
                assert!(read_all(&socket).unwrap() == sent);
            });

            let mut client = connect(PUBLIC, 9).unwrap();
            let (server, _) = listener.accept().unwrap();
            server.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_all(&client).unwrap(), "");
            client.write_all(b"late").unwrap();
            drop(client);
            assert_eq!(read_all(server).unwrap(), "late");
        });
    });
}

#[test]
fn a_reset_is_not_passed_on_as_a_clean_end() {
    on_a_host(&[], || {
        let listener = TcpListener::bind("0.0.0.0:9").unwrap();
        in_a_sandbox(Policy::public(), || {
            for by_the_server in [false, true] {
                let mut ends = [connect(PUBLIC, 9).unwrap(), listener.accept().unwrap().0];
                ends.rotate_left(by_the_server.into());
                let [mut cut, mut other] = ends;
                cut.write_all(b"part").unwrap();
                other.read_exact(&mut [0; 4]).unwrap();
                set_socket_linger(&cut, Some(Duration::ZERO)).unwrap();
                drop(cut);
                assert_eq!(read_all(other).unwrap_err().kind(), ConnectionReset);
            }
        });
    });
}

#[test]
fn connections_past_the_limit_are_reset_until_one_ends() {
    on_a_host(&[], || {
        // Room for 36 connections. The test's own descriptors fit in the spare ones.
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(200) }).unwrap();
        serve("0.0.0.0:7", echo);
        in_a_sandbox(Policy::public(), || {
            let open = || {
                let mut socket = connect(PUBLIC, 7)?;
                socket.write_all(b"?")?;
                socket.read_exact(&mut [0]).map(|()| socket)
            };
            let mut sockets: Vec<_> = (0..36).map(|_| open().unwrap()).collect();
            assert_eq!(hear(PUBLIC, 7), Err(ConnectionReset));
            let last = sockets.pop().unwrap();
            last.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_all(last).unwrap(), "");
            open().unwrap();
        });
    });
}

#[test]
fn an_idle_gateway_sleeps_with_no_timer() {
    on_a_host(&[], || {
        serve("0.0.0.0:7", echo);
        in_a_sandbox(Policy::public(), || {
            let mut socket = connect(resolve("public.test").unwrap(), 7).unwrap();
            socket.write_all(&[0; 20_000]).unwrap();
            socket.read_exact(&mut [0; 20_000]).unwrap();

            let mut threads = fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path());
            let read = |path| fs::read_to_string(path).unwrap_or_default();
            let gateway = threads.find(|it| read(it.join("comm")) == "gateway\n").unwrap();
            // The fourth argument of epoll_wait is its timeout.
            let waits_for_ever = |call: String| {
                call.split(' ').nth(4).is_some_and(|timeout| timeout.ends_with("ffffffff"))
            };
            let began = Instant::now();
            while !waits_for_ever(read(gateway.join("syscall"))) {
                assert!(began.elapsed() < PATIENCE, "{}", read(gateway.join("syscall")));
                thread::sleep(Duration::from_millis(20));
            }
        });
    });
}

#[test]
fn only_a_name_that_a_rule_covers_reaches_the_hosts_name_server() {
    on_a_host(&[], || {
        replace("/etc/nsswitch.conf", "hosts: dns\n");
        replace("/etc/resolv.conf", "nameserver 127.0.0.1\n");
        let (server, (heard, asked)) = (UdpSocket::bind("127.0.0.1:53").unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((length, client)) = server.recv_from(&mut query) {
                heard.send(String::from_utf8_lossy(&query[..length]).into_owned()).unwrap();
                // It becomes the reply that there is no such name.
                query[2..4].copy_from_slice(&[0x81, 0x83]);
                server.send_to(&query[..length], client).unwrap();
            }
        });
        in_a_sandbox(Policy::new(Rule::parse("*.covered.test").unwrap()), || {
            assert_eq!([resolve("refused.test"), resolve("a.covered.test")], [None; 2]);
        });
        let asked = Vec::from_iter(asked.try_iter());
        assert!(!asked.is_empty() && asked.iter().all(|it| it.contains("covered")), "{asked:?}");
    });
}
