//! Output on its way to a model: made plain, cut if it is long, and then kept in the sandbox.

use std::cmp::Reverse;

use staybox::{FileWriter, Sandbox};

use super::text::{Excerpt, Plain};

/// The files go straight into it, since every user may write there.
const DIRECTORY: &str = "/tmp";
const PREFIX: &str = "staybox-output-";
const MAX_SAVED_MIB: usize = 64;
const MAX_FILES: usize = 10;

pub(super) struct Transcript<'a> {
    sandbox: &'a Sandbox,
    plain: Plain,
    excerpt: Excerpt,
    /// Absent while nothing has been cut.
    saved: Option<staybox::Result<Saved>>,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, plain: Plain::default(), excerpt: Excerpt::default(), saved: None }
    }

    pub(super) async fn add(&mut self, bytes: &[u8]) {
        let text = self.plain.feed(bytes);
        self.add_text(text).await;
    }

    /// The text for the reply: empty, or ending in a line break.
    pub(super) async fn finish(mut self) -> String {
        let rest = std::mem::take(&mut self.plain).finish();
        self.add_text(rest).await;
        let whereabouts = match self.saved {
            Some(Ok(saved)) => saved.commit().await,
            Some(Err(error)) => Err(error),
            None => Ok(String::new()),
        };
        let whereabouts =
            whereabouts.unwrap_or_else(|error| format!("They could not be saved: {error}."));
        let mut text = self.excerpt.finish(&whereabouts);
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text
    }

    async fn add_text(&mut self, text: String) {
        let Some(unsaved) = self.excerpt.push(text) else { return };
        if self.saved.is_none() {
            self.saved = Some(Saved::create(self.sandbox).await);
        }
        if let Some(Ok(saved)) = &mut self.saved
            && let Err(error) = saved.write(&unsaved).await
        {
            self.saved = Some(Err(error));
        }
    }
}

struct Saved {
    path: String,
    file: FileWriter,
    /// How much was offered, which may be more than was written.
    bytes: usize,
}

impl Saved {
    async fn create(sandbox: &Sandbox) -> staybox::Result<Self> {
        if let Err(error) = make_room(sandbox).await {
            tracing::debug!("cannot remove old outputs: {error}");
        }
        let path = format!("{DIRECTORY}/{PREFIX}{}.log", super::unique_word());
        Ok(Self { file: sandbox.create_file(&path).await?, path, bytes: 0 })
    }

    async fn write(&mut self, text: &str) -> staybox::Result<()> {
        let room = (MAX_SAVED_MIB << 20).saturating_sub(self.bytes);
        self.bytes = self.bytes.saturating_add(text.len());
        self.file.write(&text[..text.floor_char_boundary(room)]).await
    }

    /// Says where it is.
    async fn commit(self) -> staybox::Result<String> {
        let Self { path, file, bytes } = self;
        file.commit().await?;
        let part = match bytes > MAX_SAVED_MIB << 20 {
            true => format!("The first {MAX_SAVED_MIB} MiB of the output are"),
            false => "The full output is".to_owned(),
        };
        Ok(format!("{part} in {path} for read_file or grep."))
    }
}

/// Removes all but the newest saved outputs, leaving room for one more.
async fn make_room(sandbox: &Sandbox) -> staybox::Result<()> {
    let mut entries = sandbox.list_directory(DIRECTORY).await?.collect().await?;
    entries.retain(|entry| entry.name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    entries.sort_by_key(|entry| Reverse(entry.metadata.modified));
    for entry in entries.iter().skip(MAX_FILES - 1) {
        // It may be another user's, or another client may have been quicker.
        let _ = sandbox.remove_file(std::path::Path::new(DIRECTORY).join(&entry.name)).await;
    }
    Ok(())
}
