//! Whether a container's image is still the one that its name means.

use super::context::Context;
use crate::model::instance::Instance;
use crate::rules::drift::Difference;

/// This asks the engine, so it is for a wake and for `status`. What cannot be told is no drift.
pub(super) async fn drift(context: &Context, it: &Instance) -> Option<Difference> {
    let (name, has) = (&it.record.as_ref()?.recipe.spec.image, it.base_image_id()?);
    let now = context.engine.images()?.inspect(name).await.ok()??;
    (now.id != *has).then(|| Difference::rebuilt(name))
}
