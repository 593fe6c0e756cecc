//! A master in office: its actor, its allocator and its HTTP server, each on threads of its own.

use std::{io, net::TcpListener, sync::Arc};

use actix::{
    Addr, Arbiter, Context,
    dev::channel::{self, AddressReceiver},
};
use mesolith_allocator::Allocation;
use mesolith_hooks::{HookManager, Hooks};
use mesolith_registry::{Fact, RegistryActor};
use mesolith_runtime::{Clock, Time, http::Server};
use uuid::Uuid;

use crate::{
    Config, Master,
    actor::{Input, Mailbox, MasterActor, Neighbours, Shell},
    http,
    term::{End, Term},
};

/// What a term begins with.
pub(super) struct Founding {
    pub id: Uuid,
    /// Its number, and when the process started.
    pub election: Option<(u64, Time)>,
    pub term: Term,
    pub registry: Addr<RegistryActor>,
    pub facts: Vec<Fact>,
    pub mailbox: AddressReceiver<MasterActor>,
}

/// The master and those that report to it need each other's addresses, so its mailbox comes first.
pub(super) fn mailbox() -> (Addr<MasterActor>, AddressReceiver<MasterActor>) {
    let (sender, mailbox) = channel::channel(0);
    (Addr::new(sender), mailbox)
}

pub(super) struct Leader {
    term: Term,
    server: Server,
    arbiters: [Arbiter; 2],
    hooks: Hooks,
}

impl Leader {
    pub fn start(config: Arc<Config>, clock: Clock, founding: Founding, listener: TcpListener) -> io::Result<Self> {
        let Founding { id, election, term, registry, facts, mailbox } = founding;
        let (actor, arbiters) = (Addr::new(mailbox.sender()), [Arbiter::new(), Arbiter::new()]);
        let (master, proposals) = (Mailbox::default(), actor.clone().recipient());
        let own = MasterActor::new(master.clone(), clock.clone());
        let allocator = Allocation::start(config.allocator.clone(), clock.clone(), proposals, &arbiters[0].handle());
        let answers = master.clone();
        let hooks = HookManager::start_with(config.hooks.clone(), move |batch| answers.do_send(Input::Answers(batch)))?;
        let edge = http::Edge::new(master.clone(), allocator.actor(), hooks.clone(), config.clone())?;
        let neighbours =
            Neighbours { actor, mailbox: master, allocator, hooks: hooks.clone(), registry, term: term.clone() };
        // A large registry takes a while, and the caller's thread may have a session to keep alive.
        arbiters[1].spawn_fn(move || {
            let mut state = Master::new(config.clone(), id, clock.now()).with_hooks(config.hooks.points());
            if let Some((number, started)) = election {
                state = state.elected(number, started);
            }
            state.recall(facts);
            Context::with_receiver(mailbox).run(own);
            Shell::start(state, clock, neighbours);
        });
        Ok(Self { term, server: http::serve(listener, edge)?, arbiters, hooks })
    }

    /// Ends all streams and links.
    pub async fn stop(self) {
        // Were the actor to see its streams close, it would start to remove their frameworks.
        self.term.end(End::Deposed("it was stopped".into()));
        self.arbiters.iter().for_each(|arbiter| _ = arbiter.stop());
        self.hooks.stop();
        self.server.stop().await;
    }
}
