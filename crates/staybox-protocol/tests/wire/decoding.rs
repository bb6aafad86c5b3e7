//! Whatever a peer sends is a value or an error.

use proptest::collection::vec;
use proptest::prelude::*;
use staybox_protocol::*;
use tokio::io::AsyncWriteExt;

use crate::{seeded, without_hanging};

/// Mostly small numbers, so that lengths and tags are often valid ones.
fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![3 => Just(0), 4 => 0..12u8, 1 => any::<u8>()], 0..most)
}

fn frame() -> impl Strategy<Value = Frame> {
    let stream = prop_oneof![12 => 1..3u32, 1 => 0..5u32];
    let usual = [Frame::DATA, Frame::STDERR, Frame::EOF, Frame::REPLY, Frame::CLOSE];
    let kind = prop_oneof![6 => prop::sample::select(usual.to_vec()), 1 => 0..13u8];
    let payload = prop_oneof![6 => bytes(9), 1 => (CHUNK - 1..CHUNK + 2).prop_map(|n| vec![0; n])];
    (stream, kind, payload).prop_map(|(stream, kind, payload)| Frame { stream, kind, payload })
}

async fn wire(frames: &[Frame]) -> Vec<u8> {
    let mut wire = Vec::new();
    for frame in frames {
        write_frame(&mut wire, frame).await.unwrap();
    }
    wire
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn arbitrary_bytes_are_frames_that_encode_back_to_them_and_then_an_error(input in bytes(200)) {
        without_hanging(async {
            let (mut reader, mut frames) = (&input[..], Vec::new());
            while let Ok(frame) = read_frame(&mut reader).await {
                frames.push(frame);
            }
            assert!(input.starts_with(&wire(&frames).await));
        });
    }

    #[test]
    fn frames_survive_any_split_between_reads(
        frames in vec((any::<u32>(), any::<u8>(), bytes(40)), 0..6),
        split in 1..30usize,
    ) {
        without_hanging(async {
            let (mut writer, mut reader) = tokio::io::duplex(split);
            for (stream, kind, payload) in frames {
                let frame = Frame { stream, kind, payload };
                let (_, read) = tokio::join!(write_frame(&mut writer, &frame), read_frame(&mut reader));
                assert_eq!(read, Ok(frame));
            }
        });
    }

    #[test]
    fn a_length_over_the_limit_is_refused_before_its_payload(
        length in MAX_PAYLOAD as u32 + 1..=u32::MAX,
    ) {
        without_hanging(async {
            let (mut writer, mut reader) = tokio::io::duplex(64);
            writer.write_all(&[&length.to_le_bytes()[..], &[1, 0, 0, 0, 2]].concat()).await.unwrap();
            assert!(matches!(read_frame(&mut reader).await, Err(WireError::Violation(_))));
        });
    }

    #[test]
    fn only_a_hello_frame_is_a_hello(input in bytes(40)) {
        if without_hanging(read_hello::<GuestHello>(&mut &input[..])).is_ok() {
            prop_assert_eq!(&input[2..9], [0; 7]);
        }
    }

    #[test]
    fn text_in_place_of_a_hello_is_quoted(text in "[a-z][a-z :/]{3,80}[a-z]") {
        let read = without_hanging(read_hello::<GuestHello>(&mut text.as_bytes()));
        prop_assert_eq!(read, Err(WireError::NotAGuest(text)));
    }

    #[test]
    fn what_decodes_as_a_message_survives_encoding(input in bytes(60)) {
        if let Ok(reply) = decode::<Reply>(&input) {
            prop_assert_eq!(decode(&encode(&reply)), Ok(reply));
        }
        if let Ok(request) = decode::<Request>(&input) {
            prop_assert_eq!(decode(&encode(&request)), Ok(request));
        }
    }

    #[test]
    fn a_host_fed_arbitrary_frames_ends_every_stream_and_mixes_up_none(frames in vec(frame(), 0..16)) {
        without_hanging(async {
            let input = wire(&frames).await;
            let (opener, driver) = host_end(&input[..], tokio::io::sink());
            let streams = [1, 2].map(|id| (id, opener.open(&Request::Status).unwrap()));
            driver.await;
            opener.ended().await;
            for (id, mut stream) in streams {
                let mut sent = frames.iter().filter(|it| it.stream == id && it.kind == Frame::DATA);
                while let Some(item) = stream.inbox.next().await {
                    if let Item::Data(Channel::Main, data) = item {
                        assert!(data.len() <= CHUNK && sent.next().unwrap().payload == data);
                    }
                }
                assert_eq!(stream.sender.eof().await, Err(Closed));
            }
        });
    }
}

#[test]
fn a_count_that_the_bytes_cannot_hold_is_refused() {
    let mut entries = encode(&Reply::File(FileReply::Entries(Vec::new())));
    entries.pop();
    entries.extend(encode(&(u64::MAX >> 1)));
    assert!(decode::<Reply>(&entries).is_err());
}

#[test]
fn a_hello_may_grow_and_nothing_beyond_it_is_read() {
    without_hanging(async {
        let hello = GuestHello { version: VERSION + 1, boot: 7 };
        let mut wire = Vec::new();
        write_hello(&mut wire, &(&hello, "a later field")).await.unwrap();
        wire.extend(b"next");
        let mut reader = &wire[..];
        assert_eq!(read_hello(&mut reader).await, Ok(hello));
        assert_eq!(reader, b"next");
    });
}
