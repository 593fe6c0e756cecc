//! The registry of a lone master: an SQLite file.

use std::path::Path;

use mesolith_runtime::store::{self, Durability, Entry, Error, Fault, Options, Store, Write};

use crate::{Fact, fact::FORMAT};

/// Its name in a master's work_dir.
pub const NAME: &str = "registry.db";

const OPTIONS: Options = Options { durability: Durability::PowerLoss, format: FORMAT };

pub(crate) fn open(path: &Path) -> Result<(Store, Vec<Fact>), Error> {
    let store = Store::open(path, OPTIONS)?;
    let facts = facts(path, &store.load()?)?;
    Ok((store, facts))
}

fn facts(path: &Path, entries: &[Entry]) -> Result<Vec<Fact>, Error> {
    let facts = Fact::from_entries(entries.iter().map(|(key, value)| (key, value)));
    facts.map_err(|fault| Error { path: path.into(), fault: Fault::Damaged(fault.0) })
}

/// The facts at one instant. It changes nothing, and a master may be at work.
pub fn read(path: &Path) -> Result<Vec<Fact>, Error> {
    facts(path, &store::read(path, FORMAT)?)
}

/// Makes `facts` the whole content, all or none. A damaged file is set aside. The caller holds the folder's lock.
pub fn replace(path: &Path, facts: &[Fact]) -> Result<(), Error> {
    let open = || Store::open(path, OPTIONS).and_then(|store| Ok((store.load()?, store)));
    let (old, store) = match open() {
        Err(Error { fault: Fault::Damaged(_), .. }) => store::set_aside(path).and_then(|()| open())?,
        other => other?,
    };
    let removals = old.into_iter().map(|(key, _)| Write::Delete(key));
    store.write_now(&removals.chain(facts.iter().map(Fact::to_write)).collect::<Vec<_>>())
}
