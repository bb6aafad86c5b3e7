//! Diagnostics on standard error, when `STAYBOX_LOG` asks for them.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::failure::Failure;

pub(crate) fn start() -> Result<(), Failure> {
    let Some(filter) = std::env::var_os("STAYBOX_LOG").filter(|filter| !filter.is_empty()) else {
        return Ok(());
    };
    let targets: Targets = filter.to_string_lossy().parse().map_err(|error| {
        Failure::new("STAYBOX_LOG is not a log filter")
            .caused_by(error)
            .with_hint("give a level, such as `debug`, or one for each module: `staybox=trace`")
    })?;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        // It would report a closed standard error there, with a panic.
        .log_internal_errors(false);
    // This fails only if the embedding program has a subscriber, which then gets the events.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(targets).with(lines),
    );
    Ok(())
}
