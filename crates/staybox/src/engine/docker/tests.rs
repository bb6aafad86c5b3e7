//! A scripted engine shows what a real one cannot be made to.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::client::Reply;
use super::discovery::Endpoint;
use super::*;
use crate::base::notice::Notice;
use crate::engine::{Building, Renaming};
use crate::model::container::ENGINE_WENT_DOWN;
use crate::model::spec::{Limits, Spec};

const SHORT_DEADLINE: Duration = Duration::from_secs(1);
/// An API version, and the header by which Podman is known.
const PODMAN: &str = "1.41\r\nlibpod-api-version: 4.3.1";

enum Answer {
    Json(u16, Value),
    /// A line of a successful reply every tenth of the deadline, and then its end or silence.
    Lines {
        lines: Vec<Value>,
        ends: bool,
    },
    Endless,
    Silence,
}

struct Scripted {
    docker: Docker,
    /// The request lines, less the protocol.
    requests: Arc<Mutex<Vec<String>>>,
    _directory: tempfile::TempDir,
}

impl Scripted {
    fn new(version: &'static str, deadline: Duration, script: fn(&str) -> Answer) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("engine.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, version, script, log.clone()));
            }
        });
        let docker = Docker::new(Client::new(Endpoint::Unix(socket), deadline));
        Self { docker, requests, _directory: directory }
    }
}

async fn serve(
    stream: UnixStream,
    version: &str,
    script: fn(&str) -> Answer,
    log: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.read_exact(&mut vec![0; length.unwrap_or(0)]).await?;
    let request = head.split(" HTTP/").next().unwrap().to_owned();
    log.lock().unwrap().push(request.clone());

    let answer =
        if request == "GET /_ping" { Answer::Json(200, json!("OK")) } else { script(&request) };
    let status = if let Answer::Json(status, _) = answer { status } else { 200 };
    if !matches!(answer, Answer::Silence) {
        let head = format!("HTTP/1.1 {status} X\r\napi-version: {version}\r\n\r\n");
        stream.write_all(head.as_bytes()).await?;
    }
    match answer {
        Answer::Json(_, body) => return stream.write_all(body.to_string().as_bytes()).await,
        Answer::Lines { lines, ends } => {
            for line in lines {
                tokio::time::sleep(SHORT_DEADLINE / 10).await;
                stream.write_all(format!("{line}\r\n").as_bytes()).await?;
            }
            if ends {
                return Ok(());
            }
        }
        Answer::Endless => loop {
            stream.write_all(&[b' '; 1 << 16]).await?;
        },
        Answer::Silence => {}
    }
    std::future::pending().await
}

fn listener() -> (Notifier, Arc<Mutex<Vec<Notice>>>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    (Notifier::new(move |notice| sink.lock().unwrap().push(notice)), heard)
}

fn downloading(current: u64) -> Value {
    json!({ "status": "Downloading", "id": "a", "progressDetail": { "current": current, "total": 30 } })
}

#[tokio::test]
async fn the_api_version_is_the_newest_that_both_sides_know() {
    for (offered, spoken) in [("1.41", "1.41"), ("1.52", "1.44")] {
        let engine = Scripted::new(offered, DEADLINE, |_| Answer::Json(404, json!({})));
        assert_eq!(engine.docker.find("a/b").await.unwrap(), None);
        let expected = ["GET /_ping".to_owned(), format!("GET /v{spoken}/containers/a%2Fb/json")];
        assert_eq!(*engine.requests.lock().unwrap(), expected);
    }
    let ancient = Scripted::new("1.24", DEADLINE, |_| Answer::Silence);
    assert_eq!(ancient.docker.find("a").await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn an_engine_that_never_answers_is_named_in_time() {
    let mute = Scripted::new("1.44", SHORT_DEADLINE, |_| Answer::Silence);
    let halting =
        Scripted::new("1.44", SHORT_DEADLINE, |_| Answer::Lines { lines: vec![], ends: false });
    let directory = tempfile::tempdir().unwrap();
    let _deaf = UnixListener::bind(directory.path().join("s")).unwrap();
    let deaf = Docker::new(Client::new(Endpoint::Unix(directory.path().join("s")), SHORT_DEADLINE));
    let check = async |docker: &Docker| {
        let error = docker.find("a").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(error.to_string().contains(docker.address()), "{error}");
        assert!(error.hint().unwrap().contains("restart"), "{error:#}");
    };
    tokio::join!(check(&mute.docker), check(&halting.docker), check(&deaf));
}

#[tokio::test]
async fn a_read_or_an_upload_that_podman_fails_is_made_again_and_a_change_is_not() {
    static READS: AtomicU32 = AtomicU32::new(0);
    let engine = Scripted::new(PODMAN, DEADLINE, |request| {
        if request.contains("/ending/") && READS.fetch_add(1, SeqCst) == 2 {
            return Answer::Json(200, json!({ "Id": "1", "Name": "ending" }));
        }
        Answer::Json(500, json!({ "message": "read /proc/7/cgroup: no such process" }))
    });
    let take_count = || std::mem::take(&mut *engine.requests.lock().unwrap()).len();
    assert_eq!(engine.docker.find("ending").await.unwrap().unwrap().id, "1");
    take_count();

    let error = engine.docker.find("broken").await.unwrap_err();
    assert!(format!("{error:#}").contains("no such process"), "{error:#}");
    assert_eq!(take_count(), 4);
    engine.docker.client.call(super::client::Request::put("/containers/1/archive")).await.unwrap();
    assert_eq!(take_count(), 4);
    engine.docker.remove_workspace("work").await.unwrap_err();
    assert_eq!(take_count(), 1);
}

#[tokio::test]
async fn a_call_is_repeated_if_another_image_went_in_the_middle_of_it() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let engine = Scripted::new("1.44", DEADLINE, |_| match CALLS.fetch_add(1, SeqCst) % 2 {
        0 => {
            Answer::Json(404, json!({ "message": "NotFound: content digest sha256:1: not found" }))
        }
        _ => Answer::Json(200, json!([])),
    });
    assert!(engine.docker.list_snapshots("task").await.unwrap().is_empty());
    assert!(engine.docker.list_images(&[]).await.unwrap().is_empty());
    assert!(engine.docker.remove_image("built").await.unwrap());
}

#[tokio::test]
async fn a_list_of_images_is_repeated_for_as_long_as_other_ones_go() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let engine = Scripted::new(PODMAN, DEADLINE, |_| match CALLS.fetch_add(1, SeqCst) {
        10 => Answer::Json(200, json!([])),
        call => {
            Answer::Json(500, json!({ "message": format!("image {} not known", call.min(11)) }))
        }
    });
    assert!(engine.docker.list_snapshots("task").await.unwrap().is_empty());
    // The same image each time is no race.
    let error = engine.docker.list_snapshots("task").await.unwrap_err();
    assert!(format!("{error:#}").contains("image 11 not known"), "{error:#}");
    assert_eq!(CALLS.load(SeqCst), 15);
}

#[tokio::test]
async fn a_refused_stop_counts_if_the_container_has_been_stopped_and_woken() {
    let engine = Scripted::new(PODMAN, DEADLINE, |request| {
        let state = json!({ "Status": "running", "FinishedAt": "2025-01-01T00:00:00Z" });
        match request.starts_with("GET") {
            true => Answer::Json(200, json!({ "Id": "1", "Name": "box", "State": state })),
            false => Answer::Json(500, json!({ "message": "refusing to clean up" })),
        }
    });
    let mut seen = engine.docker.find("box").await.unwrap().unwrap();
    assert_eq!(engine.docker.stop(&seen).await.unwrap_err().kind(), ErrorKind::Engine);
    seen.details.as_mut().unwrap().finished = None;
    engine.docker.stop(&seen).await.unwrap();
}

#[tokio::test]
async fn an_endless_reply_is_cut_off_by_its_size() {
    let engine = Scripted::new("1.44", DEADLINE, |_| Answer::Endless);
    let error = engine.docker.list(&[]).await.unwrap_err();
    assert!(format!("{error:#}").contains("limit"), "{error:#}");
    let error = engine.docker.pull("image", None, &Notifier::default()).await.unwrap_err();
    assert!(format!("{error:#}").contains("no end"), "{error:#}");
}

#[tokio::test]
async fn a_pull_may_outlast_the_deadline_while_it_makes_progress() {
    let engine = Scripted::new("1.44", SHORT_DEADLINE, |_| {
        // It starts again half way, as after a broken connection.
        let lines = (1..10).chain(5..15).map(downloading);
        let end = json!({ "status": "Pull complete", "id": "a", "progressDetail": {} });
        Answer::Lines { lines: lines.chain([end]).collect(), ends: true }
    });
    let (notifier, heard) = listener();
    engine.docker.pull("registry.invalid:5000/slow", None, &notifier).await.unwrap();

    assert!(engine.requests.lock().unwrap()[1].ends_with("slow&tag=latest"));
    let heard = heard.lock().unwrap();
    let reports = heard.iter().filter_map(|notice| match notice {
        Notice::Pull(it) => Some((it.done_bytes, it.total_bytes, it.finished)),
        _ => None,
    });
    let reports: Vec<_> = reports.collect();
    assert!(reports.len() > 3 && reports.is_sorted(), "{reports:?}");
    assert_eq!(reports.last(), Some(&(30, 30, true)));
}

#[tokio::test]
async fn a_stalled_pull_times_out_and_ends_its_progress() {
    let engine = Scripted::new("1.44", SHORT_DEADLINE, |_| Answer::Lines {
        lines: vec![downloading(1)],
        ends: false,
    });
    let (notifier, heard) = listener();
    let error = engine.docker.pull("registry.invalid/stalls:1", None, &notifier).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(matches!(heard.lock().unwrap().last(), Some(Notice::Pull(it)) if it.finished));
}

#[tokio::test]
async fn a_pull_that_only_repeats_its_progress_times_out() {
    let engine = Scripted::new("1.44", SHORT_DEADLINE, |_| {
        // As containerd's image store reports a download that stands still.
        Answer::Lines { lines: vec![downloading(7); 100], ends: true }
    });
    let pulled = engine.docker.pull("registry.invalid/stalls:1", None, &Notifier::default()).await;
    assert_eq!(pulled.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn an_error_inside_a_successful_pull_reply_fails_the_pull() {
    let engine = Scripted::new("1.44", DEADLINE, |_| {
        let failure = json!({ "errorDetail": { "message": "unexpected EOF" } });
        Answer::Lines { lines: vec![downloading(1), failure], ends: true }
    });
    let error =
        engine.docker.pull("registry.invalid/x", None, &Notifier::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Image);
    assert!(format!("{error:#}").contains("unexpected EOF"), "{error:#}");
}

#[tokio::test]
async fn an_image_name_cannot_steer_the_request() {
    let engine = Scripted::new("1.44", DEADLINE, |_| Answer::Json(200, json!({})));
    for name in ["", "../containers/x", "a/../b", "a?b=c", "a b", "a//b", &"x".repeat(600)] {
        assert_eq!(engine.docker.has_image(name, None).await.unwrap_err().kind(), ErrorKind::Image);
    }
    assert!(engine.requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn each_limit_that_the_engine_dropped_is_named() {
    let engine = Scripted::new("1.44", DEADLINE, |_| {
        Answer::Json(200, json!({ "Id": "1", "HostConfig": { "Memory": 9, "PidsLimit": null } }))
    });
    let limits = Limits { millicpus: Some(500), memory_bytes: Some(9), pids: Some(64) };
    let blueprint = Blueprint {
        name: "box",
        labels: &Default::default(),
        spec: &Spec { image: "image".into(), limits, ..Spec::default() },
        workspace: None,
        serve: Default::default(),
        host_mount: None,
        fresh_image: false,
        origin: None,
    };
    let (notifier, heard) = listener();
    engine.docker.create(&blueprint, &notifier).await.unwrap();
    let heard = format!("{:?}", heard.lock().unwrap());
    assert!(
        heard.contains("cpus") && heard.contains("pids") && !heard.contains("memory"),
        "{heard}"
    );
}

#[test]
fn odd_accounts_of_a_container_are_read_on_the_safe_side() {
    let read = |state: Value| {
        let account = json!({ "State": state, "Config": { "Labels": null }, "Mounts": null });
        serde_json::from_value::<observe::Inspection>(account).unwrap().read(None)
    };
    for time in ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "soon", ""] {
        let container = read(json!({ "Status": "exited", "ExitCode": 3, "FinishedAt": time }));
        assert_eq!(container.phase, Phase::Exited(Some(3)));
        assert_eq!(container.details.unwrap().finished, None);
    }
    assert_eq!(read(json!({ "Status": "hibernating" })).phase, Phase::Unsettled);
    let rebooted = read(json!({ "Status": "created", "StartedAt": "2025-01-01T00:00:00.1+02:00" }));
    assert_eq!(rebooted.phase, Phase::Exited(Some(ENGINE_WENT_DOWN)));

    let finished = |status, started| {
        let finished = "2025-01-01T00:00:00Z";
        let state = json!({ "Status": status, "StartedAt": started, "FinishedAt": finished });
        read(state).details.unwrap().finished
    };
    assert_eq!(finished("created", "2025-01-09T00:00:00Z"), None, "the end of an earlier run");
    assert!(finished("running", "2025-01-09T00:00:00Z").is_some());
    assert!(finished("exited", "2025-01-01T00:00:00.02Z").is_some(), "a very short run");
}

#[test]
fn a_container_is_broken_only_if_a_fresh_one_might_start() {
    let judge = |status: u16, message: &str, phase| {
        let body = json!({ "message": message }).to_string().into();
        let refusal = Reply { status: status.try_into().unwrap(), body, address: "here".into() };
        start::judge(&refusal, "staybox-network", phase)
    };
    let stopped = Some(Phase::Exited(Some(0)));
    assert!(matches!(judge(500, "already started", Some(Phase::Running)), Ok(Start::Started)));
    assert!(matches!(judge(404, "No such container: 1", None), Ok(Start::LookAgain)));
    assert!(matches!(judge(409, "marked for removal", stopped), Ok(Start::LookAgain)));
    assert!(judge(404, "network lab not found", stopped).is_err());
    assert!(judge(400, "bind source path does not exist: /x", stopped).is_err());
    assert!(matches!(judge(500, "staybox-network: bad layer", stopped), Ok(Start::Broken(_))));
    assert!(matches!(judge(400, "exec format error", None), Ok(Start::Broken(_))));
}

#[tokio::test]
async fn a_refusal_is_a_lost_race_even_if_its_cause_is_over_by_the_next_look() {
    let engine = Scripted::new(PODMAN, DEADLINE, |request| {
        let refusal = |message| Answer::Json(500, json!({ "message": message }));
        let seen =
            |id, status| Answer::Json(200, json!({ "Id": id, "State": { "Status": status } }));
        match request {
            _ if request.contains("/woken/json") => seen("woken", "running"),
            _ if request.contains("/stopped/json") => seen("stopped", "exited"),
            _ if request.contains("/rename") => refusal("the name is in use"),
            _ if request.starts_with("GET") => Answer::Json(404, json!({})),
            _ => refusal("container state improper"),
        }
    });
    let (docker, with_id) =
        (&engine.docker, |id: &str| Container { id: id.into(), ..Container::default() });
    assert!(docker.exec(&with_id("woken"), &["true"]).await.unwrap().is_none());
    assert_eq!(docker.remove(&with_id("stopped"), false).await.unwrap(), Removal::Refused);
    assert!(!docker.rename(&with_id("stopped"), "freed").await.unwrap());
}
