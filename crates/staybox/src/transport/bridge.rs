//! The bridge: an engine exec whose stdio is relayed to the guest. It works on every engine.

use staybox_protocol::Role;
use staybox_protocol::layout::{BRIDGE, ServeArgs, UPLOADED_GUEST};

use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Engine;
use crate::model::container::Container;
use crate::model::instance::{Instance, Kind};
use crate::transport::connection::{Connection, Transport};

/// Connects to the guest that runs in a container.
pub(crate) async fn connect(
    engine: &dyn Engine,
    instance: &Instance,
    role: Role,
) -> Result<Connection> {
    // The running guest's own binary: it is the right version, and cannot have been deleted.
    let program = match instance.kind {
        Kind::Foreign | Kind::Adopted => UPLOADED_GUEST,
        _ => "/proc/1/exe",
    };
    exec(engine, &instance.container, &[program, BRIDGE], role).await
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
