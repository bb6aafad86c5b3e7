//! Shows the library's notices on standard error.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use staybox::{Notice, PullProgress};

use crate::output::{self, printable};

/// How often a pull is reported where there is no terminal to draw on.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// A listener for [`staybox::Builder::on_notice`].
pub(crate) fn printer() -> impl Fn(Notice) + Send + Sync + 'static {
    let pull = Mutex::new(None);
    move |notice| {
        let mut pull = pull.lock().unwrap_or_else(PoisonError::into_inner);
        match &notice {
            Notice::Pull(PullProgress { finished: true, .. }) => *pull = None,
            Notice::Pull(progress) => {
                pull.get_or_insert_with(|| Pull::begin(progress)).show(progress, &notice);
            }
            Notice::Progress(_) => output::say(&notice),
            Notice::Warning(_) => output::warn(&notice),
            _ => output::note(&notice),
        }
    }
}

enum Pull {
    Bar(ProgressBar),
    Lines { last: Instant },
}

impl Pull {
    fn begin(progress: &PullProgress) -> Self {
        let title = format!("pulling {}", printable(&progress.image));
        if !std::io::stderr().is_terminal() {
            output::say(title);
            return Self::Lines { last: Instant::now() };
        }
        let template = "{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_message(title);
        Self::Bar(bar.with_finish(ProgressFinish::AndClear))
    }

    fn show(&mut self, progress: &PullProgress, notice: &Notice) {
        match self {
            Self::Bar(bar) => bar.update(|state| {
                // An empty total would draw as a full bar.
                state.set_len(progress.total_bytes.max(1));
                state.set_pos(progress.done_bytes);
            }),
            Self::Lines { last } if last.elapsed() >= LINE_INTERVAL => {
                output::say(notice);
                *last = Instant::now();
            }
            Self::Lines { .. } => {}
        }
    }
}
