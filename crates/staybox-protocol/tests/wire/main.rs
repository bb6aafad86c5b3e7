//! The wire, as a peer sees it: its released bytes, what arbitrary bytes do to a decoder, and how
//! streams share a connection.

mod decoding;
mod flow;
mod golden;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Runs this on a clock that jumps ahead whenever nothing else can happen, so a hang fails at once.
fn without_hanging<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let hour = std::time::Duration::from_secs(3600);
    runtime.block_on(async { tokio::time::timeout(hour, work).await.expect("it hangs") })
}
