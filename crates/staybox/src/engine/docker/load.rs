//! Loads an image that staybox has made itself.

use super::client::{Client, Request};
use crate::base::error::Result;

/// `image` is as `docker save` would write it. `action` completes "cannot …".
pub(super) async fn load(client: &Client, image: Vec<u8>, action: &str) -> Result<()> {
    let reply = client.call(Request::post("/images/load").query("quiet", "1").tar(image)).await?;
    // A load reports its errors inside a successful reply. To containerd's store a lost race is one.
    let said = reply.message();
    if reply.is_ok() && (!said.contains("\"error") || said.contains("AlreadyExists")) {
        return Ok(());
    }
    Err(reply.error(action))
}
