//! Does jobs, one after another.

mod blobs;
mod content;
mod cursor;
mod entry;
mod join;
mod layers;
mod list;
mod report;
mod scan;
#[cfg(test)]
mod tests;
mod vault;
mod walk;
mod write;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::BorrowedFd;

use self::report::Report;
use self::vault::Vault;
use crate::message::{self, Event, Job, LayerJob};

type Layers = fn(LayerJob, &mut Report) -> io::Result<u64>;

/// Does the jobs that come on `input`, until it ends.
pub fn serve(input: BorrowedFd<'_>, output: BorrowedFd<'_>) -> io::Result<()> {
    // The guest is smaller without that code.
    work(input, output, |_, _| Err(io::ErrorKind::Unsupported.into()))
}

/// The same, and [`LayerJob`]s too.
pub fn serve_with_layers(input: BorrowedFd<'_>, output: BorrowedFd<'_>) -> io::Result<()> {
    work(input, output, layers::run)
}

fn work(input: BorrowedFd<'_>, output: BorrowedFd<'_>, layers: Layers) -> io::Result<()> {
    let mut jobs = BufReader::new(File::from(input.try_clone_to_owned()?));
    while let Some(job) = message::read(&mut jobs, &mut Vec::new())? {
        let mut report = Report::new(input, output)?;
        let outcome = run(job, &mut report, layers);
        report.send(&outcome.map_or_else(|error| Event::Failed(error.to_string()), Event::Done))?;
    }
    Ok(())
}

fn run(job: Job, report: &mut Report, layers: Layers) -> io::Result<u64> {
    match job {
        Job::Measure { tree } => walk::measure(&tree, report),
        Job::Save { vault, tree, id } => Vault(&vault).save(&tree, id, report),
        Job::Restore { vault, tree, id, is_borrowed } => {
            Vault(&vault).restore(&tree, id, is_borrowed, report).and(Ok(0))
        }
        Job::Diff { vault, tree, id } => Vault(&vault).diff(&tree, id, report).and(Ok(0)),
        Job::Keep { vault, ids } => Vault(&vault).keep(&ids, report).and(Ok(0)),
        Job::Layer(job) => layers(job, report),
    }
}
