//! Reads and writes the registry in ZooKeeper.
//!
//! A commit adds as many pieces as it needs, and the last request moves the head's range over them, so it is all or
//! none at any size. When the stream has grown long, a commit writes all entries afresh and the range starts with
//! those. Every request is fenced: it sets the head at the version that this writer left, while its candidate's node
//! exists.

use std::time::{Duration, SystemTime};

use actix::{Actor, Addr, Recipient};
use futures::{StreamExt, TryStreamExt, stream};
use mesolith_detector::zookeeper::{
    SESSION_TIMEOUT, Url, candidates,
    client::{self, Client, CreateMode, MultiWriteResult, MultiWriter},
};
use mesolith_runtime::store::Write;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    Candidacy, Error, RETRY_PAUSE, candidacy, enter, insist, is_hiccup,
    layout::{self, Entries, HEAD, Head, LARGEST_PIECE},
};
use crate::{Fact, Recorded, RegistryActor, actor::Backend, backup, fact::FORMAT};

/// How many pieces, and how many bytes beyond twice the entries', a successor may have to read for nothing.
const SPARE_PIECES: u64 = 1000;
const SPARE_BYTES: usize = 1 << 20;
const READS_AT_ONCE: usize = 64;
const REMOVALS_AT_ONCE: usize = 250;

/// The right to write the registry, until somebody else claims it.
pub struct Journal {
    client: Client,
    url: Url,
    candidate: Option<String>,
    head: Head,
    version: i32,
    entries: Entries,
    /// The sizes of `entries`, and of the stream in the head's range.
    entry_bytes: usize,
    stream_bytes: usize,
}

impl Journal {
    /// Shuts out all earlier leaders, and returns the facts that they left.
    pub async fn claim(winner: &Candidacy) -> Result<(Self, Vec<Fact>), Error> {
        let (data, version) = head_or_new(&winner.client, &winner.url).await?;
        let mut journal = Self::new(&winner.client, &winner.url, Head::read(&data)?, version);
        journal.candidate = Some(winner.node.clone());
        // The clock keeps the numbers rising for agents that outlive a ZooKeeper.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let head = Head { election: now.max(journal.head.election + 1), ..journal.head.clone() };
        journal.request(head, |_| Ok(())).await?;
        journal.sweep().await?;
        let stream = download(&journal.client, &journal.head).await?;
        journal.stream_bytes = stream.len();
        let (entries, facts) = decode(stream).await?;
        journal.entry_bytes = entries.iter().map(|(key, value)| key.len() + value.len()).sum();
        journal.entries = entries;
        Ok((journal, facts))
    }

    fn new(client: &Client, url: &Url, head: Head, version: i32) -> Self {
        let (client, url) = (client.clone(), url.clone());
        Self { client, url, candidate: None, head, version, entries: Entries::new(), entry_bytes: 0, stream_bytes: 0 }
    }

    /// This leader's number, which is higher than those of all before it.
    pub fn election(&self) -> u64 {
        self.head.election
    }

    /// Starts the actor on this thread. The future does the writing, and ends if a commit fails or takes longer than
    /// `patience`. The owner is not told of that: whether the commit happened is unknown, so its term is over.
    pub fn start(
        mut self,
        owner: Recipient<Recorded>,
        patience: Duration,
    ) -> (Addr<RegistryActor>, impl Future<Output = Error>) {
        let (sender, mut records) = mpsc::unbounded_channel();
        let actor = RegistryActor::new(Backend::ZooKeeper(sender), owner.clone()).start();
        let writing = async move {
            while let Some((mut ticket, mut writes)) = records.recv().await {
                while let Ok((later, more)) = records.try_recv() {
                    ticket = later;
                    writes.extend(more);
                }
                match timeout(patience, self.commit(writes)).await {
                    Ok(Ok(())) => owner.do_send(Recorded(Ok(ticket))),
                    Ok(Err(error)) => return error,
                    Err(_) => {
                        return Error::Passing(format!("a write took over --registry_store_timeout, {patience:?}"));
                    }
                }
            }
            std::future::pending().await
        };
        (actor, writing)
    }

    async fn commit(&mut self, writes: Vec<Write>) -> Result<(), Error> {
        let mut stream = Vec::new();
        writes.into_iter().for_each(|write| self.apply(write, &mut stream));
        let needed = (self.entry_bytes / LARGEST_PIECE) as u64;
        if self.head.end - self.head.first > 2 * needed + SPARE_PIECES
            || self.stream_bytes + stream.len() > 2 * self.entry_bytes + SPARE_BYTES
        {
            return self.rewrite().await;
        }
        self.stream_bytes += stream.len();
        self.upload(&stream, self.head.first).await
    }

    /// Changes the entries, and adds to the stream unless they were so already.
    fn apply(&mut self, write: Write, stream: &mut Vec<u8>) {
        let (key, value) = match write {
            Write::Put(key, value) => (key, Some(value)),
            Write::Delete(key) => (key, None),
        };
        let old = self.entries.remove(&key);
        if old != value {
            layout::append(stream, &key, value.as_deref());
        }
        let size = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, |value| key.len() + value.len());
        self.entry_bytes = self.entry_bytes + size(&value) - size(&old);
        self.entries.extend(value.map(|value| (key, value)));
    }

    async fn rewrite(&mut self) -> Result<(), Error> {
        let mut stream = Vec::new();
        self.entries.iter().for_each(|(key, value)| layout::append(&mut stream, key, Some(value)));
        self.stream_bytes = stream.len();
        self.upload(&stream, self.head.end).await?;
        self.sweep().await
    }

    /// Adds pieces, and with the last of them makes the range run from `first` to that.
    async fn upload(&mut self, stream: &[u8], first: u64) -> Result<(), Error> {
        let options = CreateMode::Persistent.with_acls(self.url.private_acls());
        let end = self.head.end + stream.len().div_ceil(LARGEST_PIECE) as u64;
        let last = Head { first, end, ..self.head.clone() };
        if stream.is_empty() {
            return self.request(last, |_| Ok(())).await;
        }
        for (number, piece) in (self.head.end..).zip(stream.chunks(LARGEST_PIECE)) {
            let head = if number + 1 == end { last.clone() } else { self.head.clone() };
            self.request(head, |request| request.add_create(&layout::piece(number), piece, &options)).await?;
        }
        Ok(())
    }

    /// Removes the pieces that are replaced, and those of a commit that never ended.
    async fn sweep(&mut self) -> Result<(), Error> {
        let names = insist(|| self.client.list_children(HEAD)).await?;
        let numbers = names.iter().filter_map(|name| name.parse().ok().filter(|own: &u64| own.to_string() == *name));
        let litter: Vec<_> = numbers.filter(|number| !self.head.pieces().contains(number)).map(layout::piece).collect();
        for nodes in litter.chunks(REMOVALS_AT_ONCE) {
            let remove = |request: &mut MultiWriter| nodes.iter().try_for_each(|node| request.add_delete(node, None));
            self.request(self.head.clone(), remove).await?;
        }
        Ok(())
    }

    /// Sets the head and does what `add` adds, both or neither, and exactly once.
    async fn request(
        &mut self,
        head: Head,
        add: impl Fn(&mut MultiWriter) -> Result<(), client::Error>,
    ) -> Result<(), Error> {
        let head = Head { format: FORMAT, session: self.client.session_id().0, request: self.head.request + 1, ..head };
        let data = head.to_bytes();
        self.version = loop {
            let mut request = self.client.new_multi_writer();
            request.add_set_data(HEAD, &data, Some(self.version))?;
            self.candidate.iter().try_for_each(|node| request.add_check_version(node, -1))?;
            add(&mut request)?;
            match request.commit().await.as_deref().map_err(|error| client::Error::from(error.clone())) {
                Ok([MultiWriteResult::SetData { stat }, ..]) => break stat.version,
                Ok(_) => return Err(Error::Passing("ZooKeeper's answer does not fit the request".into())),
                Err(error) if is_hiccup(&error) => sleep(RETRY_PAUSE).await,
                Err(client::Error::BadVersion) => match insist(|| self.client.get_data(HEAD)).await? {
                    (found, stat) if found == data => break stat.version,
                    _ => return Err(Error::Passing("somebody else has taken over the registry".into())),
                },
                Err(client::Error::NoNode) => return Err(candidacy::removed()),
                Err(other) => return Err(other.into()),
            }
        };
        self.head = head;
        Ok(())
    }
}

async fn head_or_new(client: &Client, url: &Url) -> Result<(Vec<u8>, i32), Error> {
    let (empty, options) = (Head::default().to_bytes(), CreateMode::Persistent.with_acls(url.private_acls()));
    // Being a write, this also makes the server catch up with all that earlier leaders wrote.
    match insist(|| client.create(HEAD, &empty, &options)).await {
        Ok(_) | Err(client::Error::NodeExists) => {}
        Err(other) => return Err(other.into()),
    }
    Ok(insist(|| client.get_data(HEAD)).await.map(|(data, stat)| (data, stat.version))?)
}

async fn download(client: &Client, head: &Head) -> Result<Vec<u8>, Error> {
    let fetch = |node: String| async move {
        match insist(|| client.get_data(&node)).await {
            Ok((data, _)) => Ok(data),
            Err(client::Error::NoNode) => match Head::read(&insist(|| client.get_data(HEAD)).await?.0)? {
                now if now.first == head.first => Err(Error::Damaged(format!("{node} is missing"))),
                _ => Err(Error::Passing("the registry was rewritten while it was read".into())),
            },
            Err(other) => Err(other.into()),
        }
    };
    stream::iter(head.pieces().map(layout::piece)).map(fetch).buffered(READS_AT_ONCE).try_concat().await
}

/// On another thread, since the session needs this one.
async fn decode(stream: Vec<u8>) -> Result<(Entries, Vec<Fact>), Error> {
    let work = tokio::task::spawn_blocking(move || {
        let entries = layout::replay(&stream)?;
        let facts = Fact::from_entries(&entries).map_err(|fault| Error::Damaged(fault.0))?;
        Ok((entries, facts))
    });
    work.await.map_err(|fault| Error::Passing(fault.to_string()))?
}

/// The facts at one instant, or None if there is no registry. It changes nothing, and a master may be at work.
pub async fn read(url: &Url) -> Result<Option<Vec<Fact>>, Error> {
    let (client, mut attempts) = (url.connect(SESSION_TIMEOUT).await?, 1..10);
    client.sync("/").await?;
    loop {
        let head = match insist(|| client.get_data(HEAD)).await {
            Err(client::Error::NoNode) => return Ok(None),
            other => Head::read(&other?.0)?,
        };
        match download(&client, &head).await {
            Err(Error::Passing(_)) if attempts.next().is_some() => {}
            stream => return Ok(Some(decode(stream?).await?.1)),
        }
    }
}

/// Makes `facts` the whole content, all or none. It refuses while there is a master, and fails if one comes meanwhile.
/// Without `overwrite` it also refuses unless the registry is empty.
pub async fn replace(url: &Url, facts: &[Fact], overwrite: bool) -> Result<(), Error> {
    let client = enter(url, SESSION_TIMEOUT).await?;
    // In this order, a master is either seen here or has yet to change the head's version.
    let (data, version) = head_or_new(&client, url).await?;
    if let count @ 1.. = candidates(&client).await?.0.len() {
        return Err(Error::Refused(format!("masters are running there ({count}); stop them all first")));
    }
    let head = match Head::read(&data) {
        Err(Error::Damaged(_)) if overwrite => Head::default(),
        other => other?,
    };
    if !overwrite && !layout::replay(&download(&client, &head).await?)?.is_empty() {
        return Err(Error::Refused(backup::OCCUPIED.into()));
    }
    let mut journal = Journal::new(&client, url, head, version);
    facts.iter().for_each(|fact| journal.apply(fact.to_write(), &mut Vec::new()));
    journal.sweep().await?;
    journal.rewrite().await
}
