//! Where commands start, and what is run as the container starts.

use std::path::{Path, PathBuf};

use staybox_protocol::layout::{IMAGE_WORKDIR, WORKSPACE};

use super::kind;
use super::problem::{Checked, Problem};

/// The command is kept in a label, and in the container's arguments.
const LONGEST_COMMAND: usize = 16 << 10;

/// `None` is the workspace, where a relative path begins.
pub(super) fn workdir(text: &str) -> Checked<Option<String>> {
    let text = match text.trim() {
        "" => return Ok(None),
        IMAGE_WORKDIR => return Ok(Some(IMAGE_WORKDIR.to_owned())),
        text => kind::word(text)?,
    };
    if text.starts_with('~') {
        let hint = "write it in full, such as `/app`; `image` is the image's own";
        return Err(Problem::not(&text, "a path in the sandbox", hint));
    }
    let path: PathBuf = Path::new(WORKSPACE).join(text).components().collect();
    Ok((path != Path::new(WORKSPACE)).then(|| path.to_string_lossy().into_owned()))
}

pub(super) fn command(text: &str) -> Checked<Option<String>> {
    let script = text.trim().replace("\r\n", "\n");
    if script.contains('\0') {
        Err(Problem::new("it holds a NUL byte", "write it as you would in a shell"))
    } else if script.len() > LONGEST_COMMAND {
        Err(Problem::new("it is over 16 KiB long", "put it in a file, and run that"))
    } else {
        Ok(Some(script).filter(|it| !it.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_spelling() {
        for text in ["", ".", "/workspace/", " //workspace "] {
            assert_eq!(workdir(text), Ok(None), "{text}");
        }
        for (text, kept) in
            [("image", "image"), ("./image", "/workspace/image"), ("/a//b/", "/a/b")]
        {
            assert_eq!(workdir(text), Ok(Some(kept.to_owned())));
        }
        assert!(["~/src", "a\nb"].map(workdir).iter().all(Result::is_err));
    }

    #[test]
    fn a_command_may_have_lines_as_any_editor_ends_them() {
        assert_eq!(command("cd app\r\nmake\r\n"), Ok(Some("cd app\nmake".to_owned())));
        assert_eq!(command(" "), Ok(None));
        assert!(["a\0", &"x".repeat(LONGEST_COMMAND + 1)].map(command).iter().all(Result::is_err));
    }
}
