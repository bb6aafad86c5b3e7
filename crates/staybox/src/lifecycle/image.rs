//! Whether a container's image is still the one that its name means.

use std::collections::HashMap;

use tokio::sync::Mutex;

use super::context::Context;
use crate::model::instance::Instance;
use crate::rules::drift::Difference;

/// The id that each name has now. The engine is asked once for a name, however many have it.
#[derive(Default)]
pub(super) struct CurrentImages(Mutex<HashMap<String, Option<String>>>);

impl CurrentImages {
    /// This asks the engine, so it is for a wake and for `status`. What cannot be told is no drift.
    pub async fn drift(&self, context: &Context, it: &Instance) -> Option<Difference> {
        let (name, has) = (&it.record.as_ref()?.recipe.spec.image, it.base_image_id()?);
        let mut ids = self.0.lock().await;
        if !ids.contains_key(name) {
            let now = context.engine.images()?.inspect(name).await.ok().flatten();
            ids.insert(name.clone(), now.map(|image| image.id));
        }
        (ids[name].as_ref()? != has).then(|| Difference::rebuilt(name))
    }
}
