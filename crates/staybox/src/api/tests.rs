//! A guest that misbehaves gets an error, in bounded time and memory.
//!
//! The clock is paused, so waiting costs nothing, and a hang shows at once.

use std::time::Duration;

use staybox_protocol::{
    Attributes, CHUNK, Failure, FailureKind, FileKind, FileReply, FileStat, Frame, GuestHello,
    HostHello, MAX_PAYLOAD, Reply, Role, VERSION, encode, read_frame, read_hello, write_frame,
    write_hello,
};
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::time::{Instant, timeout};

use crate::api::builder::Builder;
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wait::DEADLINE;
use crate::engine::Pipe;
use crate::lifecycle::open::Opened;
use crate::model::container::Container;
use crate::transport::connection::{Connection, Transport};

/// A kind of frame that no host sends.
const NEVER: u8 = Frame::REPLY;
const FILE: FileStat = FileStat {
    kind: FileKind::File,
    size: 0,
    uid: 0,
    gid: 0,
    attributes: Attributes { mode: 0, seconds: 0, nanos: 0 },
};

/// The far end of a handle's connection, once the first request has come.
struct Guest(DuplexStream);

impl Guest {
    async fn send(&mut self, frame: &Frame) {
        if write_frame(&mut self.0, frame).await.is_err() {
            std::future::pending().await
        }
    }

    /// Answers pings, up to a frame of this kind.
    async fn wait_for(&mut self, kind: u8) -> Frame {
        loop {
            match read_frame(&mut self.0).await {
                Ok(frame) if frame.kind == kind => return frame,
                Ok(Frame { kind: Frame::PING, .. }) => self.send(&frame(Frame::PONG, [])).await,
                Ok(_) => {}
                Err(_) => std::future::pending().await,
            }
        }
    }

    /// Sends this for ever, within the rules of flow control.
    async fn repeat(&mut self, frame: Frame) {
        let mut credit = 256 << 10;
        loop {
            while credit > 0 {
                self.send(&frame).await;
                credit -= frame.payload.len() as i64 + 64;
            }
            let granted = self.wait_for(Frame::CREDIT).await.payload;
            credit += i64::from(u32::from_le_bytes(granted.try_into().unwrap()));
        }
    }
}

fn frame(kind: u8, payload: impl Into<Vec<u8>>) -> Frame {
    Frame { stream: 1, kind, payload: payload.into() }
}

fn reply(reply: Reply) -> Frame {
    frame(Frame::REPLY, encode(&reply))
}

fn opened() -> Frame {
    reply(Reply::File(FileReply::Stat(FILE)))
}

/// The error that `ask` gets from a guest that answers it with `play`.
async fn error_from<T>(
    ask: impl AsyncFnOnce(&Sandbox) -> Result<T>,
    play: impl AsyncFnOnce(&mut Guest),
) -> Error {
    let home = tempfile::tempdir().unwrap();
    let builder = Builder::default()
        .home(home.path())
        .set("engine", format!("unix://{}/none", home.path().display()))
        .set("orphan_reaper", "false");
    let (host, guest) = tokio::io::duplex(CHUNK);
    let mut guest = Guest(guest);
    write_hello(&mut guest.0, &GuestHello { version: VERSION, boot: 1 }).await.unwrap();
    let (reader, writer) = tokio::io::split(host);
    let pipe = Pipe { reader: Box::new(reader), writer: Box::new(writer) };
    let connection = Connection::greet(pipe, Transport::Link, Role::Owner, DEADLINE).await.unwrap();
    read_hello::<HostHello>(&mut guest.0).await.unwrap();
    let (container, host_user) = (Container::default(), String::new());
    let opened = Opened {
        container,
        connection,
        spec: Default::default(),
        provisions: Default::default(),
        host_user,
        started: false,
    };
    let sandbox = Sandbox::holding(builder.context().unwrap(), opened);

    let playing = async {
        guest.wait_for(Frame::OPEN).await;
        play(&mut guest).await;
        std::future::pending().await
    };
    tokio::select! {
        outcome = timeout(Duration::from_secs(3600), ask(&sandbox)) => {
            outcome.expect("the host hangs").err().expect("the host sees nothing wrong")
        }
        never = playing => never,
    }
}

async fn read(sandbox: &Sandbox) -> Result<Vec<u8>> {
    sandbox.read_file("file").await
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_breaks_the_rules_is_refused_at_once() {
    let cases = [
        (frame(Frame::DATA, vec![0; MAX_PAYLOAD + 1]), "over the size limit"),
        (frame(Frame::DATA, vec![0; CHUNK + 1]), "over the size limit"),
        (Frame { stream: 0, ..frame(Frame::DATA, [0]) }, "unknown stream"),
        (Frame { stream: 2, ..frame(Frame::DATA, [0]) }, "unknown stream"),
        (frame(Frame::OPEN, [1]), "unexpected kind"),
        (frame(Frame::PING, []), "unexpected kind"),
        (frame(Frame::PONG, []), "unexpected kind"),
        (frame(200, []), "unexpected kind"),
        (frame(Frame::CREDIT, [1]), "malformed"),
        (frame(Frame::CREDIT, [255; 4]), "never sent"),
        (frame(Frame::REPLY, [255; 9]), "cannot be decoded"),
        (frame(Frame::DATA, []), "does not fit"),
        (frame(Frame::STDERR, [0]), "does not fit"),
        (reply(Reply::Started), "does not fit"),
    ];
    for (bad, reason) in cases {
        let began = Instant::now();
        let error = error_from(read, async |guest| {
            guest.send(&opened()).await;
            guest.send(&bad).await;
        })
        .await;
        assert_eq!(error.kind(), ErrorKind::Protocol, "{error:#}");
        assert!(format!("{error:#}").contains(reason), "{error:#}");
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_ignores_the_window_is_cut_off_before_it_has_sent_much() {
    for size in [1, CHUNK] {
        let mut sent = 0;
        let slow_reader = async |sandbox: &Sandbox| {
            let mut reader = sandbox.open_file("file", ..).await?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            while reader.chunk().await?.is_some() {}
            Ok(())
        };
        let error = error_from(slow_reader, async |guest| {
            guest.send(&opened()).await;
            while sent < 2 << 20 {
                guest.send(&frame(Frame::DATA, vec![0; size])).await;
                sent += size.max(64);
            }
        })
        .await;
        assert!(format!("{error:#}").contains("than the window allows"), "{error:#}");
        assert!(sent < 2 << 20);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_file_ends_at_the_cap_or_at_the_end_of_the_range() {
    let endless = async |guest: &mut Guest| {
        guest.send(&opened()).await;
        guest.repeat(frame(Frame::DATA, vec![0; CHUNK])).await;
    };
    assert!(error_from(read, endless).await.to_string().contains("over the 256 MiB"));
    let range = async |sandbox: &Sandbox| sandbox.open_file("file", ..10).await?.chunk().await;
    assert_eq!(error_from(range, endless).await.kind(), ErrorKind::Protocol);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_outlasts_its_timeout_with_output_or_without_is_given_up() {
    for output in [Some(vec![0; CHUNK]), None] {
        let began = Instant::now();
        let run = async |it: &Sandbox| it.shell("yes").timeout(DEADLINE).output().await;
        let error = error_from(run, async |guest| {
            guest.send(&reply(Reply::Started)).await;
            let _ = timeout(DEADLINE + Duration::from_secs(6), guest.wait_for(NEVER)).await;
            match output {
                Some(output) => guest.repeat(frame(Frame::DATA, output)).await,
                None => drop(guest.wait_for(NEVER).await),
            }
        });
        assert_eq!(error.await.to_string(), "the sandbox did not end the command at its timeout");
        assert!(began.elapsed() < 2 * DEADLINE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_with_no_timeout_is_given_up_when_the_guest_falls_silent() {
    let run = async |it: &Sandbox| it.shell("sleep 1d").output().await;
    let error = error_from(run, async |guest| guest.send(&reply(Reply::Started)).await);
    assert_eq!(error.await.kind(), ErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn an_endless_or_treacherous_listing_is_refused() {
    let link = FileStat { kind: FileKind::Symlink(vec![b't'; 4000]), ..FILE };
    let cases = [
        (vec![(b"name".to_vec(), link); 20], ErrorKind::InvalidInput),
        (vec![(b"../name".to_vec(), FILE)], ErrorKind::Protocol),
        (Vec::new(), ErrorKind::Protocol),
    ];
    for (entries, kind) in cases {
        let list = async |sandbox: &Sandbox| sandbox.list_directory(".").await?.collect().await;
        let error = error_from(list, async |guest| {
            guest.send(&reply(Reply::Started)).await;
            guest.repeat(reply(Reply::File(FileReply::Entries(entries)))).await;
        });
        assert_eq!(error.await.kind(), kind);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_is_a_timeout_even_in_the_middle_of_a_frame() {
    for said in [&[][..], &[200, 0, 0, 0, 1, 0, 0, 0, Frame::DATA, 0]] {
        let began = Instant::now();
        let error = error_from(read, async |guest| {
            guest.send(&opened()).await;
            tokio::io::AsyncWriteExt::write_all(&mut guest.0, said).await.unwrap();
        });
        assert_eq!(error.await.kind(), ErrorKind::TimedOut);
        assert!(began.elapsed() < Duration::from_secs(45), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn answering_pings_and_nothing_else_is_a_timeout_too() {
    let after = |first: Option<Frame>| {
        async move |guest: &mut Guest| {
            if let Some(first) = first {
                guest.send(&first).await;
            }
            guest.wait_for(NEVER).await;
        }
    };
    let write = async |sandbox: &Sandbox| sandbox.write_file("file", vec![0; 8 * CHUNK]).await;
    let errors = [
        error_from(read, after(None)).await,
        error_from(read, after(Some(opened()))).await,
        error_from(write, after(Some(reply(Reply::Started)))).await,
        error_from(async |it| it.remove_tree("tree").await, after(None)).await,
        error_from(async |it| it.connect(80).await, after(None)).await,
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::TimedOut; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_cannot_drive_the_terminal() {
    let failure = Failure::new(FailureKind::NotFound, "\x1b[2J\n");
    let error = error_from(read, async |guest| guest.send(&reply(Reply::Failed(failure))).await);
    assert_eq!(error.await.to_string(), "\\u{1b}[2J\\n");
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_cut_does_not_look_finished() {
    let fetch = async |sandbox: &Sandbox| {
        let mut page = Vec::new();
        let read = sandbox.connect(80).await?.read_to_end(&mut page).await;
        assert_eq!(page, b"half");
        read.map_err(|error| error.downcast().unwrap())
    };
    let error = error_from(fetch, async |guest| {
        for frame in [reply(Reply::Started), frame(Frame::DATA, "half"), frame(Frame::CLOSE, [])] {
            guest.send(&frame).await;
        }
    });
    assert_eq!(error.await.kind(), ErrorKind::Lost);
}

#[tokio::test(start_paused = true)]
async fn a_tree_writes_nothing_outside_its_destination() {
    let record = |tag: u8, texts: &[&str]| {
        let texts = texts.iter().flat_map(encode);
        [tag].into_iter().chain(texts).chain(*b"\xed\x03\0\0").collect::<Vec<u8>>()
    };
    let (directory, file) = (|name| record(0, &[name]), |name| record(1, &[name]));
    let (link, close) = (record(4, &["link", ".."]), vec![3]);
    let cases = [
        (vec![file("../escaped")], ErrorKind::Protocol),
        (vec![directory(".."), file("escaped")], ErrorKind::Protocol),
        (vec![link.clone(), file("link/escaped")], ErrorKind::Protocol),
        (vec![link, directory("link"), file("escaped")], ErrorKind::NotADirectory),
        (vec![close.clone(), close.clone(), file("escaped")], ErrorKind::Protocol),
        (vec![close.clone(), file("escaped")], ErrorKind::Protocol),
    ];
    for (records, kind) in cases {
        let root = tempfile::tempdir().unwrap();
        let destination = root.path().join("out");
        let copy = async |sandbox: &Sandbox| sandbox.copy_out("tree", &destination).run().await;
        let batch = [directory("../escaped"), records.concat(), close.clone()].concat();
        let error = error_from(copy, async |guest| {
            guest.send(&frame(Frame::DATA, batch)).await;
            guest.send(&reply(Reply::Done)).await;
        });
        assert_eq!(error.await.kind(), kind);
        let names = root.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(Vec::from_iter(names), ["out"]);
    }
}
