//! Makes a container: in a scratch directory, which one rename then puts in place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use staybox_image::Scratch;
use staybox_monitor::api::{Config, Directory, Ids, Mount, SEEDED, Source};
use staybox_protocol::layout::{
    GRACE_SECONDS, HOST_MOUNT, IMAGE_WORKDIR, Mode, ServeArgs, UPLOADED_GUEST, WORKSPACE,
};

use super::failure::{self, AtPath};
use super::names::{RECORD, Record, System};
use super::store::{Store, write_json};
use super::{config, workspaces};
use crate::base::error::Result;
use crate::engine::host_image::HostImage;
use crate::engine::snapshots::no_such_snapshot;
use crate::engine::{Blueprint, Creation, only_root};
use crate::model::container::{Labels, Workspace};
use crate::model::identity::{random_suffix, short_hash};
use crate::model::snapshot::Origin;
use crate::model::spec::{HOST_IMAGE, Spec};

pub(super) const OWN_WORKSPACE: &str = "workspace";

/// A [`Blueprint`] that another thread can have.
pub(super) struct Order {
    name: String,
    labels: Labels,
    spec: Spec,
    workspace: Option<Workspace>,
    serve: ServeArgs,
    host_mount: Option<PathBuf>,
    origin: Option<Origin>,
}

impl From<&Blueprint<'_>> for Order {
    fn from(blueprint: &Blueprint<'_>) -> Self {
        Self {
            name: blueprint.name.to_owned(),
            labels: blueprint.labels.clone(),
            spec: blueprint.spec.clone(),
            workspace: blueprint.workspace.cloned(),
            serve: blueprint.serve.clone(),
            host_mount: blueprint.host_mount.map(Path::to_owned),
            origin: blueprint.origin.cloned(),
        }
    }
}

impl Order {
    /// Its workspace and its named volumes.
    fn volumes(&self) -> Vec<Workspace> {
        let named = self.spec.mounts.iter().filter(|mount| !mount.is_host_path());
        let named = named.map(|it| Workspace { name: it.source.clone(), labels: Labels::new() });
        self.workspace.iter().cloned().chain(named).collect()
    }
}

impl Store {
    /// Gives the outcome, and what to warn of.
    pub fn create(self: &Arc<Self>, mut order: Order) -> Result<(Creation, Vec<String>)> {
        let mut config = config::of_spec(&order.spec)?;
        self.prepare()?;
        let host_image = (order.spec.image == HOST_IMAGE)
            .then(|| HostImage::of_this_machine(std::env::consts::ARCH))
            .transpose()?;
        let _lease = self.lease_layers()?;
        let system = match order.origin.as_ref().filter(|origin| origin.system) {
            Some(origin) => self.snapshot(&origin.task, origin.snapshot)?.system,
            None => (self.find_image(&order.spec.image, host_image.as_ref())?)
                .map(|image| System { image, layers: Vec::new() }),
        };
        let Some(mut system) = system else { return Ok((Creation::ImageMissing, Vec::new())) };
        system.image.config.env =
            config::overridden(&system.image.config.env, &order.spec.variables.0);
        let image = system.image.clone();
        let Ok(host_mount) = order.host_mount.as_ref().map(|it| it.canonicalize()).transpose()
        else {
            return Ok((Creation::HostMountMissing, Vec::new()));
        };
        order.host_mount = host_mount;

        config.id = short_hash(&[&order.name, &random_suffix(), &random_suffix()], 16);
        config.mounts.splice(..0, self.mounts(&order, &config.id, host_image.as_ref()));
        let lost_user = self.set_program(&mut config, &order, &system)?;
        let record = Record {
            id: config.id.clone(),
            name: order.name.clone(),
            labels: order.labels.clone(),
            created: Timestamp::now(),
            image: order.spec.image.clone(),
            image_id: image.id.to_string(),
            layers: image.layers,
            system: Some(system),
            volumes: order.volumes().into_iter().map(|volume| volume.name).collect(),
            mounts: order.spec.mounts.clone(),
            network: order.spec.network.clone(),
            ephemeral: order.serve.mode == Mode::Ephemeral,
            ..Record::default()
        };
        if !self.publish(&order, &record, &config)? {
            return Ok((Creation::NameTaken, Vec::new()));
        }
        let theirs = image.config.architecture;
        let foreign = (theirs != staybox_image::native_architecture()).then(|| {
            format!(
                "{} is for linux/{theirs}, so its programs need an emulator here",
                order.spec.image
            )
        });
        let warnings = lost_user
            .into_iter()
            .chain(foreign)
            .chain(config::ineffective(&order.spec).map(Into::into));
        Ok((Creation::Created(Box::new(record.into_new_container())), warnings.collect()))
    }

    /// Fills in what PID 1 is, and what it runs on. Returns a warning if its user cannot be had.
    fn set_program(
        self: &Arc<Self>,
        config: &mut Config,
        order: &Order,
        system: &System,
    ) -> Result<Option<String>> {
        let (image, env) = (&system.image, &system.image.config.env);
        let mut user = order.serve.user.clone().or_else(|| image.config.user.clone());
        let lost_user = user.take_if(|_| self.ids() == Ids::Single).and_then(|it| only_root(&it));
        let image_sets_home = config::sets(env, "HOME");
        let workdir = match order.serve.workdir.as_deref() {
            Some(IMAGE_WORKDIR) => image.config.working_directory.clone(),
            _ => order.serve.workdir.clone(),
        };
        let grace_seconds = Some(GRACE_SECONDS);
        let serve =
            ServeArgs { user, image_sets_home, workdir, grace_seconds, ..order.serve.clone() };

        if config.hostname.is_empty() {
            config.hostname = config.id[..12].to_owned();
        }
        config.ids = self.ids();
        config.layers = self.lower_directories(system).into_iter().rev().collect();
        config.program = self.guest()?;
        config.args = [UPLOADED_GUEST.to_owned()].into_iter().chain(serve.to_args()).collect();
        config.env = config::environment(env, &config.hostname);
        config.trash = (serve.mode == Mode::Ephemeral).then(|| self.trash(&config.id));
        Ok(lost_user)
    }

    fn mounts(&self, order: &Order, id: &str, host_image: Option<&HostImage>) -> Vec<Mount> {
        let mount =
            |source, target: &Path, read_only| Mount { source, target: target.into(), read_only };
        let mut all = Vec::new();
        for path in host_image.iter().flat_map(|image| image.paths_beside(&order.spec.mounts)) {
            let source = Path::new(path).canonicalize().map(Source::Host);
            all.extend(source.map(|source| mount(source, path.as_ref(), true)));
        }
        all.extend(
            order.host_mount.clone().map(|it| mount(Source::Host(it), HOST_MOUNT.as_ref(), true)),
        );
        if order.serve.owns_workspace {
            let files = match &order.workspace {
                Some(workspace) => self.volume_files(&workspace.name),
                None => self.directory(id).path().join(OWN_WORKSPACE),
            };
            all.push(mount(Source::Volume(files), WORKSPACE.as_ref(), false));
        }
        for asked in &order.spec.mounts {
            let source = match asked.is_host_path() {
                true => Source::Host(asked.source.clone().into()),
                false => Source::Volume(self.volume_files(&asked.source)),
            };
            all.push(mount(source, asked.target.as_ref(), asked.read_only));
        }
        all.extend(config::hiding(&self.root, &order.spec.mounts));
        all
    }

    /// Returns whether the name was free.
    fn publish(self: &Arc<Self>, order: &Order, record: &Record, config: &Config) -> Result<bool> {
        let parent = self.part("scratch");
        let scratch = Scratch::new(&parent, self.namespace()).at("write in", &parent)?;
        let written = Directory::new(scratch.path()).write_config(config);
        written.map_err(|cause| failure::of_monitor(&format!("create {}", order.name), cause))?;
        write_json(&scratch.path().join(RECORD), record)?;
        if order.workspace.is_none() {
            workspaces::make_directory(&scratch.path().join(OWN_WORKSPACE))
                .at("write in", &parent)?;
        }
        if order.origin.as_ref().is_some_and(|origin| origin.workspace) {
            // An empty workspace is then as it should be.
            std::fs::write(scratch.path().join(SEEDED), "").at("write in", &parent)?;
        }

        let lock = self.lock()?;
        if !record.system.iter().all(|system| self.has_layers(&system.layers)) {
            return Err(no_such_snapshot());
        }
        if !self.reserve(&lock, &record.name, &record.id)? {
            return Ok(false);
        }
        for Workspace { name, labels } in order.volumes() {
            self.make_volume(&lock, &name, &labels)?;
        }
        let directory = self.directory(&record.id);
        scratch.publish(directory.path()).at("make", directory.path())
    }
}
