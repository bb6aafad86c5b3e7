//! The command line, facing a guest that breaks the protocol. The test takes the guest's place on
//! the link; the library's own tests go through the many ways to misbehave.

use std::path::{Path, PathBuf};

use staybox_protocol::{Frame, GuestHello, HostHello, read_frame, read_hello, write_hello};
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};

use crate::support::*;

fn find_link(directory: &Path) -> Option<PathBuf> {
    directory.read_dir().ok()?.flatten().find_map(|entry| match entry.file_name() == "link.sock" {
        true => Some(entry.path()),
        false => find_link(&entry.path()),
    })
}

/// Greets one client as the real guest would, and answers its request with these bytes.
async fn play(link: &UnixListener, hello: &GuestHello, answer: &[u8]) -> UnixStream {
    // A client that is greeted late comes again.
    let mut client = loop {
        let (mut client, _) = link.accept().await.unwrap();
        let _ = write_hello(&mut client, hello).await;
        if read_hello::<HostHello>(&mut client).await.is_ok() {
            break client;
        }
    };
    while read_frame(&mut client).await.unwrap().kind == Frame::PING {
        client.write_all(&[0, 0, 0, 0, 0, 0, 0, 0, Frame::PONG]).await.unwrap();
    }
    client.write_all(answer).await.unwrap();
    client
}

#[tokio::test]
async fn a_guest_that_breaks_the_protocol_gets_an_error() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    fixture.sh("true");
    let path = find_link(fixture.home()).unwrap();
    let hello = read_hello(&mut UnixStream::connect(&path).await.unwrap()).await.unwrap();
    let short_path = fixture.home().join("socket");
    let link = UnixListener::bind(&short_path).unwrap();
    std::fs::rename(short_path, path).unwrap();

    let answers: [(&[u8], _); _] = [
        (&[255, 255, 255, 255, 1, 0, 0, 0, Frame::DATA], "over the size limit"),
        (&[0, 0, 0, 0, 9, 0, 0, 0, Frame::DATA], "unknown stream"),
        (&[1, 0, 0, 0, 1, 0, 0, 0, Frame::REPLY, 99], "cannot be decoded"),
    ];
    for (answer, reason) in answers {
        for arguments in [["run", "-n", "true"], ["cp", ":file", "copy"]] {
            let client = fixture.staybox(arguments).start();
            let _open = tokio::time::timeout(PATIENCE, play(&link, &hello, answer)).await.unwrap();
            let outcome = client.finish();
            assert!(outcome.code == 125 && outcome.stderr.contains(reason), "{outcome:?}");
        }
    }
    assert!(!fixture.home().join("copy").exists());
}
