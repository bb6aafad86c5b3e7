//! Deals with a sandbox that is not what is asked.

use super::context::{Context, host_user};
use super::{image, remember, stop, trial};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::foreign;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::model::spec::Spec;
use crate::rules::drift::{self, Difference};
use crate::rules::recipe;
use crate::settings::OnDrift;

pub(super) enum Verdict {
    /// Use it. This is what it now is.
    Accept(Recipe),
    /// Replace it by this.
    Recreate(Recipe),
}

/// How one open treats differences.
#[derive(Clone, Copy)]
pub(super) struct Reconciler<'a> {
    pub context: &'a Context,
    /// Only once, and never for a handle that heals: two clients must not take turns at it.
    pub may_recreate: bool,
    /// The id of a container of whose differences the caller has heard.
    pub warned_of: Option<&'a str>,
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
        {
            return None;
        }
        self.warn_of(id, &differences, &asked.spec);
        Some(recipe::in_force(has, asked).spec)
    }

    /// Changes limits in place, and then accepts, refuses, or calls for a new container.
    pub async fn reconcile(self, it: &Instance) -> Result<Verdict> {
        let context = self.context;
        let mut has = current_recipe(context, it).await?;
        let asked = recipe::asked(&context.settings, Some(&has));
        let mut differences = drift::differences(&has.spec, &asked.spec);
        if !it.is_live() {
            differences.extend(image::drift(context, it).await);
        }
        let (limits, lasting): (Vec<_>, Vec<_>) =
            differences.iter().cloned().partition(Difference::is_limit);

        // A call that is going to be refused changes nothing.
        let mut update_error = None;
        let may_update = context.settings.on_drift != OnDrift::Fail && !self.must_refuse(&lasting);
        if !limits.is_empty()
            && may_update
            && let Some(resizing) = context.engine.resizing()
        {
            match resizing.set_limits(&it.container, asked.spec.limits).await {
                Ok(()) => (has.spec.limits, differences) = (asked.spec.limits, lasting),
                Err(error) => update_error = Some(error),
            }
        }
        if !differences.is_empty() && self.would_recreate() && stop::seems_unused(context, it).await
        {
            return Ok(Verdict::Recreate(asked));
        }
        if self.must_refuse(&differences) {
            let refusal = Error::new(ErrorKind::Drift, describe(&differences));
            let refusal = update_error.into_iter().fold(refusal, Error::caused_by);
            let running = it.is_live().then_some(&has.spec);
            return Err(self.advise(refusal, &asked.spec, running).await);
        }
        self.warn_of(&it.container.id, &differences, &asked.spec);
        Ok(Verdict::Accept(recipe::in_force(has, asked)))
    }

    /// Suggests a reset only if it would work.
    async fn advise(self, refusal: Error, asked: &Spec, running: Option<&Spec>) -> Error {
        let context = self.context;
        let try_out = async {
            trial::check(context, asked).await?;
            if asked.project.is_some() {
                // Only a reset may read the file.
                return Ok(self.fix(asked));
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
            trial::run(context, asked, running, false).await.map(|()| self.fix(asked))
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

    fn must_refuse(self, differences: &[Difference]) -> bool {
        let settings = &self.context.settings;
        drift::must_refuse(differences, &settings.flagged, settings.on_drift)
    }

    fn warn_of(self, id: &str, differences: &[Difference], asked: &Spec) {
        if !differences.is_empty() && self.warned_of != Some(id) {
            self.context.notifier.warn(format!("{}; {}", describe(differences), self.fix(asked)));
        }
    }

    fn fix(self, asked: &Spec) -> String {
        let command = drift::reset_command(&self.context.settings, &self.context.flags);
        let kept = match asked.workspace_mount() {
            Some(_) => "mounted folders",
            None => "the workspace and mounts",
        };
        format!("`{command}` applies the change, keeping only {kept}")
    }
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
