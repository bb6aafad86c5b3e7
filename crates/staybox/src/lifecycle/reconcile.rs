//! Deals with a sandbox that is not what is asked.

use super::context::{Context, host_user};
use super::image::CurrentImages;
use super::replace::Cause;
use super::{capture, remember, stop, trial, vault};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::foreign;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::model::spec::{Field, Spec};
use crate::rules::drift::{self, Difference};
use crate::rules::recipe;
use crate::settings::OnDrift;

pub(super) enum Verdict {
    /// Use it. This is what it now is.
    Accept(Recipe),
    /// Replace it by this.
    Replace(Recipe, Cause),
}

/// How one open treats differences.
#[derive(Clone, Copy)]
pub(super) struct Reconciler<'a> {
    pub context: &'a Context,
    /// Only once, and never for a handle that heals: two clients must not take turns at it.
    pub may_recreate: bool,
    /// The id of a container of whose differences the caller has heard.
    pub warned_of: Option<&'a str>,
    /// Set if the caller has asked for an update, to whether it may end running commands.
    pub update: Option<bool>,
}

impl Reconciler<'_> {
    /// What the sandbox is, if it can be used just so. Any warning has then been given.
    pub fn accept_without_engine(self, id: &str, has: Recipe) -> Option<Spec> {
        let asked = recipe::asked(&self.context.settings, Some(&has));
        let differences = drift::differences(&has.spec, &asked.spec);
        if recipe::has_news(&has, &asked)
            || differences.iter().any(Difference::is_limit)
            || self.must_refuse(&differences)
            || (!differences.is_empty() && self.would_recreate())
            || (!differences.iter().all(needs_reset) && self.would_update())
        {
            return None;
        }
        // Only a container of our own has a link.
        self.warn_of(id, &differences, &asked.spec, true);
        Some(recipe::in_force(has, asked).spec)
    }

    /// Changes limits in place, and then accepts, refuses, or calls for a new container.
    pub async fn reconcile(self, it: &Instance) -> Result<Verdict> {
        let context = self.context;
        let mut has = current_recipe(context, it).await?;
        let asked = recipe::asked(&context.settings, Some(&has));
        let mut differences = drift::differences(&has.spec, &asked.spec);
        let rebuilt =
            if it.is_live() { None } else { CurrentImages::default().drift(context, it).await };
        differences.extend(rebuilt.clone());
        let (limits, lasting): (Vec<_>, Vec<_>) =
            differences.iter().cloned().partition(Difference::is_limit);

        // A call that is going to be refused changes nothing.
        let mut update_error = None;
        let may_update = (context.settings.on_drift != OnDrift::Fail || self.update.is_some())
            && !self.must_refuse(&lasting);
        if !limits.is_empty()
            && may_update
            && let Some(resizing) = context.engine.resizing()
        {
            match resizing.set_limits(&it.container, asked.spec.limits, &context.notifier).await {
                Ok(()) => (has.spec.limits, differences) = (asked.spec.limits, lasting),
                Err(error) => update_error = Some(error),
            }
        }
        if !differences.is_empty() && self.would_recreate() && stop::seems_unused(context, it).await
        {
            return Ok(Verdict::Replace(asked, Cause::Drift));
        }
        let (of_image, others): (Vec<_>, Vec<_>) = differences
            .iter()
            .cloned()
            .partition(|it| needs_reset(it) || Some(it) == rebuilt.as_ref());
        let can_update = it.record.is_some()
            && it.has_run()
            && vault::saves_systems(context)
            && (differences.is_empty() || capture::check_saveable(context, it).await.is_ok());
        if can_update && !others.is_empty() && !self.must_refuse(&of_image) {
            if let Some(force) = self.update {
                return Ok(Verdict::Replace(asked, Cause::Update { force }));
            }
            if self.would_update()
                && capture::unsaved(context, it).is_empty()
                && stop::seems_unused(context, it).await
            {
                return Ok(Verdict::Replace(asked, Cause::DriftUpdate));
            }
        }
        let can_update = can_update && rebuilt.is_none();
        if self.must_refuse(&differences) || (self.update.is_some() && !others.is_empty()) {
            let refusal = Error::new(ErrorKind::Drift, describe(&differences));
            let refusal = update_error.into_iter().fold(refusal, Error::caused_by);
            let running = it.is_live().then_some(&has.spec);
            let fix = self.fix(&asked.spec, &differences, can_update);
            return Err(self.advise(refusal, &asked.spec, running, fix).await);
        }
        self.warn_of(&it.container.id, &differences, &asked.spec, can_update);
        Ok(Verdict::Accept(recipe::in_force(has, asked)))
    }

    /// Suggests the `fix` only if it would work.
    async fn advise(
        self,
        refusal: Error,
        asked: &Spec,
        running: Option<&Spec>,
        fix: String,
    ) -> Error {
        let context = self.context;
        let try_out = async {
            trial::check(context, asked).await?;
            if asked.project.is_some() {
                // Only a reset may read the file.
                return Ok(fix);
            }
            if let Some(images) = context.engine.images()
                && !images.has_image(&asked.image, asked.platform.as_deref()).await?
            {
                return Ok(format!(
                    "the engine has no image {} yet: if that is its name, a reset with these \
                     settings pulls it, and changes nothing if it cannot",
                    printable(&asked.image)
                ));
            }
            trial::run(context, asked, running, false).await.map(|()| fix)
        };
        match try_out.await {
            Ok(hint) => refusal.with_hint(hint),
            Err::<_, Error>(obstacle) => refusal
                .caused_by(format!("a new one cannot be made either: {}", obstacle.with_cause()))
                .with_hint(obstacle.hint().unwrap_or("correct that setting")),
        }
    }

    fn would_recreate(self) -> bool {
        self.may_recreate && self.context.settings.on_drift == OnDrift::Recreate
    }

    fn would_update(self) -> bool {
        self.may_recreate && self.context.settings.on_drift == OnDrift::Update
    }

    fn must_refuse(self, differences: &[Difference]) -> bool {
        let settings = &self.context.settings;
        drift::must_refuse(differences, &settings.flagged, settings.on_drift)
    }

    fn warn_of(self, id: &str, differences: &[Difference], asked: &Spec, can_update: bool) {
        if !differences.is_empty() && self.warned_of != Some(id) {
            let fix = self.fix(asked, differences, can_update);
            self.context.notifier.warn(format!("{}; {fix}", describe(differences)));
        }
    }

    fn fix(self, asked: &Spec, differences: &[Difference], can_update: bool) -> String {
        let command = drift::reset_command(&self.context.settings, &self.context.flags);
        if can_update && vault::saves_systems(self.context) && !differences.iter().any(needs_reset)
        {
            let command = command.replacen("reset", "update", 1);
            return format!("`{command}` applies the change, and keeps every file");
        }
        let kept = match asked.workspace_mount() {
            Some(_) => "mounted folders",
            None => "the workspace and mounts",
        };
        format!("`{command}` applies the change, keeping only {kept}")
    }
}

/// What a container is, for another that is to be like it. Fails as an open of it would.
pub(super) async fn unchanged(context: &Context, it: &Instance) -> Result<Recipe> {
    let reconciler = Reconciler { context, may_recreate: false, warned_of: None, update: None };
    let noted = remember::noted_recipe_of(context, it).await?;
    let mut has = noted.unwrap_or_default();
    let asked = recipe::asked(&context.settings, Some(&has));
    has.spec.limits = asked.spec.limits;
    let differences = drift::differences(&has.spec, &asked.spec);
    if reconciler.must_refuse(&differences) {
        let hint = reconciler.fix(&asked.spec, &differences, true);
        return Err(Error::new(ErrorKind::Drift, describe(&differences)).with_hint(hint));
    }
    Ok(recipe::in_force(has, asked))
}

/// Whether it is about the image, which no system can be moved from.
fn needs_reset(difference: &Difference) -> bool {
    matches!(difference.field, Some(Field::Image | Field::Platform))
}

async fn current_recipe(context: &Context, it: &Instance) -> Result<Recipe> {
    let mut recipe = remember::recipe_of(context, it).unwrap_or_default();
    if recipe.spec.has_rules() {
        // They change in place, and a lost file must not bring the label's back.
        recipe = remember::noted_recipe_of(context, it).await?.unwrap_or(recipe);
    }
    if it.record.is_none() {
        let host_user = host_user(&context.engine.describe().await?);
        recipe.spec = foreign::spec(&it.container, &context.settings.spec, &host_user);
    }
    let observed = it.container.details.as_ref().and_then(|details| details.limits);
    recipe.spec.limits = drift::current_limits(recipe.spec.limits, observed);
    Ok(recipe)
}

fn describe(differences: &[Difference]) -> String {
    let listed: Vec<_> = differences.iter().map(Difference::to_string).collect();
    format!("the sandbox is not as asked: {}", listed.join(", and "))
}
