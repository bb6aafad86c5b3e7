//! Pure: shapes output and files for a model, in bounded memory.

mod ending;
mod excerpt;
mod fit;
mod page;
mod plain;
mod replace;

pub(super) use ending::ending;
pub(super) use excerpt::Excerpt;
pub(super) use fit::{MAX_CONTENT_BYTES, fit};
pub(super) use page::Page;
pub(super) use plain::Plain;
pub(super) use replace::{Which, replace};
