//! Workspaces, which are persistent volume claims.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::cluster::Cluster;
use super::labels;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::container::Workspace;

pub(super) async fn ensure(cluster: &Cluster, claim: &Claim) -> Result<()> {
    let name = claim.name_any();
    match cluster.get::<Claim>(&name).await? {
        Some(found) if found.metadata.deletion_timestamp.is_none() => return Ok(()),
        Some(purged) => cluster.wait_until_gone::<Claim>(&name, purged.uid().as_deref()).await?,
        None => {}
    }
    cluster.post(claim).await.map(drop)
}

pub(super) async fn list(cluster: &Cluster, wanted: &[(&str, &str)]) -> Result<Vec<Workspace>> {
    let workspace = |claim: &Claim| {
        let found = Workspace { name: claim.name_any(), labels: labels::read(&claim.metadata) };
        claim.metadata.deletion_timestamp.is_none().then_some(found)
    };
    Ok(cluster.list(&labels::selector(wanted), workspace).await?.into_iter().flatten().collect())
}

pub(super) async fn remove(cluster: &Cluster, name: &str) -> Result<bool> {
    let Some(claim) = cluster.get::<Claim>(name).await? else { return Ok(false) };
    // Kubernetes would not refuse: it would delete the claim later, once the pod has gone.
    let pod = cluster.get::<Pod>(name).await?;
    if pod.is_some_and(|pod| pod.metadata.deletion_timestamp.is_none()) {
        return Err(Error::new(ErrorKind::Busy, format!("pod {name} uses the workspace"))
            .with_hint("someone has opened the sandbox again; try once more when they are done"));
    }
    let preconditions = Some(Preconditions { uid: claim.uid(), resource_version: None });
    let params = DeleteParams { preconditions, ..DeleteParams::default() };
    let deleted = cluster.delete::<Claim>(name, &params).await?;
    cluster.wait_until_gone::<Claim>(name, claim.uid().as_deref()).await?;
    Ok(deleted)
}
