//! Stands between staybox and a real Docker, to see its calls and to interfere with one.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

/// What becomes of a call.
pub enum Then {
    Forward,
    /// The engine never sees it, and the caller gets a 500.
    Fail,
    /// The engine never sees it, and the caller gets this body.
    Answer(String),
}

pub struct Proxy {
    directory: TempDir,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn watching() -> Self {
        Self::new(|_| Then::Forward)
    }

    /// `before` gets each call's request line, and may block to hold the call up.
    pub fn new(before: impl Fn(&str) -> Then + Send + Sync + 'static) -> Self {
        let engine = std::env::var("STAYBOX_ENGINE").unwrap().replace("unix://", "");
        let directory = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(directory.path().join("proxy.sock")).unwrap();
        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = calls.clone();
        let before = Arc::new(move |call: &str| {
            seen.lock().unwrap().push(call.to_owned());
            before(call)
        });
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (engine, before) = (UnixStream::connect(&engine).unwrap(), before.clone());
                std::thread::spawn(move || relay(&client, &engine, &*before));
            }
        });
        Self { directory, calls }
    }

    pub fn url(&self) -> String {
        format!("unix://{}/proxy.sock", self.directory.path().display())
    }

    /// The request lines since this was last called.
    pub fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}

fn relay(mut client: &UnixStream, mut engine: &UnixStream, before: &dyn Fn(&str) -> Then) {
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = std::io::copy(&mut engine, &mut client);
            let _ = client.shutdown(Shutdown::Both);
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            // A client waits for each answer, so a request starts a read.
            let text = String::from_utf8_lossy(&buffer[..length]);
            let call = text.lines().next().and_then(|line| line.strip_suffix(" HTTP/1.1"));
            let answer = match call.map(before) {
                Some(Then::Fail) => Some(("500 Failed", String::new())),
                Some(Then::Answer(body)) => Some(("200 OK", body)),
                Some(Then::Forward) | None => None,
            };
            if let Some((status, body)) = answer {
                let length = body.len();
                let _ =
                    write!(client, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n{body}");
                break;
            }
            if engine.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = engine.shutdown(Shutdown::Write);
    });
}
