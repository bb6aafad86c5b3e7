//! Gets the guest into pods, with no image of ours to pull and no shell in the user's.
//!
//! It travels in parts, in immutable ConfigMaps that are named after their content and shared by
//! the namespace. A pod mounts them as one volume, and starts the loader that comes with them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use sha2::{Digest, Sha256};

use super::cluster::{Cluster, Kind};
use super::labels;
use crate::base::error::Result;
use crate::base::guest_binary::{self, Guest};
use crate::model::container::Labels;

#[path = "../../../loader/paths.rs"]
pub(super) mod paths;

/// On ConfigMaps and pods: the [`id`] of the guest that they hold, or need.
pub(super) const LABEL: &str = "staybox.guest";
pub(super) const LOADER_NAME: &str = "loader";

/// With the loader beside it, a part is still under a ConfigMap's 1 MiB.
const PART_BYTES: usize = 960 << 10;

/// Changes with the guest, the loader, and the way that they are cut up.
pub(super) fn id(guest: &Guest) -> String {
    let hash = Sha256::new().chain_update(guest.id).chain_update(guest.loader);
    let hash = hash.chain_update((PART_BYTES as u64).to_le_bytes()).finalize();
    hex::encode(&hash[..8])
}

/// The names of the ConfigMaps.
pub(super) fn names(guest: &Guest) -> impl Iterator<Item = String> {
    parts(guest).map(|(letter, _)| name(guest, letter))
}

fn parts(guest: &Guest) -> impl Iterator<Item = (char, &'static [u8])> {
    ('a'..='z').zip(guest.binary.chunks(PART_BYTES))
}

fn name(guest: &Guest, letter: char) -> String {
    format!("staybox-guest-{}-{letter}", id(guest))
}

fn config_map(guest: &Guest, letter: char, part: &[u8]) -> ConfigMap {
    let mut files = BTreeMap::from([(letter.to_string(), ByteString(part.to_vec()))]);
    if letter == 'a' {
        files.insert(LOADER_NAME.to_owned(), ByteString(guest.loader.to_vec()));
    }
    let labels = Labels::from([(LABEL.into(), id(guest))]);
    ConfigMap {
        metadata: labels::metadata(&name(guest, letter), &labels),
        immutable: Some(true),
        binary_data: Some(files),
        data: None,
    }
}

/// Uploads what is missing, which takes one call if nothing is.
///
/// Whoever brings a new guest also clears away those that no pod needs, so they cannot pile up.
/// That may race with another version's next pod, whose opener then comes back here.
pub(super) async fn ensure(cluster: &Cluster, guest: &Guest) -> Result<()> {
    let present = headers::<ConfigMap>(cluster, ListParams::default().labels(LABEL)).await?;
    let is_present = |letter| present.iter().any(|it| it.name == Some(name(guest, letter)));
    let missing: Vec<_> = parts(guest).filter(|&(letter, _)| !is_present(letter)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if let Err(error) = remove_unused(cluster, &present).await {
        tracing::debug!("old guests stay for now: {error:#}");
    }
    for (letter, part) in missing {
        cluster.post(&config_map(guest, letter, part)).await?;
    }
    Ok(())
}

async fn remove_unused(cluster: &Cluster, present: &[ObjectMeta]) -> Result<()> {
    let mut others = BTreeMap::<_, BTreeSet<_>>::new();
    for config_map in present {
        let id = config_map.labels.as_ref().and_then(|labels| labels.get(LABEL));
        if let (Some(id), Some(name)) = (id, &config_map.name)
            && carried_with(id).is_none()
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

/// The guest that the pod waits for, if it is one of this build's.
pub(super) fn needed_by(pod: &Pod) -> Option<&'static Guest> {
    carried_with(pod.labels().get(LABEL)?)
}

fn carried_with(wanted: &str) -> Option<&'static Guest> {
    guest_binary::carried().find(|guest| id(guest) == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_fit_and_add_up_to_the_guest() {
        for guest in guest_binary::carried() {
            let mut joined = Vec::new();
            for (letter, part) in parts(guest) {
                let files = config_map(guest, letter, part).binary_data.unwrap();
                assert!(files.values().map(|file| file.0.len()).sum::<usize>() < 1 << 20);
                joined.extend_from_slice(&files[&letter.to_string()].0);
            }
            assert!(joined == guest.binary);
        }
    }
}
