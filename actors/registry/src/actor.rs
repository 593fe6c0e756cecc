//! Opens the registry, and passes its writes to what commits them.

use std::{collections::VecDeque, path::Path};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Recipient};
use mesolith_runtime::store::{Error, Store, Write, Writer};
use tokio::sync::mpsc;

use crate::{Fact, file};

/// Facts to store, all or none.
pub struct Record {
    /// Names them in the answer. Tickets must rise.
    pub ticket: u64,
    /// The facts.
    pub facts: Vec<Fact>,
}

impl Message for Record {
    type Result = ();
}

/// Every [`Record`] up to this ticket is stored. After an error it is unknown which are, and nothing more is written.
pub struct Recorded(pub Result<u64, Error>);

impl Message for Recorded {
    type Result = ();
}

struct Committed(Result<u64, Error>);

impl Message for Committed {
    type Result = ();
}

/// A registry that has been read, and takes no writes yet.
pub struct Registry(Option<Store>);

impl Registry {
    /// Opens or creates the SQLite file, and returns all its facts. Without a path, nothing outlives the process.
    pub fn open(path: Option<&Path>) -> Result<(Self, Vec<Fact>), Error> {
        let Some(path) = path else { return Ok((Self(None), Vec::new())) };
        file::open(path).map(|(store, facts)| (Self(Some(store)), facts))
    }

    /// Starts an actor that confirms all and keeps nothing.
    pub fn in_memory(owner: Recipient<Recorded>) -> Addr<RegistryActor> {
        RegistryActor::new(Backend::Memory, owner).start()
    }

    /// Starts the actor on this thread, which never waits for the disk.
    pub fn start(self, owner: Recipient<Recorded>) -> Result<Addr<RegistryActor>, Error> {
        let context = Context::<RegistryActor>::new();
        let actor = context.address().downgrade();
        let on_commit = move |outcome| {
            if let Some(actor) = actor.upgrade() {
                actor.do_send(Committed(outcome));
            }
        };
        let backend = match self.0 {
            Some(store) => Backend::File(store.into_writer(on_commit)?),
            None => Backend::Memory,
        };
        Ok(context.run(RegistryActor::new(backend, owner)))
    }
}

/// Stores facts in the order in which they come.
pub struct RegistryActor {
    backend: Backend,
    /// The file writer's tickets, each with the owner's.
    waiting: VecDeque<(u64, u64)>,
    owner: Recipient<Recorded>,
}

pub(crate) enum Backend {
    Memory,
    File(Writer),
    /// Whoever takes these answers the owner itself.
    ZooKeeper(mpsc::UnboundedSender<(u64, Vec<Write>)>),
}

impl RegistryActor {
    pub(crate) fn new(backend: Backend, owner: Recipient<Recorded>) -> Self {
        Self { backend, waiting: VecDeque::new(), owner }
    }
}

impl Actor for RegistryActor {
    type Context = Context<Self>;
}

impl Handler<Record> for RegistryActor {
    type Result = ();

    fn handle(&mut self, Record { ticket, facts }: Record, _: &mut Context<Self>) {
        let writes = || facts.iter().map(Fact::to_write).collect();
        match &self.backend {
            Backend::Memory => self.owner.do_send(Recorded(Ok(ticket))),
            Backend::File(writer) => self.waiting.push_back((writer.submit(writes()), ticket)),
            Backend::ZooKeeper(journal) => _ = journal.send((ticket, writes())),
        }
    }
}

impl Handler<Committed> for RegistryActor {
    type Result = ();

    fn handle(&mut self, Committed(outcome): Committed, _: &mut Context<Self>) {
        let last = outcome.map(|committed| {
            let done = self.waiting.partition_point(|(own, _)| *own <= committed);
            self.waiting.drain(..done).next_back().map(|(_, ticket)| ticket)
        });
        last.transpose().into_iter().for_each(|outcome| self.owner.do_send(Recorded(outcome)));
    }
}
