//! Notices that a bridge's client has died, where the engine does not tell.
//!
//! If a client goes while output is on its way, Podman keeps the exec's stdin open and throws its
//! stdout away. Silence alone proves nothing, since a suspended client must keep its commands. But
//! a live client answers a filler, and a suspended one lets the pipes fill up. Only a dead one
//! takes any amount without a word.

use std::time::Duration;

use staybox_protocol::{CHUNK, Prober};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_secs(2);
/// Far more than all the buffers between a guest and its client hold.
const FLOOD_BYTES: usize = 64 << 20;

/// Ends the connection if its client has died. It probes once after traffic, and otherwise sleeps.
pub async fn watch(prober: Prober) {
    loop {
        prober.traffic().await;
        if has_died(&prober).await {
            return prober.give_up();
        }
    }
}

async fn has_died(prober: &Prober) -> bool {
    let heard = prober.frames_heard();
    let is_silent = || prober.frames_heard() == heard;
    sleep(PAUSE).await;
    // An empty filler first, so that a live client is spared the flood.
    for (fillers, bytes) in [(1, 0), (FLOOD_BYTES / CHUNK, CHUNK)] {
        for _ in 0..fillers {
            if !is_silent() {
                return false;
            }
            prober.fill(bytes).await;
        }
        sleep(PAUSE).await;
    }
    is_silent()
}
