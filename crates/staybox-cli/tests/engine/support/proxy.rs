//! Stands between staybox and a real Docker, to see its calls and to interfere with one.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use tempfile::TempDir;

use super::eventually;
use super::run::Run;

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

/// A proxy that kills a client just before one of its calls.
pub struct Killer {
    pub proxy: Proxy,
    countdown: Arc<AtomicUsize>,
    reached: mpsc::Receiver<String>,
    killed: mpsc::Sender<()>,
}

impl Killer {
    pub fn new() -> Self {
        let (countdown, (reach, reached)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let (calls_left, (killed, dead)) = (countdown.clone(), mpsc::channel());
        let dead = Mutex::new(dead);
        let proxy = Proxy::new(move |call| {
            let count_down = || calls_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
            // A look changes nothing, so being killed before one is being killed before what follows.
            if call.starts_with("GET") || count_down() != Ok(1) {
                return Then::Forward;
            }
            reach.send(call.to_owned()).unwrap();
            dead.lock().unwrap().recv().unwrap_or(());
            Then::Fail
        });
        Self { proxy, countdown, reached, killed }
    }

    /// Runs `client` up to its `nth` call that changes something, counted from 1.
    pub fn kill_before(&self, nth: usize, client: &mut Command) {
        assert!(self.kill_if_it_reaches(nth, client), "it made fewer than {nth} such calls");
    }

    /// The same, for a client that may succeed with fewer. Returns whether it was killed.
    pub fn kill_if_it_reaches(&self, nth: usize, client: &mut Command) -> bool {
        self.countdown.store(nth, SeqCst);
        let (mut running, mut call) = (client.start(), None);
        eventually("it has made that call, or ended", || {
            call = self.reached.try_recv().ok();
            call.is_some() || running.try_wait().unwrap().is_some()
        });
        let Some(call) = call else {
            self.countdown.store(0, SeqCst);
            let outcome = running.finish();
            assert_eq!(outcome.code, 0, "{outcome:#?}");
            return false;
        };
        eprintln!("killed before {call:?}");
        drop(running);
        self.killed.send(()).unwrap();
        true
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
