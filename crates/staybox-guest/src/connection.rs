//! One client: the greeting, then a task for each request.

use std::rc::Rc;

use staybox_protocol::{
    Failure, FailureKind, GuestHello, HostHello, Reply, Request, Stream, VERSION, WireError,
    guest_end, read_hello, write_hello,
};
use tokio::net::UnixStream;
use tokio::task::spawn_local;

use crate::activity::Client;
use crate::failure::failure;
use crate::serve::Guest;
use crate::{command, files, jobs, port, shutdown, status};

pub async fn serve(guest: &'static Guest, mut socket: UnixStream) {
    let Some(mut presence) = guest.activity.admit() else { return };
    let (mut reader, mut writer) = socket.split();
    let hello = GuestHello { version: VERSION, boot: guest.boot };
    if write_hello(&mut writer, &hello).await.is_err() {
        return;
    }
    let Ok(HostHello { role, .. }) = read_hello(&mut reader).await else { return };
    let client = Rc::new(presence.identify(role));
    let (mut acceptor, driver) = guest_end(reader, writer);
    let requests = async {
        while let Some((request, stream)) = acceptor.next().await {
            spawn_local(answer(guest, client.clone(), request, stream));
        }
    };
    tokio::join!(driver, requests);
}

async fn answer(
    guest: &'static Guest,
    client: Rc<Client>,
    request: Result<Request, WireError>,
    stream: Stream,
) {
    let _request = guest.activity.request();
    let sender = stream.sender.clone();
    let outcome = match request {
        Ok(request) => dispatch(guest, &client, request, stream).await,
        Err(_) => Err(Failure::new(
            FailureKind::Unsupported,
            "the sandbox's guest is too old for this request",
        )),
    };
    if let Err(mut failure) = outcome {
        // It may quote a name of any length, and a reply must fit in one frame.
        failure.message.truncate(failure.message.floor_char_boundary(8 << 10));
        let _ = sender.reply(Reply::Failed(failure)).await;
    }
}

/// A handler sends its own replies, except for a failure. A host that has left is no failure.
async fn dispatch(
    guest: &'static Guest,
    client: &Client,
    request: Request,
    stream: Stream,
) -> Result<(), Failure> {
    match request {
        Request::Stop(when) => shutdown::request(guest, client, when, &stream.sender).await,
        // The host sees the connection end, as it would have a moment later.
        _ if guest.activity.is_stopping() => std::future::pending().await,
        Request::Run(command) => command::serve(guest, client, command, stream).await,
        Request::Status => status::report(guest, &stream.sender).await,
        Request::Processes => status::list_processes(guest, &stream.sender).await,
        Request::Link => {
            guest.link.fetch(guest).await.map_err(|it| failure("cannot fetch the link", it))?;
            let _ = stream.sender.reply(Reply::Done).await;
            Ok(())
        }
        Request::File(request) => files::serve(guest, request, stream).await,
        Request::Connect(number) => port::serve(number, stream).await,
        Request::Job(request) => jobs::serve(guest, request, stream).await,
    }
}
