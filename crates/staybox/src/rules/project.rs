//! Pure: what a project's file decides, beside what the user has set.

use std::collections::BTreeSet;

use serde_json::Value;
use staybox_protocol::layout::IMAGE_WORKDIR;

use super::drift::copy;
use crate::model::container::Image;
use crate::model::definition::Definition;
use crate::model::recipe::Recipe;
use crate::model::spec::project::Step;
use crate::model::spec::{Field, MountOrigin, NO_NETWORK, Spec};

/// Commands that only keep a container alive. As jobs they would keep a sandbox from sleeping.
const PLACEHOLDERS: [&str; 6] = [
    "sleep infinity",
    "sleep inf",
    "tail -f /dev/null",
    "tail -F /dev/null",
    "while sleep 1000; do :; done",
    "",
];

/// Between reads of the file, what it decided stands.
pub(super) fn keep_decisions(asked: &mut Recipe, was: &Spec) {
    let (Some(project), Some(earlier)) = (&mut asked.spec.project, &was.project) else { return };
    if project.path != earlier.path {
        return;
    }
    project.skip.clone_from(&earlier.skip);
    if !project.has_own_image {
        project.has_own_image = earlier.has_own_image;
        asked.spec.image.clone_from(&was.image);
    }
    project.taken.clone_from(&earlier.taken);
    for &field in earlier.taken.fields.difference(&asked.sticky) {
        copy(field, &mut asked.spec, was);
    }
}

/// Goes back to the user's `settings` wherever the file had decided.
pub(crate) fn forget_decisions(recipe: &mut Recipe, settings: &Spec) {
    let taken = recipe.spec.project.as_mut().map(|it| std::mem::take(&mut it.taken));
    for &field in taken.unwrap_or_default().fields.difference(&recipe.sticky) {
        copy(field, &mut recipe.spec, settings);
    }
}

/// The file fills in what the user has not set. Over what they have `configured` it can only be
/// stricter, and a flag always wins.
pub(crate) fn decide(
    recipe: &mut Recipe,
    file: &Definition,
    configured: &BTreeSet<Field>,
) -> BTreeSet<Field> {
    let Recipe { spec, sticky, .. } = recipe;
    // It sticks, so that neither a sweep nor an edit of the file gives the network back.
    if file.offline && sticky.insert(Field::Network) {
        NO_NETWORK.clone_into(&mut spec.network);
    }
    let (ours, theirs) = (spec.limits, file.limits);
    let is_lower = |ours: Option<u64>, theirs| ours.is_none() || theirs < ours;
    let offered = Spec {
        user: file.user.clone(),
        limits: theirs,
        workdir: Some(file.directory.as_deref().unwrap_or(IMAGE_WORKDIR).to_owned()),
        shm_bytes: file.shm_bytes,
        login: file.login,
        platform: file.platform.clone(),
        ..Spec::default()
    };
    let offers = [
        (Field::User, file.user.is_some(), false),
        (Field::Cpus, theirs.millicpus.is_some(), is_lower(ours.millicpus, theirs.millicpus)),
        (
            Field::Memory,
            theirs.memory_bytes.is_some(),
            is_lower(ours.memory_bytes, theirs.memory_bytes),
        ),
        (Field::Pids, theirs.pids.is_some(), is_lower(ours.pids, theirs.pids)),
        (Field::Workdir, true, false),
        (Field::ShmSize, file.shm_bytes.is_some(), false),
        (Field::Login, file.login, false),
        (Field::Platform, file.platform.is_some(), false),
    ];
    let wins = |(field, is_offered, is_stricter): &(Field, bool, bool)| {
        *is_offered && !sticky.contains(field) && (*is_stricter || !configured.contains(field))
    };
    let fields: BTreeSet<_> = offers.into_iter().filter(wins).map(|it| it.0).collect();
    fields.iter().for_each(|&field| copy(field, spec, &offered));
    spec.mounts.extend(file.mounts.iter().cloned());
    fields
}

/// The user that a dev container's image names for its tools.
pub(crate) fn user_in_metadata(image: &Image) -> Option<String> {
    let metadata: Value = serde_json::from_str(image.labels.get("devcontainer.metadata")?).ok()?;
    let entries = metadata.as_array().map_or(std::slice::from_ref(&metadata), Vec::as_slice);
    let last = |key| entries.iter().rev().find_map(|entry| entry[key].as_str());
    last("remoteUser").or_else(|| last("containerUser")).map(str::to_owned)
}

/// A service's own command, if it gives one, as Docker would put it together.
pub(crate) fn service_command(file: &Definition, image: &Image) -> Option<Step> {
    file.entrypoint.as_ref().or(file.command.as_ref())?;
    let entrypoint = file.entrypoint.as_ref().unwrap_or(&image.entrypoint);
    let argv: Vec<_> = entrypoint.iter().chain(file.command.iter().flatten()).cloned().collect();
    let own = file.entrypoint.iter().chain(&file.command).flatten().map(String::as_str);
    let is_shell = |word: &&str| ["sh", "bash", "-c"].contains(&word.trim_start_matches("/bin/"));
    let script = Vec::from_iter(own.skip_while(is_shell)).join(" ");
    (!PLACEHOLDERS.contains(&script.trim())).then(|| Step { key: "command".to_owned(), argv })
}

/// How a file that was read anew, with no `reset`, would give more than it last did.
pub(crate) fn widening(now: &Spec, was: &Spec) -> Option<String> {
    let (project, earlier) = now.project.as_ref().zip(was.project.as_ref())?;
    if project.path != earlier.path {
        return None;
    }
    let own = |spec: &Spec| {
        let mounts = spec.mounts.iter().filter(|it| it.origin == MountOrigin::File);
        mounts.map(|it| (it.read_only, it.to_flag())).collect::<BTreeSet<_>>()
    };
    let (mounts, had) = (own(now), own(was));
    let [chooses_user, chose_user] =
        [project, earlier].map(|it| it.taken.fields.contains(&Field::User));
    let was_plain = chose_user && !matches!(was.user.as_deref(), None | Some("root" | "0"));
    let is_another = now.user != was.user && (chooses_user || now.user.is_none());
    let gained = mounts.difference(&had).next().map(|it| format!("it mounts {}", it.1));
    let lost = had.difference(&mounts).find(|it| it.0).map(|it| format!("it lacks {}", it.1));
    let user = (was_plain && is_another).then(|| "its user is another".to_owned());
    gained.or(lost).or(user)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::Limits;

    fn recipe(sticky: &[Field]) -> Recipe {
        let limits = Limits { memory_bytes: Some(4), pids: Some(4), millicpus: None };
        let spec =
            Spec { network: "bridge".into(), user: Some("mine".into()), limits, ..Spec::default() };
        Recipe { spec, sticky: sticky.iter().copied().collect(), ..Recipe::default() }
    }

    fn decided(sticky: &[Field], configured: &[Field]) -> (String, String, Limits) {
        let limits = Limits { memory_bytes: Some(8), pids: Some(2), millicpus: Some(1) };
        let file = Definition {
            offline: true,
            user: Some("root".into()),
            limits,
            ..Definition::default()
        };
        let mut recipe = recipe(sticky);
        decide(&mut recipe, &file, &configured.iter().copied().collect());
        (recipe.spec.network, recipe.spec.user.unwrap(), recipe.spec.limits)
    }

    #[test]
    fn a_file_fills_in_defaults_tightens_configuration_and_yields_to_flags() {
        let all = [Field::Network, Field::User, Field::Cpus, Field::Memory, Field::Pids];
        let limits = |millicpus, memory, pids| Limits {
            millicpus,
            memory_bytes: Some(memory),
            pids: Some(pids),
        };
        assert_eq!(decided(&[], &[]), ("none".into(), "root".into(), limits(Some(1), 8, 2)));
        assert_eq!(decided(&[], &all), ("none".into(), "mine".into(), limits(Some(1), 4, 2)));
        assert_eq!(decided(&all, &all), ("bridge".into(), "mine".into(), limits(None, 4, 4)));
    }

    #[test]
    fn a_command_follows_the_entrypoint_and_a_placeholder_is_not_run() {
        let words = |text: &str| text.split('|').map(str::to_owned).collect::<Vec<_>>();
        let image = Image { entrypoint: words("init"), ..Image::default() };
        let run = |entrypoint: Option<&str>, command: Option<&str>| {
            let (entrypoint, command) = (entrypoint.map(words), command.map(words));
            let file = Definition { entrypoint, command, ..Definition::default() };
            service_command(&file, &image).map(|step| step.argv.join(" "))
        };
        assert_eq!(run(None, Some("serve|-p")).unwrap(), "init serve -p");
        assert_eq!(run(Some("own"), Some("serve")).unwrap(), "own serve");
        assert_eq!(run(None, None), None);
        for idle in ["sleep|infinity", "/bin/sh|-c|while sleep 1000; do :; done", "bash"] {
            assert_eq!(run(None, Some(idle)), None);
        }
    }

    #[test]
    fn the_last_remote_user_in_an_images_metadata_counts() {
        let user = |json: &str| {
            let labels = [("devcontainer.metadata".to_owned(), json.to_owned())].into();
            user_in_metadata(&Image { labels, ..Image::default() })
        };
        let entries = r#"[{"remoteUser":"a"},{"remoteUser":"b"},{"containerUser":"c"}]"#;
        assert_eq!(user(entries).unwrap(), "b");
        assert_eq!(user(r#"{"containerUser":"c"}"#).unwrap(), "c");
        assert_eq!(user("{"), None);
    }
}
