//! Snapshots of workspaces. This is a stored format.
//!
//! A task's vault is the claim `<task>-snapshots`. A snapshot's record is the ConfigMap
//! `<task>-<id>-draft` or `<task>-<id>-saved`, since the Role may not change one.

use std::collections::BTreeMap;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DeleteParams;

use super::{Kubernetes, labels};
use crate::base::error::Result;
use crate::engine::snapshots::{list_for, measure_in, no_such_snapshot};
use crate::engine::{Snapshots, Worker, WorkerOrder};
use crate::model::container::{Container, Labels};
use crate::model::identity::Identity;
use crate::model::snapshot::{Change, Saved, SnapshotRecord};

const TASK: &str = "staybox.snapshot.task";
const RECORD: &str = "record";

fn record_name(task: &str, id: u64, is_draft: bool) -> String {
    format!("{task}-{id:012x}-{}", if is_draft { "draft" } else { "saved" })
}

impl Kubernetes {
    async fn add_record(&self, record: &SnapshotRecord, is_draft: bool) -> Result<()> {
        let task = record.identity.container_name();
        let name = record_name(&task, record.id, is_draft);
        let metadata = labels::metadata(&name, &Labels::from([(TASK.to_owned(), task)]));
        let json = serde_json::to_string(record).unwrap_or_default();
        let data = Some(BTreeMap::from([(RECORD.to_owned(), json)]));
        self.cluster.post(&ConfigMap { metadata, data, ..ConfigMap::default() }).await.map(drop)
    }

    async fn remove_record(&self, task: &str, id: u64, is_draft: bool) -> Result<()> {
        let name = record_name(task, id, is_draft);
        self.cluster.delete::<ConfigMap>(&name, &DeleteParams::default()).await.map(drop)
    }

    async fn remove_records(&self, task: &str, id: u64) -> Result<()> {
        self.remove_record(task, id, true).await?;
        self.remove_record(task, id, false).await
    }
}

#[async_trait]
impl Snapshots for Kubernetes {
    fn saves_systems(&self) -> bool {
        false
    }

    async fn list_snapshots(&self, task: &str) -> Result<Vec<Saved>> {
        let read = |it: &ConfigMap| {
            let record = serde_json::from_str(it.data.as_ref()?.get(RECORD)?).ok()?;
            Some(Saved { record, is_draft: it.name_any().ends_with("-draft"), system_bytes: 0 })
        };
        let found = self.cluster.list(&labels::selector(&[(TASK, task)]), read).await?;
        let mut all: Vec<Saved> = found.into_iter().flatten().collect();
        // A kill can leave one with both records, and it then counts as saved.
        all.sort_by_key(|it| (it.record.id, it.is_draft));
        all.dedup_by_key(|it| it.record.id);
        Ok(all)
    }

    async fn start_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>> {
        let Some(mut worker) = self.run_worker(order).await? else { return Ok(None) };
        worker.snapshots = list_for(self, order).await?;
        Ok(Some(worker))
    }

    async fn dismiss(&self, worker: Worker, is_empty: bool) -> Result<()> {
        self.end_worker(worker, is_empty).await
    }

    async fn add_snapshot(
        &self,
        record: &SnapshotRecord,
        _: Option<&Container>,
        _: &mut Worker,
    ) -> Result<u64> {
        self.add_record(record, true).await.and(Ok(0))
    }

    async fn set_draft(&self, task: &str, id: u64, is_draft: bool) -> Result<()> {
        let all = self.list_snapshots(task).await?;
        let saved = all.iter().find(|it| it.record.id == id).ok_or_else(no_such_snapshot)?;
        self.add_record(&saved.record, is_draft).await?;
        self.remove_record(task, id, !is_draft).await
    }

    async fn remove_snapshot(&self, id: u64, worker: &mut Worker) -> Result<()> {
        self.remove_records(&worker.task, id).await
    }

    async fn purge_snapshots(&self, task: &str) -> Result<()> {
        self.clear_workers(task).await?;
        for it in self.list_snapshots(task).await? {
            self.remove_records(task, it.record.id).await?;
        }
        self.remove_vault(task).await
    }

    async fn sweep_snapshots(&self) -> Result<Vec<Identity>> {
        self.sweep_workers().await
    }

    async fn diff_system(
        &self,
        _: &SnapshotRecord,
        _: &Container,
        _: &mut Worker,
    ) -> Result<Vec<Change>> {
        Err(no_such_snapshot())
    }

    async fn measure_system(&self, _: &Container) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn measure_workspace(
        &self,
        _: &str,
        guest: Option<(&Container, &str)>,
    ) -> Result<Option<u64>> {
        measure_in(self, guest).await
    }
}
