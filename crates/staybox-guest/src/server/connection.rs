//! One client: the greeting, then a task for each request.

use std::future::poll_fn;
use std::path::Path;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use staybox_protocol::{
    Acceptor, Caller, Failure, FailureKind, GatewayRequest, GuestHello, HostHello, Reply, Request,
    Stream, VERSION, WireError, guest_end, read_hello, write_hello,
};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::guest::Guest;
use super::probe;
use crate::activity::Client;
use crate::lifetime::shutdown;
use crate::services::{files, jobs, port, run, status};
use crate::sys::failure::{failure, is_out_of_descriptors};
use crate::sys::socket;

const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// A bridge's client may die unnoticed before its hello, when there is no probing it yet.
const BRIDGE_HELLO_DEADLINE: Duration = Duration::from_secs(60);

/// Accepts clients until the guest decides to exit.
pub async fn listen(guest: &'static Guest, listener: UnixListener) {
    loop {
        let accepted = tokio::select! {
            biased;
            () = guest.activity.stopping() => return,
            accepted = listener.accept() => accepted,
        };
        let accepted = match accepted {
            // One more client can then be told what is wrong, and can kill the cause.
            Err(error) if is_out_of_descriptors(&error) && guest.reserve.release() => {
                let waiting = poll_fn(|context| Poll::Ready(listener.poll_accept(context))).await;
                guest.reserve.refill();
                let Poll::Ready(accepted) = waiting else { continue };
                accepted
            }
            accepted => accepted,
        };
        match accepted {
            Ok((socket, _)) => drop(spawn_local(async {
                serve(guest, socket).await;
                guest.reserve.refill();
            })),
            // Out of descriptors or memory. The client waits in the backlog.
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}

/// Accepts clients on the link too.
pub async fn fetch_link(guest: &'static Guest) -> std::io::Result<()> {
    guest.link.fetch(|listener| spawn_local(listen(guest, listener))).await
}

async fn serve(guest: &'static Guest, mut socket: UnixStream) {
    let Some(mut presence) = guest.activity.admit() else { return };
    let bridge = Path::new(socket::path());
    let is_bridged = socket.local_addr().is_ok_and(|it| it.as_pathname() == Some(bridge));
    let (mut reader, mut writer) = socket.split();
    let hello = GuestHello { version: VERSION, boot: guest.boot };
    if write_hello(&mut writer, &hello).await.is_err() {
        return;
    }
    let deadline = if is_bridged { BRIDGE_HELLO_DEADLINE } else { Duration::MAX };
    let Ok(Ok(HostHello { role, .. })) = timeout(deadline, read_hello(&mut reader)).await else {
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
    // A gateway's requests last as long as it does, and are no burst to tidy up after.
    let is_lasting = matches!(request, Ok(Request::Gateway(_)));
    let _request = (!is_lasting).then(|| guest.activity.requests.enter());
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
    let Guest { activity, census, launcher, .. } = guest;
    let (caller, request) = match request {
        Request::For(caller, request) => (caller, *request),
        request => (Caller::default(), request),
    };
    let acts =
        matches!(request, Request::Run(_) | Request::File(_) | Request::Job(_) | Request::Stop(_));
    if acts && !guest.freezer.admit(&stream.sender).await {
        return Ok(());
    }
    match request {
        Request::For(..) => Err(Failure::new(FailureKind::Invalid, "the request has two callers")),
        Request::Stop(when) => {
            shutdown::request(activity, census, client, when, &stream.sender).await
        }
        // The host sees the connection end, as it would have a moment later.
        _ if activity.is_stopping() => std::future::pending().await,
        Request::Run(command) => {
            run::serve(launcher, &guest.jobs, activity, client, &caller, command, stream).await
        }
        Request::Freeze => guest.freezer.serve(launcher, census, stream).await,
        Request::Status => status::report(activity, census, &stream.sender).await,
        Request::Processes => status::list_processes(census, &stream.sender).await,
        Request::Link => {
            fetch_link(guest).await.map_err(|it| failure("cannot fetch the link", it))?;
            let _ = stream.sender.reply(Reply::Done).await;
            Ok(())
        }
        Request::File(request) => {
            files::serve(&launcher.defaults, activity, client, &caller, request, stream).await
        }
        Request::Connect(number) => port::serve(number, stream).await,
        Request::Job(request) => jobs::serve(&guest.jobs, &caller, request, stream).await,
        Request::Gateway(request) => {
            if matches!(&request, GatewayRequest::Configure { resolver, .. } if !resolver.is_empty())
                && let Some(hosts) = &guest.hosts
            {
                hosts.drop_unreachable();
            }
            let served = guest.gateway.serve(&launcher.defaults, request, stream).await;
            served.map_err(|it| failure("cannot serve the gateway", it))
        }
    }
}
