use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::*;
use crate::base::error::ErrorKind;
use crate::model::spec::project::fill;
use crate::model::spec::{Limits, Mount, MountOrigin, Spec};
use crate::settings::Host;
use crate::settings::from::named;

const DEV: &str = ".devcontainer/devcontainer.json";

/// A home with the project `app` in it, and a `private` folder beside that.
struct World {
    _folder: tempfile::TempDir,
    home: PathBuf,
    project: Project,
    spec: Spec,
    variables: Vec<(OsString, OsString)>,
}

impl World {
    fn with(path: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let project = Project { path: format!("{}/app", home.display()), ..Project::default() };
        let world =
            Self { _folder: folder, home, project, spec: Spec::default(), variables: Vec::new() };
        world.and("../private/Dockerfile", "KEY=hunter2").and(path, content)
    }

    fn service(keys: &str) -> Self {
        Self::with("compose.yaml", format!("services:\n  web: {{image: i, {keys}}}\n"))
    }

    fn dev(keys: &str) -> Self {
        Self::with(DEV, format!(r#"{{"image": "i", {keys}}}"#))
    }

    fn and(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.home.join("app").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    fn mounting(mut self, source: &str, target: &str, read_only: bool) -> Self {
        let (source, target) = (format!("{}/{source}", self.home.display()), target.to_owned());
        let origin = if target == "/workspace" { MountOrigin::Here } else { MountOrigin::User };
        self.spec.mounts.push(Mount { source, target, read_only, origin, ..Mount::default() });
        self
    }

    fn giving(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    fn skipping(mut self, key: &str) -> Self {
        self.project.skip.insert(key.to_owned());
        self
    }

    fn try_read(&self) -> Result<Definition> {
        read(
            &self.project,
            Grants { spec: &self.spec, variables: &self.variables, home: &self.home },
        )
    }

    #[track_caller]
    fn read(&self) -> Definition {
        self.try_read().unwrap_or_else(|error| panic!("{error:#}"))
    }

    #[track_caller]
    fn assert_refused(&self, parts: &[&str]) {
        let error = self.try_read().expect_err(&format!("{parts:?} should be refused"));
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error:#}");
        let text = self.shown(format!("{error:#}"));
        assert!(text.contains("hint: ") && !text.contains("hunter2"), "{text}");
        assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in: {text}");
    }

    fn shown(&self, text: impl AsRef<std::ffi::OsStr>) -> String {
        text.as_ref().to_str().unwrap().replace(self.home.to_str().unwrap(), "~")
    }

    #[track_caller]
    fn mounts(&self) -> Vec<String> {
        self.read().mounts.iter().map(|it| self.shown(it.to_flag())).collect()
    }

    /// The Dockerfile and the context.
    #[track_caller]
    fn built(&self) -> [String; 2] {
        let build = self.read().build.unwrap();
        [build.dockerfile, build.context].map(|path| self.shown(path))
    }
}

fn pairs(variables: &BTreeMap<String, String>) -> Vec<String> {
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

mod compose;
mod devcontainer;

#[test]
fn a_folder_means_its_dev_container_then_its_compose_file_then_its_dockerfile() {
    World::with("README", "").assert_refused(&["holds no devcontainer.json"]);
    let world = World::with("Dockerfile", "FROM a");
    assert_eq!(world.built(), ["~/app/Dockerfile", "~/app"]);
    let world = world.and("docker-compose.yml", "services: {web: {image: compose}}");
    assert_eq!(world.read().image.unwrap(), "compose");
    let world = world.and(".devcontainer/one/devcontainer.json", r#"{"image": "one"}"#);
    assert_eq!(world.read().image.unwrap(), "one");
    let world = world.and(".devcontainer/two/devcontainer.json", "{}");
    world.assert_refused(&["2 dev containers", "--from ~/app/.devcontainer/one/devcontainer.json"]);
    assert_eq!(world.and(DEV, r#"{"image": "main"}"#).read().image.unwrap(), "main");
}

#[test]
fn no_symlink_leads_out_of_the_project() {
    let linked = |world: World, name: &str, to: &str| {
        symlink(world.home.join(to), world.home.join("app").join(name)).unwrap();
        world
    };
    for world in [
        linked(World::with("README", ""), "Dockerfile", "private/Dockerfile"),
        linked(World::with("README", ""), "compose.yaml", "private/Dockerfile"),
        linked(World::service(""), ".env", "private/Dockerfile"),
        linked(World::service("env_file: vars"), "vars", "private/Dockerfile"),
        linked(World::service("build: sub"), "sub", "private"),
        linked(World::service("volumes: ['./sub:/x']"), "sub", "private"),
        linked(World::service("volumes: ['./missing/../sub:/x']"), "sub", "private"),
    ] {
        world.assert_refused(&["`~/private", "outside the project"]);
    }
    let world = linked(World::with("README", ""), "sub", "private");
    let host =
        Host { variables: vec![("HOME".into(), world.home.clone().into())], directory: None };
    let refusal = named("~/app/sub/Dockerfile", &host, None).unwrap_err();
    assert!(refusal.what.contains("leads out of its project"), "{refusal:?}");
}

#[test]
fn the_home_is_no_project() {
    let mut world =
        World::with("../compose.yaml", "services: {web: {image: i, volumes: ['~/private:/x']}}");
    world.project.path = world.home.display().to_string();
    world.assert_refused(&["outside the project"]);
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let json =
        "// A comment\r\n{\r\n\t\"image\": \"i\", /* another */\r\n\t\"forwardPorts\": [1,],\r\n}";
    for (name, text) in
        [(DEV, json), ("compose.yml", "---\r\nservices:\r\n  web:\r\n    image: i\r\n")]
    {
        let marked = format!("\u{feff}{text}");
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), marked.into_bytes(), wide] {
            assert_eq!(World::with(name, bytes).read().image.unwrap(), "i");
        }
    }
    World::with(DEV, "{\n\"image\": }").assert_refused(&["as JSON", "line 2"]);
    World::with(DEV, "[".repeat(100_000)).assert_refused(&["as JSON"]);
    World::with(DEV, "").assert_refused(&["no JSON object"]);
    World::with("compose.yaml", "services:\n\tweb: hunter2").assert_refused(&["as YAML", "line 2"]);
    World::with("compose.yaml", "").assert_refused(&["no `services`"]);
}

#[test]
fn the_users_image_stands_in_for_the_files() {
    let mut world = World::dev(r#""build": {"dockerfile": "missing"}, "remoteUser": "u""#);
    world.assert_refused(&["`build`", "no file"]);
    world.project.has_own_image = true;
    let Definition { image, build, user, .. } = world.read();
    assert_eq!((image, build, user), (None, None, Some("u".into())));
}
