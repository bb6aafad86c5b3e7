//! One client: the greeting, then a task for each request.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use staybox_protocol::{
    Acceptor, Failure, FailureKind, GuestHello, HostHello, Reply, Request, Stream, VERSION,
    WireError, guest_end, read_hello, write_hello,
};
use tokio::net::UnixStream;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::activity::Client;
use crate::failure::failure;
use crate::serve::Guest;
use crate::{command, files, jobs, listen, port, probe, shutdown, status};

/// A bridge's client may die unnoticed before its hello, when there is no probing it yet.
const BRIDGE_HELLO_PATIENCE: Duration = Duration::from_secs(60);

pub async fn serve(guest: &'static Guest, mut socket: UnixStream) {
    let Some(mut presence) = guest.activity.admit() else { return };
    let bridge = Path::new(listen::socket_path());
    let is_bridged = socket.local_addr().is_ok_and(|it| it.as_pathname() == Some(bridge));
    let (mut reader, mut writer) = socket.split();
    let hello = GuestHello { version: VERSION, boot: guest.boot };
    if write_hello(&mut writer, &hello).await.is_err() {
        return;
    }
    let patience = if is_bridged { BRIDGE_HELLO_PATIENCE } else { Duration::MAX };
    let Ok(Ok(HostHello { role, .. })) = timeout(patience, read_hello(&mut reader)).await else {
        return;
    };
    let client = Rc::new(presence.identify(role));
    let (mut acceptor, driver) = guest_end(reader, writer);
    let probing = is_bridged.then(|| spawn_local(probe::watch(acceptor.prober())));
    let requests = async {
        tokio::select! {
            () = accept(guest, &client, &mut acceptor) => return,
            () = guest.activity.stopping() => acceptor.ignore_pings(),
        }
        // Another request to stop is still answered.
        accept(guest, &client, &mut acceptor).await;
    };
    tokio::join!(driver, requests);
    if let Some(probing) = probing {
        probing.abort();
    }
}

async fn accept(guest: &'static Guest, client: &Rc<Client>, acceptor: &mut Acceptor) {
    while let Some((request, stream)) = acceptor.next().await {
        spawn_local(answer(guest, client.clone(), request, stream));
    }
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
