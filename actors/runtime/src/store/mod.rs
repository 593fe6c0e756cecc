//! A key-value table in SQLite that is read whole at start and written in batches by a thread of its own.

mod checkpointer;
mod files;
mod lock;
mod writer;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OpenFlags};

pub use self::files::set_aside;
pub use self::lock::{DirLock, lock_dir};
pub use self::writer::Writer;

/// "Meso", in the header field by which SQLite files name their application.
const APPLICATION_ID: i32 = 0x4d65_736f;

/// What a committed write survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The end of this process. A power loss may undo the latest commits. The writer's thread never syncs.
    ProcessCrash,
    /// The end of the machine. Every commit waits for the disk.
    PowerLoss,
}

/// How a store is opened.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What a committed write survives.
    pub durability: Durability,
    /// The version of the keys and values. A file of a higher one is refused, and one of a lower is raised to it.
    pub format: u32,
}

/// One change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Sets a key to a value.
    Put(Vec<u8>, Vec<u8>),
    /// Removes a key, if it is there.
    Delete(Vec<u8>),
}

impl Write {
    fn key(&self) -> &[u8] {
        let (Self::Put(key, _) | Self::Delete(key)) = self;
        key
    }
}

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// What went wrong, and with which file or folder.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct Error {
    /// The file or folder.
    pub path: PathBuf,
    /// What went wrong.
    pub fault: Fault,
}

/// The kinds of [`Error`].
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// A later release wrote the file.
    #[error("the store has format version {found}, and this release reads only up to {known}; run a newer release")]
    NewerFormat {
        /// The file's version.
        found: u32,
        /// Ours.
        known: u32,
    },
    /// The file is corrupt, or something else.
    #[error("the file is damaged or is not a Mesolith store ({0}); restore it, or move it away to start empty")]
    Damaged(String),
    /// The folder is locked, by the process that is named if it is known.
    #[error("another daemon{} uses this folder", .0.map(|pid| format!(" (process {pid})")).unwrap_or_default())]
    InUse(Option<u32>),
    /// The file system refused.
    #[error("cannot write there: {0}")]
    Io(#[from] io::Error),
    /// The file system refused one who only reads.
    #[error("cannot read it: {0}")]
    Unreadable(io::Error),
    /// SQLite failed for another reason.
    #[error("cannot use the store: {0}")]
    Sqlite(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(ErrorCode::DiskFull) => Self::Io(io::Error::new(io::ErrorKind::StorageFull, "the disk is full")),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Self::Io(io::Error::other(error.to_string())),
            _ => Self::Sqlite(error.to_string()),
        }
    }
}

/// Runs `action`, and names `path` if it fails.
fn at<T>(path: &Path, action: impl FnOnce() -> Result<T, Fault>) -> Result<T, Error> {
    action().map_err(|fault| Error { path: path.to_owned(), fault })
}

/// An open store, used directly until it becomes a [`Writer`].
#[derive(Debug)]
pub struct Store {
    database: Connection,
    path: PathBuf,
    durability: Durability,
}

impl Store {
    /// Opens and checks the file. If it is missing it is created, with its folder, for this user alone.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Store, Error> {
        let path = path.as_ref();
        at(path, || {
            files::create(path)?;
            files::check_lengths(path)?;
            let mut database = connect(path, options.durability)?;
            check(&database, options.format)?;
            database.pragma_update(None, "journal_mode", "WAL")?;
            // Also when nothing changes, so that a file that cannot be written is found out now.
            let transaction = database.transaction()?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", options.format.cast_signed())?;
            transaction.execute_batch(
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
            )?;
            transaction.commit()?;
            Ok(Store { database, path: path.to_owned(), durability: options.durability })
        })
    }

    /// All entries, in key order.
    pub fn load(&self) -> Result<Vec<Entry>, Error> {
        at(&self.path, || entries(&self.database))
    }

    /// Commits `writes` in one transaction, on this thread.
    pub fn write_now(&self, writes: &[Write]) -> Result<(), Error> {
        at(&self.path, || {
            let committed = self.commit(writes);
            if !self.database.is_autocommit() {
                self.database.execute_batch("ROLLBACK")?;
            }
            Ok(committed?)
        })
    }

    fn commit(&self, writes: &[Write]) -> rusqlite::Result<()> {
        let mut put = self.database.prepare_cached("INSERT OR REPLACE INTO entries VALUES (?1, ?2)")?;
        let mut delete = self.database.prepare_cached("DELETE FROM entries WHERE key = ?1")?;
        self.database.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        // Only the last write to a key counts, and in the order of keys each page is visited once.
        let mut sorted: Vec<_> = writes.iter().collect();
        sorted.sort_by_key(|write| write.key());
        for same in sorted.chunk_by(|one, other| one.key() == other.key()) {
            match same[same.len() - 1] {
                Write::Put(key, value) => put.execute([key, value])?,
                Write::Delete(key) => delete.execute([key])?,
            };
        }
        self.database.prepare_cached("COMMIT")?.execute([]).map(drop)
    }

    /// Moves the store to a thread of its own, which calls `on_commit` with the last ticket of each transaction.
    /// After an error it is not called again, and nothing more is written.
    pub fn into_writer(self, on_commit: impl Fn(Result<u64, Error>) + Send + 'static) -> Result<Writer, Error> {
        at(&self.path.clone(), || Writer::start(self, on_commit))
    }
}

/// All entries of a store at one instant, in key order. It changes nothing, and another process may be writing.
pub fn read(path: &Path, format: u32) -> Result<Vec<Entry>, Error> {
    let read = |parameters: &str| {
        let name: String = std::path::absolute(path)?.as_os_str().as_bytes().iter().map(escape).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(format!("file:{name}{parameters}"), flags)?;
        check(&database, format)?;
        entries(&database)
    };
    let outcome = files::check_lengths(path).and_then(|()| match read("") {
        // A reader too needs an index beside the file, unless it is told that nobody writes.
        Err(Fault::Io(_)) if files::size(&files::beside(path, "-wal")) == 0 => read("?immutable=1"),
        other => other,
    });
    at(path, || outcome.map_err(|fault| if let Fault::Io(error) = fault { Fault::Unreadable(error) } else { fault }))
}

fn escape(byte: &u8) -> String {
    format!("%{byte:02x}")
}

fn entries(database: &Connection) -> Result<Vec<Entry>, Fault> {
    let mut select = database.prepare("SELECT key, value FROM entries ORDER BY key")?;
    Ok(select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
}

fn connect(path: &Path, durability: Durability) -> Result<Connection, Fault> {
    // An absolute path is never taken for a URI or for `:memory:`.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    database.pragma_update(None, "synchronous", if durability == Durability::PowerLoss { "FULL" } else { "NORMAL" })?;
    database.pragma_update(None, "cache_size", -256)?;
    database.pragma_update(None, "journal_size_limit", 4 << 20)?;
    Ok(database)
}

/// Refuses, before anything is written, a file that is not ours to write.
fn check(database: &Connection, known: u32) -> Result<(), Fault> {
    let number = |query: &str| database.query_row(query, [], |row| row.get::<_, i32>(0));
    if number("PRAGMA application_id")? != APPLICATION_ID && number("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err(Fault::Damaged("it is another program's database".into()));
    }
    let found = number("PRAGMA user_version")?.cast_unsigned();
    if found > known {
        return Err(Fault::NewerFormat { found, known });
    }
    let verdict: String = database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Fault::Damaged(verdict.replace('\n', " "))) }
}
