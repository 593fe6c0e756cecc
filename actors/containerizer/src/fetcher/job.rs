//! The downloads of one container, from first to last.
//!
//! The cache needs the agent's rights, and all else is done with the user's. So what is to be cached is got first, on
//! threads that become the user. Then the process becomes the user for good, and fills the sandbox.

use std::{
    fs::File,
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use rustix::process::{self, Resource, Rlimit, Signal};

use super::{
    Config,
    cache::{Cache, Key, Lookup},
    source::{Item, Source, without_password},
    transfer::{self, cannot_write},
    tree::Tree,
    unpacker::Unpacker,
};
use crate::{
    Stage,
    protocol::{self, Failure, Fetch, Spec, cause},
    users::{self, Credentials},
};

/// The content of a URI, outside the sandbox or without a name in it.
struct Content {
    file: File,
    is_cached: bool,
}

pub struct Job<'a> {
    pub spec: &'a Spec,
    pub config: &'a Config,
}

impl Job<'_> {
    pub fn run(&self) -> Result<(), Failure> {
        let (fetches, home) = (&self.spec.downloads, protocol::path(&self.config.frameworks_home));
        let parse = |fetch| Item::parse(fetch, home).map_err(|reason| cannot_fetch(fetch, reason));
        let items = fetches.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        die_with_keeper();
        let contents = self.get_cached(&items)?;
        let mut unpacker = Unpacker::new(self.become_user()?, self.config);
        // A switch of user clears this.
        die_with_keeper();
        for ((fetch, item), content) in fetches.iter().zip(&items).zip(contents) {
            self.place(item, content, &mut unpacker).map_err(|reason| cannot_fetch(fetch, reason))?;
            if let count @ 1.. = std::mem::take(&mut unpacker.skipped) {
                eprintln!("{:?}: left out {count} of its entries, which are devices or pipes", shown(fetch));
            }
        }
        Ok(())
    }

    /// Switches the calling thread, and enters the sandbox.
    fn become_user(&self) -> Result<Tree, Failure> {
        if let Some(user) = &self.spec.user {
            Credentials::of(user).assume().map_err(|errno| users::cannot_switch(self.spec, errno))?;
        }
        Tree::open(self.spec.anchor()).map_err(|error| match rustix::io::Errno::from_io_error(&error) {
            Some(errno) => users::cannot_enter(self.spec, errno),
            None => Failure::new(Stage::Sandbox, format!("cannot enter the sandbox: {error}")),
        })
    }

    fn get_cached(&self, items: &[Item]) -> Result<Vec<Option<Content>>, Failure> {
        let fetches = &self.spec.downloads;
        let wanted = fetches.iter().find(|fetch| fetch.cache);
        let wanted = wanted.filter(|_| self.config.cache_size > 0 && !self.config.cache_dir.is_empty());
        let cache = wanted.and_then(|fetch| Cache::open(self.config).map_err(|error| not_cached(fetch, error)).ok());
        // Each is held open until its turn.
        let most = process::getrlimit(Resource::Nofile).maximum;
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let get = |(fetch, item): (&Fetch, &Item)| match &cache {
            Some(cache) if fetch.cache => self.get_through(cache, fetch, item),
            _ => Ok(None),
        };
        fetches.iter().zip(items).map(get).collect()
    }

    /// A fault of the cache does not fail the fetch.
    fn get_through(&self, cache: &Cache, fetch: &Fetch, item: &Item) -> Result<Option<Content>, Failure> {
        let uid = self.spec.user.as_ref().map_or(process::geteuid().as_raw(), |user| user.uid);
        let key = Key::new(uid, fetch.uri.trim_start());
        let _turn = match cache.look_up(&key).map_err(|error| not_cached(fetch, error)) {
            Ok(Lookup::Hit(file)) => return Ok(Some(Content { file, is_cached: true })),
            Ok(Lookup::Miss(turn)) => turn,
            Err(()) => return Ok(None),
        };
        let get = || {
            let mut tree = self.become_user()?;
            match &item.source {
                Source::File { path, is_uri } => transfer::open(path, *is_uri),
                Source::Web(url) => transfer::download(url, self.stall_timeout(), || tree.scratch()),
            }
            .map_err(|reason| cannot_fetch(fetch, reason))
        };
        let file = std::thread::scope(|scope| scope.spawn(get).join()).unwrap_or_else(|_| std::process::abort())?;
        let is_cached = cache.insert(&key, &file).map_err(|error| not_cached(fetch, error)).is_ok();
        Ok(Some(Content { file, is_cached }))
    }

    fn place(&self, item: &Item, content: Option<Content>, unpacker: &mut Unpacker) -> Result<(), String> {
        let tree = &mut unpacker.tree;
        let file = match (content, &item.source) {
            (Some(Content { file, is_cached: true }), _) if item.packing.is_some() => file,
            (Some(Content { file, .. }), _) => copy(file, item, tree).map_err(cannot_write)?,
            (None, Source::File { path, is_uri }) => {
                copy(transfer::open(path, *is_uri)?, item, tree).map_err(cannot_write)?
            }
            (None, Source::Web(url)) => transfer::download(url, self.stall_timeout(), || create(item, 0o644, tree))?,
        };
        let unpacked = item.packing.as_ref().map_or(Ok(()), |packing| packing.unpack(file, unpacker));
        unpacked.map_err(|error| format!("cannot unpack it: {}", cause(error)))
    }

    fn stall_timeout(&self) -> Duration {
        Duration::from_millis(self.config.stall_timeout_ms)
    }
}

/// Keeps the permissions, as `cp` does, but lets the owner write.
fn copy(mut source: File, item: &Item, tree: &mut Tree) -> io::Result<File> {
    let mut file = create(item, source.metadata()?.permissions().mode() & 0o755 | 0o600, tree)?;
    source.rewind()?;
    io::copy(&mut source, &mut file)?;
    Ok(file)
}

fn create(item: &Item, mode: u32, tree: &mut Tree) -> io::Result<File> {
    if let Some(alias) = &item.alias {
        tree.symlink(alias, &item.destination)?;
    }
    tree.file(&item.destination, if item.executable { 0o755 } else { mode })
}

fn die_with_keeper() {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
}

fn not_cached(fetch: &Fetch, error: io::Error) {
    eprintln!("{:?} is fetched without the agent's cache: {}", shown(fetch), cause(error));
}

fn cannot_fetch(fetch: &Fetch, reason: String) -> Failure {
    Failure::new(Stage::Fetch, format!("cannot fetch {:?}: {}", shown(fetch), shorten(&reason)))
}

fn shown(fetch: &Fetch) -> String {
    shorten(&without_password(&fetch.uri))
}

fn shorten(text: &str) -> String {
    text.chars().take(2048).collect()
}
