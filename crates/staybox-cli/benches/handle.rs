//! The rows of the benchmark that are timed inside one Rust process. `scripts/bench` runs it.
//!
//! Its argument names a row, and it prints that row's samples as JSON. Settings come from the
//! environment.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use staybox::{Event, Sandbox};

const ARGV: [&str; 3] = ["bash", "-c", "true"];
const CLIENTS: usize = 32;

type Samples = BTreeMap<&'static str, Vec<f64>>;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [row, count] = &arguments[..] else {
        return eprintln!("run this through scripts/bench");
    };
    let (sandbox, count) = (open().await, count.parse().expect("a count"));
    let samples = match row.as_str() {
        "latency" => latency(&sandbox, count).await,
        "session" => session(&sandbox, count).await,
        "contended" => contended(&sandbox, count).await,
        "clients" => clients(count).await,
        "endurance" => endurance(&sandbox, count).await,
        other => panic!("no such row: {other}"),
    };
    println!("{}", serde_json::json!(samples));
}

async fn open() -> Sandbox {
    Sandbox::builder().open().await.unwrap()
}

async fn in_sandbox(sandbox: &Sandbox) -> f64 {
    time(sandbox.shell("true")).await
}

async fn time(command: staybox::Command) -> f64 {
    let began = Instant::now();
    assert!(command.output().await.unwrap().exit.success());
    began.elapsed().as_secs_f64()
}

fn on_host() -> f64 {
    let began = Instant::now();
    let output = Command::new(ARGV[0]).args(&ARGV[1..]).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success());
    began.elapsed().as_secs_f64()
}

async fn latency(sandbox: &Sandbox, count: usize) -> Samples {
    let mut samples = Samples::new();
    for _ in 0..count {
        samples.entry("staybox").or_default().push(in_sandbox(sandbox).await);
        samples.entry("host").or_default().push(on_host());
    }
    samples
}

/// A script that changes its session each time, so that there is always something to save.
async fn session(sandbox: &Sandbox, count: usize) -> Samples {
    let mut samples = Samples::new();
    for turn in 0..count {
        let plain = || sandbox.shell(format!("export TURN={turn}"));
        samples.entry("plain").or_default().push(time(plain()).await);
        samples.entry("session").or_default().push(time(plain().session("bench")).await);
    }
    samples
}

/// A short command with the handle to itself, and beside a flood of output, in turns.
async fn contended(sandbox: &Sandbox, count: usize) -> Samples {
    const TURNS: usize = 25;
    let mut samples = Samples::new();
    let mut measure = async |name| {
        for _ in 0..count / TURNS {
            samples.entry(name).or_default().push(in_sandbox(sandbox).await);
        }
    };
    for _ in 0..TURNS {
        measure("idle").await;
        let mut flood = sandbox.command(["cat", "/dev/zero"]).spawn().await.unwrap();
        flood.next().await.unwrap();
        let drain = async { while !matches!(flood.next().await.unwrap(), Event::Exit(_)) {} };
        tokio::select! {
            () = measure("streaming") => {}
            () = drain => panic!("the flood ended"),
        }
    }
    samples
}

/// Commands per second, from clients that each have a connection, and from as many threads.
async fn clients(turns: usize) -> Samples {
    const EACH: usize = 40;
    let rate = |took: Duration| (CLIENTS * EACH) as f64 / took.as_secs_f64();
    let handles = join_all((0..CLIENTS).map(|_| open())).await;
    let mut samples = Samples::new();
    for _ in 0..turns {
        let began = Instant::now();
        join_all(handles.iter().map(async |sandbox| {
            for _ in 0..EACH {
                in_sandbox(sandbox).await;
            }
        }))
        .await;
        samples.entry("staybox").or_default().push(rate(began.elapsed()));

        let began = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..CLIENTS {
                scope.spawn(|| (0..EACH).map(|_| on_host()).sum::<f64>());
            }
        });
        samples.entry("host").or_default().push(rate(began.elapsed()));
    }
    samples
}

/// Memory and descriptors of both sides, after the first hundredth of the commands and after all.
async fn endurance(sandbox: &Sandbox, count: usize) -> Samples {
    let usage = |pid| {
        format!("awk '/^RssAnon/ {{ print $2 }}' /proc/{pid}/status; ls /proc/{pid}/fd | wc -l")
    };
    let mut samples = Samples::new();
    for commands in [count / 100, count - count / 100] {
        join_all((0..4).map(async |_| {
            for _ in 0..commands / 4 {
                in_sandbox(sandbox).await;
            }
        }))
        .await;
        let guest = sandbox.shell(usage(1)).output().await.unwrap().stdout;
        let host = Command::new("sh").args(["-c", &usage(std::process::id())]).output().unwrap();
        let text = String::from_utf8([guest, host.stdout].concat()).unwrap();
        let names = ["guest_kib", "guest_descriptors", "host_kib", "host_descriptors"];
        for (name, number) in names.into_iter().zip(text.lines()) {
            samples.entry(name).or_default().push(number.parse().unwrap());
        }
    }
    samples
}
