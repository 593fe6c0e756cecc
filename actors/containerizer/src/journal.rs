//! What a keeper leaves for the next one: the starts and exits of containers that survive their agent, and
//! the cgroups of all.
//!
//! Each keeper appends to a file of its own. Nothing is synced, because no process outlives a loss of power.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use prost::{Message, Oneof};

use crate::{
    frame,
    isolation::cgroups::Cgroups,
    protocol::{Identity, OutOfMemory, Run},
};

/// Where journals are, below the work_dir.
pub const DIRECTORY: &str = "meta/keepers";
/// The format's version starts a journal's name.
const VERSION: &str = "v1-";
/// How many forgotten containers a journal may hold, beyond one for each that is remembered.
const SLACK: usize = 512;

#[derive(Clone, PartialEq, Oneof)]
enum Record {
    #[prost(message, tag = "1")]
    Header(Header),
    #[prost(message, tag = "2")]
    Started(Run),
    #[prost(message, tag = "3")]
    Exited(Exit),
    /// The keeper has seen its agent go. From here on it starts nothing, and only appends.
    #[prost(bool, tag = "4")]
    Detached(bool),
    /// No agent has come in time, and the keeper kills all that is left. Earlier builds pass over it.
    #[prost(bool, tag = "5")]
    Expired(bool),
    /// Comes before the cgroups are made, so that no crash leaves any that nobody knows.
    #[prost(message, tag = "6")]
    Claimed(Claim),
}

frame::framed!(Record, "1, 2, 3, 4, 5, 6");

#[derive(Clone, PartialEq, Message)]
struct Header {
    /// The boot and the namespace in which the journal's pids have a meaning.
    #[prost(string, tag = "1")]
    boot: String,
    #[prost(message, required, tag = "2")]
    keeper: Identity,
}

#[derive(Clone, PartialEq, Message)]
struct Exit {
    #[prost(string, tag = "1")]
    container: String,
    #[prost(int32, tag = "2")]
    status: i32,
    #[prost(message, optional, tag = "3")]
    out_of_memory: Option<OutOfMemory>,
}

#[derive(Clone, PartialEq, Message)]
struct Claim {
    #[prost(string, tag = "1")]
    container: String,
    #[prost(message, required, tag = "2")]
    cgroups: Cgroups,
}

/// The journals in a directory, of any version.
pub fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|extension| extension == "journal")).collect())
}

/// Whether this build knows the journal's format.
pub fn is_readable(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(VERSION.as_bytes()))
}

/// Removes a journal, and what an interrupted compaction left of it.
pub fn remove(path: &Path) {
    let _ = fs::remove_file(path.with_extension("new"));
    let _ = fs::remove_file(path);
}

/// A keeper's own journal.
pub struct Writer {
    path: PathBuf,
    file: File,
    length: u64,
    remembered: HashSet<Rc<str>>,
    claimed: HashSet<Rc<str>>,
    forgotten: usize,
    is_detached: bool,
}

impl Writer {
    pub fn create(directory: &Path, boot: &str, keeper: Identity) -> io::Result<Self> {
        let nonce = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let path = directory.join(format!("{VERSION}{nonce}-{}.journal", keeper.pid));
        let (remembered, claimed) = Default::default();
        let mut writer =
            Self { file: create(&path)?, path, length: 0, remembered, claimed, forgotten: 0, is_detached: false };
        writer.append(Record::Header(Header { boot: boot.to_owned(), keeper }))?;
        Ok(writer)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn started(&mut self, container: Rc<str>, run: &Run) -> io::Result<()> {
        self.append(Record::Started(run.clone()))?;
        self.remembered.insert(container);
        Ok(())
    }

    pub fn exited(&mut self, container: &str, status: i32, out_of_memory: Option<OutOfMemory>) -> io::Result<()> {
        self.append(Record::Exited(Exit { container: container.to_owned(), status, out_of_memory }))
    }

    /// Takes on the removal of a container's cgroups, until they are released.
    pub fn claim(&mut self, container: &Rc<str>, cgroups: &Cgroups) -> io::Result<()> {
        if !self.claimed.insert(container.clone()) {
            return Ok(());
        }
        self.append(Record::Claimed(Claim { container: container.to_string(), cgroups: cgroups.clone() }))
    }

    pub fn release(&mut self, container: &str) -> io::Result<()> {
        self.forgotten += usize::from(self.claimed.remove(container));
        self.compact_if_due()
    }

    pub fn detached(&mut self) -> io::Result<()> {
        self.is_detached = true;
        self.append(Record::Detached(true))
    }

    pub fn expired(&mut self) -> io::Result<()> {
        self.append(Record::Expired(true))
    }

    pub fn forget(&mut self, container: &str) -> io::Result<()> {
        self.forgotten += usize::from(self.remembered.remove(container));
        self.compact_if_due()
    }

    /// Removes the file, unless an agent has yet to learn of something in it.
    pub fn close(self) {
        if self.remembered.is_empty() && self.claimed.is_empty() {
            remove(&self.path);
        }
    }

    /// Writes at the end of the last whole record, and so over anything that a failed write left.
    fn append(&mut self, record: Record) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(512);
        frame::put(&record, &mut bytes);
        self.file.write_all_at(&bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn compact_if_due(&mut self) -> io::Result<()> {
        if self.is_detached || self.forgotten <= self.remembered.len() + self.claimed.len() + SLACK {
            return Ok(());
        }
        self.forgotten = 0;
        let mut kept = Vec::new();
        for record in frame::take(&fs::read(&self.path)?).0 {
            match &record {
                Record::Started(Run { container, .. }) | Record::Exited(Exit { container, .. })
                    if !self.remembered.contains(container.as_str()) => {}
                Record::Claimed(claim) if !self.claimed.contains(claim.container.as_str()) => {}
                _ => frame::put(&record, &mut kept),
            }
        }
        let next = self.path.with_extension("new");
        let file = create(&next)?;
        file.write_all_at(&kept, 0)?;
        fs::rename(next, &self.path)?;
        (self.file, self.length) = (file, kept.len() as u64);
        Ok(())
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// The journal of an earlier keeper, which may still be appending to it.
pub struct Reader {
    pub path: PathBuf,
    pub keeper: Identity,
    pub detached: bool,
    pub runs: Vec<Run>,
    pub statuses: HashMap<String, i32>,
    pub out_of_memory: HashMap<String, OutOfMemory>,
    /// Cgroups that may still be there.
    pub claims: HashMap<String, Cgroups>,
    /// The containers that have exited since the recovery timeout passed, if it has.
    pub expired: Option<HashSet<String>>,
    file: File,
    offset: u64,
}

impl Reader {
    /// Reads what is there. `None` if it is from another boot, or was torn before its header ended.
    pub fn open(path: &Path, boot: &str) -> io::Result<Option<Self>> {
        let mut reader = Self {
            path: path.to_owned(),
            keeper: Identity::default(),
            detached: false,
            runs: Vec::new(),
            statuses: HashMap::new(),
            out_of_memory: HashMap::new(),
            claims: HashMap::new(),
            expired: None,
            file: File::open(path)?,
            offset: 0,
        };
        let mut records = reader.new_records()?.into_iter();
        match records.next() {
            Some(Record::Header(header)) if header.boot == boot => reader.keeper = header.keeper,
            _ => return Ok(None),
        }
        records.for_each(|record| reader.apply(record));
        Ok(Some(reader))
    }

    /// Reads what has been appended since.
    pub fn refresh(&mut self) -> io::Result<()> {
        self.new_records()?.into_iter().for_each(|record| self.apply(record));
        Ok(())
    }

    fn new_records(&mut self) -> io::Result<Vec<Record>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.file.read_to_end(&mut bytes)?;
        let (records, used) = frame::take(&bytes);
        self.offset += used as u64;
        Ok(records)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Header(_) => {}
            Record::Started(run) => self.runs.push(run),
            Record::Exited(exit) => {
                self.expired.iter_mut().for_each(|expired| _ = expired.insert(exit.container.clone()));
                self.out_of_memory.extend(exit.out_of_memory.map(|own| (exit.container.clone(), own)));
                self.statuses.insert(exit.container, exit.status);
            }
            Record::Claimed(claim) => _ = self.claims.insert(claim.container, claim.cgroups),
            Record::Expired(_) => _ = self.expired.get_or_insert_default(),
            Record::Detached(_) => self.detached = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(writer: &mut Writer, container: &str) {
        writer.started(container.into(), &Run { container: container.into(), ..Run::default() }).unwrap();
    }

    #[test]
    fn a_reader_follows_a_journal_past_a_record_that_was_half_written() {
        let directory = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(directory.path(), "boot", Identity::default()).unwrap();
        start(&mut writer, "a");
        writer.file.write_all_at(&[9, 0, 0], writer.length).unwrap();
        let mut reader = Reader::open(writer.path(), "boot").unwrap().unwrap();
        assert_eq!((reader.runs.len(), reader.statuses.len()), (1, 0));
        writer.exited("a", 256, None).unwrap();
        reader.refresh().unwrap();
        assert_eq!(reader.statuses["a"], 256);
    }

    /// A real keeper wrote it: three containers started, the second exited, and the agent went.
    #[test]
    fn a_journal_of_version_1_is_read_whole() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1.journal");
        let Record::Header(header) = frame::take(&fs::read(&path).unwrap()).0.remove(0) else { panic!("no header") };
        let reader = Reader::open(&path, &header.boot).unwrap().unwrap();
        assert_eq!((reader.runs.len(), reader.detached), (3, true));
        assert_eq!(reader.statuses, [(reader.runs[1].container.clone(), 3 << 8)].into());
        let is_whole = |run: &Run| run.survives_agent && run.keeper == reader.keeper && run.process.pid > 0;
        assert!(reader.runs.iter().all(|run| is_whole(run) && run.sandbox.ends_with(run.container.as_bytes())));
    }

    #[test]
    fn a_journal_from_another_boot_says_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(directory.path(), "before", Identity::default()).unwrap();
        start(&mut writer, "a");
        assert!(Reader::open(writer.path(), "after").unwrap().is_none());
    }

    #[test]
    fn a_claim_outlasts_compactions_and_the_keeper_until_it_is_released() {
        let directory = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(directory.path(), "boot", Identity::default()).unwrap();
        for name in (0..5 * SLACK).map(|number| number.to_string()) {
            writer.claim(&name.as_str().into(), &Cgroups::default()).unwrap();
            if name != "7" {
                writer.release(&name).unwrap();
            }
        }
        let path = writer.path().to_owned();
        writer.close();
        let claims = Reader::open(&path, "boot").unwrap().unwrap().claims;
        assert!(claims.contains_key("7") && claims.len() <= SLACK + 2);
    }

    #[test]
    fn forgetting_bounds_a_journal_and_keeps_the_rest() {
        let directory = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(directory.path(), "boot", Identity::default()).unwrap();
        start(&mut writer, "kept");
        writer.exited("kept", 9, None).unwrap();
        for name in (0..5 * SLACK).map(|number| number.to_string()) {
            start(&mut writer, &name);
            writer.exited(&name, 0, None).unwrap();
            writer.forget(&name).unwrap();
        }
        let reader = Reader::open(writer.path(), "boot").unwrap().unwrap();
        assert!(reader.runs.len() <= SLACK + 2);
        assert_eq!((reader.runs[0].container.as_str(), reader.statuses["kept"]), ("kept", 9));
        writer.forget("kept").unwrap();
        writer.close();
        assert!(list(directory.path()).unwrap().is_empty());
    }
}
