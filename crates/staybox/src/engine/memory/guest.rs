//! As much of a guest as the lifecycle talks to.

use staybox_protocol::{
    Activity, Failure, FailureKind, GuestHello, HostHello, Reply, Request, Role, VERSION,
    guest_end, read_hello, write_hello,
};
use tokio::io::DuplexStream;

use super::world::{Entry, SharedWorld, TYPO};
use crate::engine::Pipe;
use crate::model::container::Phase;

pub(super) fn connect(world: &SharedWorld, container: &Entry) -> Option<Pipe> {
    (container.seen.phase == Phase::Running).then(|| {
        let (host, guest) = tokio::io::duplex(1 << 12);
        let mut stops = container.stops.subscribe();
        let serving = serve(world.clone(), container.seen.id.clone(), guest);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = stops.changed() => {}
                _ = serving => {}
            }
        });
        let (reader, writer) = tokio::io::split(host);
        Pipe { reader: Box::new(reader), writer: Box::new(writer) }
    })
}

async fn serve(world: SharedWorld, id: String, mut socket: DuplexStream) -> Option<()> {
    write_hello(&mut socket, &GuestHello { version: VERSION, boot: 1 }).await.ok()?;
    let hello: HostHello = read_hello(&mut socket).await.ok()?;
    let (reader, writer) = tokio::io::split(socket);
    let (mut acceptor, driver) = guest_end(reader, writer);
    let answer_all = async {
        while let Some((Ok(request), stream)) = acceptor.next().await {
            let reply = answer(&request, world.lock().get(&id)?);
            // Like the real one, it decides and stops with no gap in which a command could start.
            if matches!((request, &reply), (Request::Stop(_), Reply::Done)) {
                world.lock().stop(&id, 0);
            }
            stream.sender.reply(reply).await.ok()?;
        }
        Some(())
    };
    tokio::join!(answer_all, driver);
    (hello.role == Role::Owner).then(|| world.lock().stop(&id, 0))
}

fn answer(request: &Request, container: &Entry) -> Reply {
    let refuse = |kind| Reply::Failed(Failure::new(kind, "refused"));
    let processes = container.has_command.into();
    match request {
        Request::Status => Reply::Status(Activity { processes, ..Activity::default() }),
        Request::Stop(_) if container.has_command => refuse(FailureKind::Busy),
        Request::File(_) if container.spec.user.as_deref() == Some(TYPO) => {
            refuse(FailureKind::Invalid)
        }
        _ => Reply::Done,
    }
}
