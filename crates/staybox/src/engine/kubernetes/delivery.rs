//! Gets the guest into pods, with no image of ours to pull and no shell in the user's.
//!
//! It travels in parts, in immutable ConfigMaps that are named after their content and shared by
//! the namespace. A pod mounts them as one volume, and starts the loader that comes with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use sha2::{Digest, Sha256};

use super::cluster::{Cluster, Kind};
use super::labels;
use crate::base::error::Result;
use crate::base::guest_binary;
use crate::model::container::Labels;

#[path = "../../../loader/paths.rs"]
pub(super) mod paths;

/// On ConfigMaps and pods: the [`ID`] of the guest that they hold, or need.
pub(super) const LABEL: &str = "staybox.guest";
pub(super) const LOADER_NAME: &str = "loader";

static LOADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/loader"));

/// With the loader beside it, a part is still under a ConfigMap's 1 MiB.
const PART_BYTES: usize = 960 << 10;

/// Changes with the guest, the loader, and the way that they are cut up.
pub(super) static ID: LazyLock<String> = LazyLock::new(|| {
    let hash = Sha256::new().chain_update(guest_binary::ID).chain_update(LOADER);
    let hash = hash.chain_update((PART_BYTES as u64).to_le_bytes()).finalize();
    hash.iter().take(8).map(|byte| format!("{byte:02x}")).collect()
});

/// The names of the ConfigMaps.
pub(super) fn names() -> impl Iterator<Item = String> {
    parts().map(|(letter, _)| name(letter))
}

fn parts() -> impl Iterator<Item = (char, &'static [u8])> {
    ('a'..='z').zip(guest_binary::BINARY.chunks(PART_BYTES))
}

fn name(letter: char) -> String {
    format!("staybox-guest-{}-{letter}", *ID)
}

fn config_map(letter: char, part: &[u8]) -> ConfigMap {
    let mut files = BTreeMap::from([(letter.to_string(), ByteString(part.to_vec()))]);
    if letter == 'a' {
        files.insert(LOADER_NAME.to_owned(), ByteString(LOADER.to_vec()));
    }
    ConfigMap {
        metadata: labels::metadata(&name(letter), &Labels::from([(LABEL.into(), ID.clone())])),
        immutable: Some(true),
        binary_data: Some(files),
        data: None,
    }
}

/// Uploads what is missing, which takes one call if nothing is.
///
/// Whoever brings a new guest also clears away those that no pod needs, so they cannot pile up.
/// That may race with another version's next pod, whose opener then comes back here.
pub(super) async fn ensure(cluster: &Cluster) -> Result<()> {
    let present = headers::<ConfigMap>(cluster, ListParams::default().labels(LABEL)).await?;
    let is_present = |letter| present.iter().any(|it| it.name == Some(name(letter)));
    let missing: Vec<_> = parts().filter(|&(letter, _)| !is_present(letter)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if let Err(error) = remove_unused(cluster, &present).await {
        tracing::debug!("old guests stay for now: {error:#}");
    }
    for (letter, part) in missing {
        cluster.post(&config_map(letter, part)).await?;
    }
    Ok(())
}

async fn remove_unused(cluster: &Cluster, present: &[ObjectMeta]) -> Result<()> {
    let mut others = BTreeMap::<_, BTreeSet<_>>::new();
    for config_map in present {
        let id = config_map.labels.as_ref().and_then(|labels| labels.get(LABEL));
        if let (Some(id), Some(name)) = (id, &config_map.name)
            && *id != *ID
            && name.starts_with(&format!("staybox-guest-{id}-"))
        {
            others.entry(id).or_default().insert(name);
        }
    }
    for (id, names) in others {
        let users = ListParams::default()
            .labels(&format!("{LABEL}={id}"))
            .fields("status.phase!=Succeeded,status.phase!=Failed");
        if headers::<Pod>(cluster, users).await?.is_empty() {
            for name in names {
                cluster.delete::<ConfigMap>(name, &DeleteParams::default()).await?;
            }
        }
    }
    Ok(())
}

/// Lists without the objects' contents.
async fn headers<K: Kind>(cluster: &Cluster, params: ListParams) -> Result<Vec<ObjectMeta>> {
    let params = &params;
    let list = |api: Api<K>| async move { api.list_metadata(params).await };
    let found = cluster.call(&format!("list {}", K::plural(&())), list).await?;
    Ok(found.items.into_iter().map(|it| it.metadata).collect())
}

/// Whether this is the guest that the pod waits for.
pub(super) fn is_needed_by(pod: &Pod) -> bool {
    pod.labels().get(LABEL) == Some(&ID)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_fit_and_add_up_to_the_guest() {
        let mut joined = Vec::new();
        for (letter, part) in parts() {
            let files = config_map(letter, part).binary_data.unwrap();
            assert!(files.values().map(|file| file.0.len()).sum::<usize>() < 1 << 20);
            joined.extend_from_slice(&files[&letter.to_string()].0);
        }
        assert!(joined == guest_binary::BINARY);
    }
}
