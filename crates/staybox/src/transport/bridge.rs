//! The bridge: an engine exec whose stdio is relayed to the guest. It works on every engine.

use staybox_protocol::Role;
use staybox_protocol::layout::{BRIDGE, HOST_MOUNT, MOUNTED_GUEST_NAME, ServeArgs, UPLOADED_GUEST};
use tokio::time::Instant;

use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Engine;
use crate::model::container::Container;
use crate::model::instance::{Instance, Kind};
use crate::transport::connection::{Connection, Transport};

/// The running guest's own binary: it is the right version, and cannot have been deleted. gVisor
/// does not let an exec reach it, and under an emulator it is the emulator.
const RUNNING: &str = "/proc/1/exe";

/// Connects to the guest that runs in a container.
pub(crate) async fn connect(
    engine: &dyn Engine,
    instance: &Instance,
    role: Role,
) -> Result<Connection> {
    let run = async |program| exec(engine, &instance.container, &[program, BRIDGE], role).await;
    if matches!(instance.kind, Kind::Foreign | Kind::Adopted) {
        return run(UPLOADED_GUEST).await;
    }
    let [first, second] = &programs(instance);
    let began = Instant::now();
    match run(first).await {
        // A guest that is silent would be so to the other too.
        Err(error)
            if error.kind() == ErrorKind::Lost && began.elapsed() < engine.exec_timeout() =>
        {
            run(second).await.or(Err(error))
        }
        connected => connected,
    }
}

/// The paths at which a container of ours may run its guest, the likelier first.
pub(crate) fn programs(instance: &Instance) -> [String; 2] {
    let by_path = match instance.host_mount() {
        Some(_) => format!("{HOST_MOUNT}/{MOUNTED_GUEST_NAME}"),
        None => UPLOADED_GUEST.to_owned(),
    };
    let has_runtime = instance.record.as_ref().is_some_and(|it| it.recipe.spec.runtime.is_some());
    if has_runtime { [by_path, RUNNING.into()] } else { [RUNNING.into(), by_path] }
}

/// Connects to a container that another tool made, first starting a guest if none runs there.
pub(crate) async fn connect_adopted(
    engine: &dyn Engine,
    container: &Container,
    serve: &ServeArgs,
    role: Role,
) -> Result<Connection> {
    let arguments = serve.to_args();
    let argv: Vec<_> =
        [UPLOADED_GUEST].into_iter().chain(arguments.iter().map(|it| &**it)).collect();
    exec(engine, container, &argv, role).await
}

async fn exec(
    engine: &dyn Engine,
    container: &Container,
    argv: &[&str],
    role: Role,
) -> Result<Connection> {
    let unreachable = |cause: String| {
        Error::new(ErrorKind::Lost, format!("cannot reach the guest in {}", container.name))
            .caused_by(cause)
            .with_hint("`staybox stop --force` ends its processes, and the next command wakes it")
    };
    let pipe = engine.exec(container, argv).await?;
    let pipe = pipe.ok_or_else(|| unreachable("the container is not running".to_owned()))?;
    let greeted = Connection::greet(pipe, Transport::Bridge, role, engine.exec_timeout()).await;
    greeted.map_err(|error| unreachable(error.to_string()))
}
