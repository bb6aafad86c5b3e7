//! How streams share a connection.

use std::time::Duration;

use staybox_protocol::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::time::timeout;

use crate::without_hanging;

struct Connection {
    opener: Opener,
    acceptor: Acceptor,
}

impl Connection {
    fn new() -> Self {
        let (host, guest) = duplex(4096);
        let ((host_in, host_out), (guest_in, guest_out)) = (split(host), split(guest));
        let (opener, host) = host_end(host_in, host_out);
        let (acceptor, guest) = guest_end(guest_in, guest_out);
        tokio::spawn(host);
        tokio::spawn(guest);
        Self { opener, acceptor }
    }

    /// The host's and the guest's end of a new stream.
    async fn stream(&mut self) -> (Stream, Stream) {
        (self.opener.open(&Request::Status).unwrap(), self.acceptor.next().await.unwrap().1)
    }

    /// Two sockets that are relayed to each other.
    async fn sockets(&mut self) -> (DuplexStream, DuplexStream) {
        let (host, guest) = self.stream().await;
        let relayed = |Stream { sender, mut inbox, .. }| {
            let (socket, far) = duplex(4096);
            let (reader, writer) = split(far);
            tokio::spawn(async move { relay(reader, writer, &sender, &mut inbox).await });
            socket
        };
        (relayed(host), relayed(guest))
    }
}

/// Sends until the peer takes no more, and says how many frames that was.
async fn fill(sender: &Sender, size: usize) -> usize {
    let mut frames = 0;
    let second = Duration::from_secs(1);
    while timeout(second, sender.data(Channel::Main, vec![7; size])).await == Ok(Ok(())) {
        frames += 1;
        assert!(frames * size.max(64) < 1 << 20, "a stalled stream holds too much");
    }
    frames
}

#[test]
fn a_stalled_stream_holds_little_delays_no_other_and_loses_nothing() {
    for size in [1, 1000, CHUNK] {
        without_hanging(async {
            let mut connection = Connection::new();
            let (mut stalled, mut flooding) = connection.stream().await;
            let frames = fill(&flooding.sender, size).await;
            fill(&stalled.sender, size).await;

            let (mut host, Stream { sender, .. }) = connection.stream().await;
            tokio::spawn(async move { sender.data(Channel::Main, vec![1; 4 << 20]).await });
            let mut received = 0;
            while let Some(Item::Data(_, data)) = host.inbox.next().await {
                received += data.len();
            }
            assert_eq!(received, 4 << 20);
            assert_eq!(connection.opener.ping().await, Ok(()));
            stalled.sender.control(Control::Kill);
            assert_eq!(flooding.controls.next().await, Some(Control::Kill));

            for _ in 0..frames {
                let item = stalled.inbox.next().await;
                assert!(item == Some(Item::Data(Channel::Main, vec![7; size])));
            }
            assert_eq!(flooding.sender.reply(Reply::Done).await, Ok(()));
            assert_eq!(stalled.inbox.next().await, Some(Item::Reply(Reply::Done)));
        });
    }
}

#[test]
fn dropping_a_stream_frees_a_sender_that_waits_for_room() {
    without_hanging(async {
        let mut connection = Connection::new();
        let (host, guest) = connection.stream().await;
        fill(&guest.sender, CHUNK).await;
        let (sent, ()) = tokio::join!(guest.sender.eof(), async { drop(host) });
        assert_eq!(sent, Err(Closed));
        assert_eq!(connection.opener.streams(), (0, 1));
    });
}

#[test]
fn streams_over_the_limit_are_refused_until_one_closes() {
    without_hanging(async {
        let connection = Connection::new();
        let open = || connection.opener.open(&Request::Status);
        let mut streams: Vec<_> = (0..MAX_STREAMS).map(|_| open().unwrap()).collect();
        assert!(open().is_err());
        streams.pop();
        assert!(open().is_ok());
        assert_eq!(connection.opener.ping().await, Ok(()));
    });
}

#[test]
fn a_relay_passes_on_a_half_close_from_either_side() {
    without_hanging(async {
        let mut connection = Connection::new();
        let (one, other) = (connection.sockets().await, connection.sockets().await);
        for (mut first, mut second) in [one, (other.1, other.0)] {
            let mut heard = Vec::new();
            first.write_all(b"question").await.unwrap();
            first.shutdown().await.unwrap();
            second.read_to_end(&mut heard).await.unwrap();
            assert_eq!(heard, b"question");
            tokio::spawn(async move { second.write_all(&vec![1; 2 << 20]).await });
            assert_eq!(first.read_to_end(&mut heard).await.unwrap(), 2 << 20);
        }
    });
}

#[test]
fn a_relay_delivers_the_answer_of_a_server_that_hangs_up_on_a_request() {
    without_hanging(async {
        let mut connection = Connection::new();
        let (mut client, mut server) = connection.sockets().await;
        client.write_all(&vec![1; 100_000]).await.unwrap();
        server.write_all(b"too large").await.unwrap();
        drop(server);
        let mut answer = Vec::new();
        client.read_to_end(&mut answer).await.unwrap();
        assert_eq!(answer, b"too large");
        assert!(client.write_all(&vec![1; 4 << 20]).await.is_err());
        assert_eq!(connection.opener.streams().0, 0);
    });
}
