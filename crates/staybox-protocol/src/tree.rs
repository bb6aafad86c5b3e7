//! Trees of files on the wire. Host and guest share the [`Walker`] and the [`Unpacker`].
//!
//! A tree travels as batches, one to a data frame, each a run of whole records. The format has
//! no paths: a record names one entry of the directory that is open, and the receiver names the
//! root. The unpacker reaches every entry through its directory's descriptor and follows no
//! link, so no tree can write outside its destination.

mod draft;
mod entry;
mod record;
#[cfg(test)]
mod tests;
mod unpack;
mod walk;

pub use draft::Draft;
pub use entry::{
    is_name, is_procfs, not_a_file, open_directory, open_file, source_name, trim_slashes,
};
pub use record::{MAX_DEPTH, Tally, TreeError, too_deep};
pub use unpack::{Destination, Trust, Unpacker};
pub use walk::Walker;
