//! Notes, which are ConfigMaps.

use std::collections::BTreeMap;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DeleteParams;

use super::cluster::Cluster;
use super::labels;
use crate::base::error::Result;
use crate::engine::Notes;
use crate::model::labels::NOTE;

#[async_trait]
impl Notes for Cluster {
    /// By a list, since the Role may not `get` ConfigMaps.
    async fn read_note(&self, name: &str) -> Result<Option<String>> {
        let text = |note: &ConfigMap| note.data.as_ref()?.get(NOTE).cloned();
        Ok(self.list(&labels::selector(&[(NOTE, name)]), text).await?.pop().flatten())
    }

    async fn add_note(&self, name: &str, text: &str) -> Result<()> {
        let entry = |value: &str| BTreeMap::from([(NOTE.to_owned(), value.to_owned())]);
        let metadata = labels::metadata(&format!("{name}-note"), &entry(name));
        let note = ConfigMap { metadata, data: Some(entry(text)), ..ConfigMap::default() };
        self.post(&note).await.map(drop)
    }

    async fn remove_note(&self, name: &str) -> Result<()> {
        self.delete::<ConfigMap>(&format!("{name}-note"), &DeleteParams::default()).await.map(drop)
    }
}
