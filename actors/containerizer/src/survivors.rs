//! What an agent can learn of its last run before it starts a keeper, which would kill what is not expected.

use std::{collections::BTreeSet, path::Path};

use mesolith_model::ContainerId;

use crate::{
    journal::{self, Reader},
    keeper::procfs,
};

/// How many containers of earlier agents in this work_dir still run, and are not among `expected`.
pub fn unexpected_survivors<'a>(work_dir: &Path, expected: impl Iterator<Item = &'a ContainerId>) -> usize {
    let (expected, boot): (BTreeSet<_>, _) = (expected.map(ContainerId::as_str).collect(), procfs::boot());
    let paths = journal::list(&work_dir.join(journal::DIRECTORY)).unwrap_or_default();
    let journals = paths.iter().filter(|path| journal::is_readable(path));
    let runs = journals.filter_map(|path| Reader::open(path, &boot).ok()?).flat_map(|journal| journal.runs);
    runs.filter(|run| !expected.contains(run.container.as_str()) && procfs::is_running(run.process)).count()
}
