//! Deals with a sandbox that is not what is asked.

use staybox_protocol::StopWhen;

use super::{Intent, Opening, check_mounts, recorded_recipe};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Removal;
use crate::lifecycle::context::host_user;
use crate::lifecycle::stop;
use crate::model::foreign;
use crate::model::instance::Instance;
use crate::model::recipe::Recipe;
use crate::rules::drift::{self, Difference};
use crate::settings::OnDrift;
use crate::store::state_directory::Memo;

impl Opening<'_> {
    /// Whether the sandbox can be used just as it is. If so, any warning has been given.
    pub(super) fn accept_without_engine(&self, id: &str, has: &Recipe, asked: &Recipe) -> bool {
        let differences = drift::differences(&has.spec, &asked.spec);
        let accepted = has.sticky == asked.sticky
            && !differences.iter().any(Difference::is_limit)
            && !self.must_refuse(&differences)
            && (differences.is_empty() || !self.may_recreate());
        if accepted {
            self.warn_of(id, &differences);
        }
        accepted
    }

    /// Updates, refuses, recreates or warns. Returns whether the container is still to be used.
    pub(super) async fn reconcile(&mut self, it: &Instance) -> Result<bool> {
        let (context, id) = (self.context, &it.container.id);
        if self.reconciled.as_ref().is_some_and(|(done, _)| done == id) {
            return Ok(true);
        }
        let mut has = self.current_recipe(it).await?;
        let asked = drift::asked(&context.settings.spec, &context.settings.flagged, Some(&has));
        let mut differences = drift::differences(&has.spec, &asked.spec);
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
        if !differences.is_empty()
            && self.may_recreate()
            && self.remove_if_unused(it, &asked).await?
        {
            return Ok(false);
        }
        if self.must_refuse(&differences) {
            let refusal =
                Error::new(ErrorKind::Drift, describe(&differences)).with_hint(self.fix());
            return Err(update_error.into_iter().fold(refusal, Error::caused_by));
        }
        self.warn_of(id, &differences);
        has.sticky = asked.sticky;
        self.reconciled = Some((id.clone(), has));
        Ok(true)
    }

    async fn current_recipe(&self, it: &Instance) -> Result<Recipe> {
        let mut recipe = recorded_recipe(&self.directory, it).unwrap_or_default();
        if it.record.is_none() {
            let host_user = host_user(&self.context.engine.describe().await?);
            recipe.spec = foreign::spec(&it.container, &self.context.settings.spec, &host_user);
        }
        let observed = it.container.details.as_ref().and_then(|details| details.limits);
        recipe.spec.limits = drift::current_limits(recipe.spec.limits, observed);
        Ok(recipe)
    }

    /// Only once, and never for a handle that heals: two clients must not take turns at it.
    fn may_recreate(&self) -> bool {
        self.context.settings.on_drift == OnDrift::Recreate
            && matches!(self.intent, Intent::Open)
            && self.inherited.is_none()
    }

    async fn remove_if_unused(&mut self, it: &Instance, asked: &Recipe) -> Result<bool> {
        // Nothing is given up for a replacement that cannot be made.
        check_mounts(self.context, &asked.spec).await?;
        self.ensure_image(&asked.spec.image).await?;
        match stop::ask_to_stop(self.context, it, StopWhen::Unused).await {
            Err(error) if error.kind() == ErrorKind::Busy => return Ok(false),
            stopped => stopped?,
        }
        let Some(container) = self.context.engine.refresh(&it.container).await? else {
            return Ok(true);
        };
        Ok(self.make_way(&Instance { container, ..it.clone() }).await? != Removal::Refused)
    }

    fn must_refuse(&self, differences: &[Difference]) -> bool {
        let settings = &self.context.settings;
        drift::must_refuse(differences, &settings.flagged, settings.on_drift)
    }

    fn warn_of(&self, id: &str, differences: &[Difference]) {
        let warned_before = matches!(&self.intent, Intent::Reconnect(known) if known == id);
        if !differences.is_empty() && !warned_before {
            self.context.notifier.warn(format!("{}; {}", describe(differences), self.fix()));
        }
    }

    fn fix(&self) -> String {
        let command = drift::reset_command(&self.context.settings, &self.context.flags);
        format!("`{command}` applies the change, keeping only the workspace and mounts")
    }

    /// Notes the container that this open settled on.
    pub(super) fn remember(&self, id: &str, host_user: &str, linked_boot: Option<u64>) {
        let Some((_, recipe)) =
            self.reconciled.as_ref().filter(|_| self.context.settings.persistent)
        else {
            return;
        };
        let earlier = self.directory.memo().filter(|memo| memo.id == id);
        let mut memo = Memo::new(id, recipe.clone(), host_user.to_owned());
        memo.linked_boot = linked_boot.or(earlier.as_ref().and_then(|memo| memo.linked_boot));
        if earlier.as_ref() != Some(&memo) {
            self.directory.save(&memo);
        }
    }
}

fn describe(differences: &[Difference]) -> String {
    let listed: Vec<_> = differences.iter().map(Difference::to_string).collect();
    format!("the sandbox is not as asked: {}", listed.join(", and "))
}
