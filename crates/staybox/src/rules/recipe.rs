//! What a caller asks of a task, given what earlier callers left with it.

use super::{drift, here, project};
use crate::model::recipe::Recipe;
use crate::model::spec::{Field, Spec};
use crate::settings::Settings;

pub(crate) fn asked(settings: &Settings, earlier: Option<&Recipe>) -> Recipe {
    let mut retention = settings.retention.as_secs_f64().ceil() as u64;
    if settings.retention_is_default {
        // A caller that names none does not cut short what another gave.
        retention = retention.max(earlier.and_then(|it| it.retention_seconds).unwrap_or(0));
    }
    let mut asked = drift::asked(&settings.spec, &here::flagged(settings, earlier), earlier);
    here::mark(&mut asked.spec.mounts, &settings.spec.mounts);
    if let Some(earlier) = earlier {
        here::mark(&mut asked.spec.mounts, &earlier.spec.mounts);
        project::keep_decisions(&mut asked, &earlier.spec);
    }
    if let Some(project) = asked.spec.project.as_mut().filter(|_| !settings.from_skip.is_empty()) {
        project.skip = settings.from_skip.iter().cloned().collect();
    }
    Recipe { retention_seconds: Some(retention), ..asked }
}

/// The same for a new container, which takes its creator's user if nothing else names one.
pub(crate) fn to_create(settings: &Settings, earlier: Option<&Recipe>) -> Recipe {
    let mut recipe = asked(settings, earlier);
    if settings.command_user.is_some()
        && recipe.spec.user.is_none()
        && recipe.spec.project.is_none()
        && recipe.sticky.insert(Field::User)
    {
        recipe.spec.user.clone_from(&settings.command_user);
    }
    recipe
}

/// What a container is, once it has taken on the parts of `asked` that need no engine.
pub(crate) fn in_force(mut has: Recipe, asked: Recipe) -> Recipe {
    here::mark(&mut has.spec.mounts, &asked.spec.mounts);
    Recipe { spec: Spec { login: asked.spec.login, ..has.spec }, ..asked }
}

/// Whether any of those parts has to be remembered.
pub(crate) fn has_news(has: &Recipe, asked: &Recipe) -> bool {
    (&has.sticky, has.retention_seconds) != (&asked.sticky, asked.retention_seconds)
        || (asked.sticky.contains(&Field::Login) && has.spec.login != asked.spec.login)
}
