//! A registry on the loopback that answers as a test tells it to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Asked {
    /// The path and the query.
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub struct Server {
    pub address: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    /// `answer` writes the whole response. The connection closes when it returns.
    pub fn start(answer: impl Fn(&Asked, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (asked, answer) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answer));
        let log = asked.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (log, answer) = (log.clone(), answer.clone());
                std::thread::spawn(move || match read_request(&stream) {
                    Some(request) => {
                        log.lock().unwrap().push(request.clone());
                        answer(&request, &mut stream);
                    }
                    None => reply(&mut stream, "400 Bad Request", "", b""),
                });
            }
        });
        Self { address, asked }
    }

    /// The requests so far whose target has this in it.
    pub fn asked(&self, part: &str) -> Vec<Asked> {
        self.asked.lock().unwrap().iter().filter(|it| it.target.contains(part)).cloned().collect()
    }
}

/// `None` for a TLS handshake.
fn read_request(stream: &TcpStream) -> Option<Asked> {
    let mut reader = BufReader::new(stream);
    reader.fill_buf().ok()?.first().filter(|first| first.is_ascii_uppercase())?;
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    let field = |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(field).collect();
    let mut body = String::new();
    let length = headers.get("content-length").map_or(0, |it| it.parse().unwrap());
    reader.take(length).read_to_string(&mut body).ok()?;
    Some(Asked { target, headers, body })
}

/// Each of `headers` ends with CRLF.
pub fn reply(stream: &mut TcpStream, status: &str, headers: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\n{headers}content-length: {}\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

/// Promises all of `body`, and sends half.
pub fn reply_in_part(stream: &mut TcpStream, body: &[u8]) {
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), &body[..body.len() / 2]].concat());
}
