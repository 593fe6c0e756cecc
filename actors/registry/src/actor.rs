//! Opens the registry, and passes its writes to the thread that commits them.

use std::{collections::VecDeque, path::Path};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Recipient};
use mesolith_runtime::store::{Durability, Error, Fault, Options, Store, Writer};

use crate::{Fact, fact::FORMAT};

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
        let store = Store::open(path, Options { durability: Durability::PowerLoss, format: FORMAT })?;
        let facts = store.load()?.iter().map(Fact::from_entry).collect::<Result<_, _>>();
        let facts = facts.map_err(|fault| Error { path: path.into(), fault: Fault::Damaged(fault.0) })?;
        Ok((Self(Some(store)), facts))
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
        let writer = self.0.map(|store| store.into_writer(on_commit)).transpose()?;
        Ok(context.run(RegistryActor { writer, waiting: VecDeque::new(), owner }))
    }
}

/// Stores facts in the order in which they come.
pub struct RegistryActor {
    writer: Option<Writer>,
    /// The writer's tickets, each with the owner's.
    waiting: VecDeque<(u64, u64)>,
    owner: Recipient<Recorded>,
}

impl Actor for RegistryActor {
    type Context = Context<Self>;
}

impl Handler<Record> for RegistryActor {
    type Result = ();

    fn handle(&mut self, Record { ticket, facts }: Record, _: &mut Context<Self>) {
        match &self.writer {
            Some(writer) => self.waiting.push_back((writer.submit(facts.iter().map(Fact::to_write).collect()), ticket)),
            None => self.owner.do_send(Recorded(Ok(ticket))),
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
