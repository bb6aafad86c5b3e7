//! `read_file`, `write_file` and `edit_file`

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::ContentBlock;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{Entry, ErrorKind, FileKind, FileReader, Sandbox};

use super::{Answer, Host, Refusal};
use crate::mcp::text::{MAX_CONTENT_BYTES, Page, Which, replace};
use crate::output::{printable, size};

/// As base64 this is 5 MiB, the most that some model providers take.
const MAX_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;
const MAX_EDITED_BYTES: usize = 32 << 20;
/// How far into a file `read_file` goes to find a line.
const MAX_SCANNED_BYTES: usize = 1 << 30;
/// How much of a file tells text from binary.
const SNIFFED_BYTES: usize = 8_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// Absolute, or relative to where commands start; `cd` does not change that.
    path: String,
    /// The first line to show, counting from 1.
    #[schemars(range(min = 1))]
    start_line: Option<u64>,
    /// The last line to show.
    #[schemars(range(min = 1))]
    end_line: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    /// Absolute, or relative to where commands start; `cd` does not change that.
    path: String,
    /// All that the file is to hold.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    /// Absolute, or relative to where commands start; `cd` does not change that.
    path: String,
    /// The text to replace, with enough around it to be unique, and without line numbers.
    old_string: String,
    /// The text to put in its place.
    new_string: String,
    /// Replace every occurrence, however many there are.
    replace_all: Option<bool>,
}

pub(super) async fn read(host: &Host, args: Read) -> Answer<ContentBlock> {
    let path = checked(&args.path)?;
    let (first, last) = (args.start_line.unwrap_or(1).max(1), args.end_line.unwrap_or(u64::MAX));
    if last < first {
        return Err(Refusal(format!("`end_line` is {last}, which is before line {first}.")));
    }
    let sandbox = host.sandbox().await?;
    let mut file = match sandbox.open_file(path, ..).await {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            return Ok(ContentBlock::text(list(&sandbox, path).await?));
        }
        opened => opened?,
    };
    let mut start = Vec::new();
    read_beyond(SNIFFED_BYTES, &mut file, &mut start).await?;
    let file_size = size(file.metadata().size);

    if let Some(media_type) = image_type(&start) {
        if read_beyond(MAX_IMAGE_BYTES, &mut file, &mut start).await? {
            let limit = size(MAX_IMAGE_BYTES as u64);
            let why =
                format!("The image has {file_size}, and the limit is {limit}. Scale it down.");
            return Err(Refusal(why));
        }
        return Ok(ContentBlock::image(BASE64_STANDARD.encode(start), media_type));
    }
    if start.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0) {
        return Err(Refusal(format!(
            "This is a binary file of {file_size}, or text in UTF-16. Look at it with `run`: try \
             file, od -c, strings or iconv."
        )));
    }

    let mut page = Page::new(first, last);
    page.feed(&start);
    let mut scanned = start.len();
    while !page.is_full()
        && let Some(chunk) = file.chunk().await?
    {
        scanned += chunk.len();
        if scanned > MAX_SCANNED_BYTES {
            return Err(Refusal(format!(
                "The file has {file_size}, and those lines do not end in its first GiB. Get them \
                 with `run`: try tail, sed -n or head -c."
            )));
        }
        page.feed(&chunk);
    }
    Ok(ContentBlock::text(page.finish()))
}

pub(super) async fn write(host: &Host, args: Write) -> Answer {
    let path = checked(&args.path)?;
    let _turn = host.editing.lock().await;
    host.sandbox().await?.write_file(path, &args.content).await?;
    Ok(format!("Wrote {} bytes to {}.", args.content.len(), printable(path)))
}

pub(super) async fn edit(host: &Host, args: Edit) -> Answer {
    let path = checked(&args.path)?;
    let _turn = host.editing.lock().await;
    let sandbox = host.sandbox().await?;
    let mut file = sandbox.open_file(path, ..).await?;
    let mut content = Vec::new();
    if file.metadata().size > MAX_EDITED_BYTES as u64
        || read_beyond(MAX_EDITED_BYTES, &mut file, &mut content).await?
    {
        let limit = size(MAX_EDITED_BYTES as u64);
        return Err(Refusal(format!("The file is over {limit}. Edit it with `run` and sed.")));
    }
    let which = match args.replace_all {
        Some(true) => Which::All { max_bytes: MAX_EDITED_BYTES },
        _ => Which::TheOnlyOne,
    };
    let replaced = replace(&content, &args.old_string, &args.new_string, which).map_err(Refusal)?;
    sandbox.write_file(path, replaced.file).await?;
    let (path, quote) = (printable(path), replaced.quote);
    Ok(match replaced.count {
        1 => format!("Edited {path}. It now reads:\n{quote}"),
        count => format!("Edited {path} in {count} places. The first now reads:\n{quote}"),
    })
}

/// No shell reads the path, so `~/notes` would make a directory named `~`.
fn checked(path: &str) -> Answer<&str> {
    if path == "~" || path.starts_with("~/") {
        return Err(Refusal("`~` is not expanded here. Give the absolute path.".to_owned()));
    }
    Ok(path)
}

/// Adds to `content` until the file ends or `content` is over the limit, and says whether it is.
async fn read_beyond(limit: usize, file: &mut FileReader, content: &mut Vec<u8>) -> Answer<bool> {
    while content.len() <= limit
        && let Some(chunk) = file.chunk().await?
    {
        content.extend(chunk);
    }
    Ok(content.len() > limit)
}

fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // The signature alone could be the start of a text.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if start.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

async fn list(sandbox: &Sandbox, path: &str) -> Answer {
    let entries = sandbox.list_directory(path).await?.collect().await?;
    let mut text = format!("[A directory. Entries: {}.]\n", entries.len());
    for Entry { name, metadata, .. } in entries {
        let mark = if metadata.kind == FileKind::Directory { "/" } else { "" };
        let line = format!("{}{mark}\n", printable(&name.to_string_lossy()));
        if text.len() + line.len() > MAX_CONTENT_BYTES {
            return Ok(text + "[For the rest, use `run` with ls or find.]\n");
        }
        text += &line;
    }
    Ok(text)
}
