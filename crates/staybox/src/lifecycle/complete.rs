//! Completes a recipe, just before a container is made from it. This is the only time that a
//! project's file is read, or that mounts are derived.

use super::build::{self, Reservation};
use super::context::Context;
use super::mounts;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::container::Image;
use crate::model::definition::Definition;
use crate::model::recipe::Recipe;
use crate::model::spec::project::{Project, Taken, VARIABLE_MARK, Variables};
use crate::model::spec::{Field, Spec};
use crate::rules::project as rules;
use crate::settings::project::{self, Grants, with_container_variables};
use crate::settings::real_path;

/// How far the file is trusted to have changed.
#[derive(Clone, Copy)]
pub(super) enum Reading<'a> {
    /// The user has asked for it to be read again.
    Reset { pull: bool },
    /// It may give no more than it gave this spec.
    After(Option<&'a Spec>),
}

/// Gives what keeps a built image from being swept before it has its container.
pub(super) async fn complete(
    context: &Context,
    recipe: &mut Recipe,
    reading: Reading<'_>,
) -> Result<Option<Reservation>> {
    recipe.spec.mounts.retain(|mount| mount.origin.is_asked_for());
    rules::forget_decisions(recipe, &context.settings.spec);
    let reservation = match recipe.spec.project.clone() {
        Some(project) => from_project(context, recipe, project, reading).await?,
        None => None,
    };
    mounts::derive(context, &mut recipe.spec.mounts)?;
    Ok(reservation)
}

async fn from_project(
    context: &Context,
    recipe: &mut Recipe,
    project: Project,
    reading: Reading<'_>,
) -> Result<Option<Reservation>> {
    let settings = &context.settings;
    let grants = Grants {
        spec: &recipe.spec,
        variables: &settings.env,
        home: &real_path(&settings.home_directory),
    };
    let mut file = project::read(&project, grants)?;
    file.warnings.drain(..).for_each(|warning| context.notifier.warn(warning));
    let mut fields = rules::decide(recipe, &file, &settings.configured);
    // No build is spent on a sandbox that cannot be made.
    mounts::check_mounts(context, &recipe.spec).await?;

    let pull = matches!(reading, Reading::Reset { pull: true });
    let (spec, mut reservation) = (&mut recipe.spec, None);
    if let Some(build) = &file.build {
        let (tag, reserved) = build::build(context, build, spec.platform.as_deref(), pull).await?;
        (spec.image, reservation) = (tag, Some(reserved));
    } else {
        spec.image = file.image.take().unwrap_or_else(|| spec.image.clone());
        context.fetch_image(spec, pull).await?;
    }
    let image = match context.engine.images() {
        Some(images) => images.inspect(&spec.image).await?,
        None => None,
    };
    let has_user = file.user.is_some() || settings.configured.contains(&Field::User);
    if file.is_dev_container && !has_user && !recipe.sticky.contains(&Field::User) {
        spec.user = image.as_ref().and_then(rules::user_in_metadata);
        fields.insert(Field::User);
    }

    let command = rules::service_command(&file, image.as_ref().unwrap_or(&Image::default()));
    let (variables, plain) =
        variables(&file, image)?.into_iter().partition(|(_, it)| it.contains(VARIABLE_MARK));
    let start = command.into_iter().chain(file.start).collect();
    let taken = Taken { fields, directory: file.directory, setup: file.setup, start, variables };
    (spec.variables, spec.project) = (Variables(plain), Some(Project { taken, ..project }));

    if let Reading::After(Some(earlier)) = reading
        && let Some(how) = rules::widening(spec, earlier)
    {
        let message =
            format!("the project's file now asks for more than the sandbox last had: {how}");
        return Err(Error::new(ErrorKind::Drift, printable(&message))
            .with_hint("look at what changed in it; `staybox reset` accepts that"));
    }
    Ok(reservation)
}

fn variables(file: &Definition, image: Option<Image>) -> Result<Vec<(String, String)>> {
    let refusal = |name: &str, what: &str| {
        let message = printable(&format!("the project's variable `{name}` {what}"));
        Error::new(ErrorKind::InvalidInput, message).with_hint("give it a plain value in the file")
    };
    let is_known = image.is_some();
    let mut container = image.unwrap_or_default().variables;
    let mut all = Vec::new();
    for layer in [&file.variables, &file.remote_variables] {
        let begun = all.len();
        for (name, value) in layer {
            if !is_known && value.contains("${containerEnv:") {
                return Err(refusal(
                    name,
                    "uses one of the image's, which this engine cannot tell",
                ));
            }
            let value = with_container_variables(value, &container);
            all.push((name.clone(), value.ok_or_else(|| refusal(name, "is over 128 KiB"))?));
        }
        container.extend(all[begun..].iter().cloned());
    }
    // Of two with one name, the later stays.
    Ok(std::collections::BTreeMap::from_iter(all).into_iter().collect())
}
