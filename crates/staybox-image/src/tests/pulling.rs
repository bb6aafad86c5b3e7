use std::collections::HashMap;
use std::io::Read;
use std::net::TcpStream;
use std::ops::ControlFlow;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use serde_json::json;

use super::scripted_registry::{Asked, Server, reply, reply_in_part};
use super::{Fixture, configuration, descriptor, gzip, layer, manifest};
use crate::{Credentials, Digest, ErrorKind, Image, Progress, Pull, Result, native_architecture};

/// An image of two layers under the tag `1`, behind an index.
#[derive(Clone)]
struct Published {
    documents: HashMap<String, Vec<u8>>,
    top_layer: String,
}

impl Published {
    fn new() -> Self {
        let layers = [layer("a", "lower"), layer("b", "upper")];
        let (config, blobs) =
            (configuration(&[&layers[0], &layers[1]]), layers.map(|it| gzip(&it)));
        let manifest = manifest(&config, &blobs);
        let [mut foreign, mut native] = [descriptor(b"absent"), descriptor(&manifest)];
        foreign["platform"] = json!({ "os": "linux", "architecture": "s390x" });
        native["platform"] = json!({ "os": "linux", "architecture": native_architecture() });
        let index = json!({ "manifests": [foreign, native] }).to_string().into_bytes();
        let top_layer = Digest::of(&blobs[1]).to_string();
        let by_digest = blobs.into_iter().chain([config, manifest]);
        let by_digest = by_digest.map(|it| (Digest::of(&it).to_string(), it));
        Self { documents: by_digest.chain([("1".to_owned(), index)]).collect(), top_layer }
    }

    fn answer(&self, asked: &Asked, stream: &mut TcpStream) {
        let unknown = br#"{"errors": [{"message": "manifest unknown"}]}"#;
        match self.documents.get(asked.target.rsplit('/').next().unwrap()) {
            Some(document) => reply(stream, "200 OK", "", document),
            None => reply(stream, "404 Not Found", "", unknown),
        }
    }

    fn serve(self) -> Server {
        Server::start(move |asked, stream| self.answer(asked, stream))
    }

    /// Serves it, but for the top layer, which is left to `answer`.
    fn serve_but(self, answer: fn(&Asked, &mut TcpStream, &[u8])) -> Server {
        Server::start(move |asked, stream| match asked.target.ends_with(&self.top_layer) {
            true => answer(asked, stream, &self.documents[&self.top_layer]),
            false => self.answer(asked, stream),
        })
    }
}

fn pull(
    fixture: &Fixture,
    server: &Server,
    name: &str,
    change: impl FnOnce(&mut Pull),
) -> Result<Image> {
    let mut pull = Pull {
        reference: &format!("{}/{name}", server.address).parse().unwrap(),
        architecture: native_architecture(),
        credentials: None,
        timeout: Duration::from_secs(60),
        on_progress: &|_| ControlFlow::Continue(()),
    };
    change(&mut pull);
    fixture.store.pull(&pull)
}

#[test]
fn many_pulls_at_once_fetch_each_layer_once_and_report_progress_to_the_end() {
    let (fixture, published) = (Fixture::new(), Published::new());
    let server = published.clone().serve();
    let start = Barrier::new(4);
    let one = || {
        let reports = Mutex::new(Vec::<Progress>::new());
        start.wait();
        let pulled = fixture.store.pull(&Pull {
            reference: &format!("{}/x:1", server.address).parse().unwrap(),
            architecture: native_architecture(),
            credentials: None,
            timeout: Duration::from_secs(60),
            on_progress: &|progress| {
                reports.lock().unwrap().push(progress);
                ControlFlow::Continue(())
            },
        });
        assert_eq!(fixture.read(&pulled.unwrap(), "b"), "upper");
        let reports = reports.into_inner().unwrap();
        assert!(reports.is_sorted_by_key(|it| it.done), "{reports:?}");
        assert!(reports.last().is_some_and(|it| it.done == it.total && it.total > 0));
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(one)));

    assert_eq!(server.asked(&published.top_layer).len(), 1);
    assert_eq!(fixture.counts(), [1, 2, 0]);
}

#[test]
fn a_wrong_tag_or_architecture_gives_the_reason() {
    let (fixture, server) = (Fixture::new(), Published::new().serve());
    let error = pull(&fixture, &server, "x:2", |_| {}).unwrap_err();
    assert_eq!((error.kind, &*error.to_string()), (ErrorKind::NotFound, "manifest unknown"));
    let error = pull(&fixture, &server, "x:1", |it| it.architecture = "mips").unwrap_err();
    assert_eq!(error.to_string(), "it has no variant for linux/mips");
}

#[test]
fn whatever_a_digest_names_is_checked() {
    let honest = Published::new();
    for digest in honest.documents.keys().filter(|name| *name != "1") {
        let mut published = honest.clone();
        let document = published.documents.get_mut(digest).unwrap();
        // Both changes leave the meaning as it was: gzip's time stamp, and white space.
        if document[0] == 0x1f {
            document[4] ^= 1
        } else {
            document.push(b' ')
        }
        let (fixture, server) = (Fixture::new(), published.serve());
        let error = pull(&fixture, &server, "x:1", |_| {}).unwrap_err();
        assert!(error.to_string().contains(&format!("should have the digest {digest}")), "{error}");
        assert!(matches!(fixture.counts(), [0, 0 | 1, 0]));
    }
    let index = honest.documents["1"].clone();
    let server = Server::start(move |_, stream| reply(stream, "200 OK", "", &index));
    let pinned = format!("x@{}", Digest::of(b"another"));
    let error = pull(&Fixture::new(), &server, &pinned, |_| {}).unwrap_err();
    assert!(error.to_string().starts_with("the manifest should have"), "{error}");
}

#[test]
fn a_token_is_fetched_with_either_kind_of_login_and_never_follows_a_redirect() {
    let storage = Published::new().serve();
    let elsewhere = storage.address.clone();
    let registry = Server::start(move |asked, stream| {
        let authorization = asked.headers.get("authorization").map(String::as_str);
        let known = authorization == Some("Basic dTpw") || asked.body.contains("refresh_token=r");
        if asked.target.starts_with("/token") && known {
            reply(stream, "200 OK", "", br#"{"access_token": "t"}"#);
        } else if authorization == Some("Bearer t") {
            let location = format!("location: http://{elsewhere}{}\r\n", asked.target);
            reply(stream, "307 Temporary Redirect", &location, b"");
        } else {
            let realm = format!("http://{}/token", asked.headers["host"]);
            let challenge =
                format!("www-authenticate: Bearer scope=\"a,b\", realm=\"{realm}\",service=s\r\n");
            reply(stream, "401 Unauthorized", &challenge, b"");
        }
    });
    let with =
        |credentials| pull(&Fixture::new(), &registry, "x:1", |it| it.credentials = credentials);

    assert_eq!(with(None).unwrap_err().kind, ErrorKind::Denied);
    with(Some(Credentials::Password("u".into(), "p".into()))).unwrap();
    with(Some(Credentials::IdentityToken("r".into()))).unwrap();

    assert_eq!(registry.asked("/token?service=s&scope=repository%3Ax%3Apull").len(), 2);
    let served = storage.asked("");
    assert!(
        served.len() == 10 && served.iter().all(|it| !it.headers.contains_key("authorization"))
    );
}

#[test]
fn a_download_that_breaks_off_is_taken_up_again() {
    let server = Published::new().serve_but(|asked, stream, blob| {
        let Some(range) = asked.headers.get("range") else { return reply_in_part(stream, blob) };
        let offset: usize = range.trim_matches(|it: char| !it.is_numeric()).parse().unwrap();
        reply(stream, "206 Partial Content", "", &blob[offset..]);
    });
    let fixture = Fixture::new();
    let image = pull(&fixture, &server, "x:1", |_| {}).unwrap();
    assert_eq!(fixture.read(&image, "b"), "upper");
}

#[test]
fn a_stalled_or_cancelled_pull_ends_and_leaves_nothing_half_made() {
    let server = Published::new().serve_but(|_, stream, blob| {
        reply_in_part(stream, blob);
        let _ = stream.read(&mut [0]);
    });
    let fixture = Fixture::new();
    let cancelled =
        pull(&fixture, &server, "x:1", |it| it.on_progress = &|_| ControlFlow::Break(()));
    assert_eq!((cancelled.unwrap_err().kind, fixture.counts()), (ErrorKind::Cancelled, [0; 3]));

    let stalled = pull(&fixture, &server, "x:1", |it| it.timeout = Duration::from_secs(1));
    assert_eq!(stalled.unwrap_err().kind, ErrorKind::Stalled);
    assert!(matches!(fixture.counts(), [0, 0 | 1, 0]));
}

#[test]
fn an_endless_manifest_or_redirect_is_cut_short() {
    let huge = Server::start(|_, stream| reply(stream, "200 OK", "", &vec![b' '; 9 << 20]));
    let circular = Server::start(|_, stream| reply(stream, "302 Found", "location: /a\r\n", b""));
    for (server, fault) in [(huge, "larger than 8 MiB"), (circular, "redirects without end")] {
        let error = pull(&Fixture::new(), &server, "x:1", |_| {}).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
