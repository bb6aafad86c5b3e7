//! Only Linux has the monitor, so elsewhere no sandbox has a gateway.

use std::time::SystemTime;

use staybox_gateway::{Record, Rules};

use super::Values;
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Gating;
use crate::lifecycle::context::Context;
use crate::model::container::Container;
use crate::model::instance::Instance;
use crate::transport::connection::Connection;

pub(super) struct NoLock;

pub(super) async fn lock(_: &Context, _: &Container) -> NoLock {
    NoLock
}

pub(super) async fn refresh(
    _: &Context,
    _: &Container,
    _: &Connection,
    _: Rules,
    _: Values,
) -> Result<Option<Vec<String>>> {
    Ok(None)
}

pub(super) async fn apply(
    _: &Context,
    _: &dyn Gating,
    _: &Instance,
    _: &Connection,
    _: Rules,
    _: Values,
) -> Result<Vec<String>> {
    Err(Error::new(ErrorKind::Unsupported, "a gateway needs Linux"))
}

pub(super) async fn end(_: &Context, _: &Container) -> Result<()> {
    Ok(())
}

pub(super) async fn records(
    _: &Context,
    _: &Container,
    _: SystemTime,
) -> Result<Option<Vec<Record>>> {
    Ok(None)
}
