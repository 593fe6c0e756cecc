//! A master in office: its actor, its allocator and its HTTP server, each on threads of its own.

use std::{io, net::TcpListener, sync::Arc};

use actix::{
    Actor, Addr, Arbiter, Context,
    dev::channel::{self, AddressReceiver},
};
use mesolith_allocator::AllocatorActor;
use mesolith_hooks::{HookManager, Hooks};
use mesolith_registry::{Fact, RegistryActor};
use mesolith_runtime::{Clock, Time, http::Server};
use uuid::Uuid;

use crate::{
    Config, Master,
    actor::MasterActor,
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
        let (master, arbiters) = (Addr::new(mailbox.sender()), [Arbiter::new(), Arbiter::new()]);
        let allocator = AllocatorActor::new(config.allocator.clone(), clock.clone(), master.clone().recipient());
        let allocator = AllocatorActor::start_in_arbiter(&arbiters[0].handle(), |_| allocator);
        let hooks = HookManager::start(config.hooks.clone(), master.clone().recipient())?;
        let edge = http::Edge::new(master, allocator.clone(), hooks.clone(), config.clone())?;
        let (own_hooks, own_term) = (hooks.clone(), term.clone());
        // A large registry takes a while, and the caller's thread may have a session to keep alive.
        arbiters[1].spawn_fn(move || {
            let mut state = Master::new(config.clone(), id, clock.now()).with_hooks(config.hooks.points());
            if let Some((number, started)) = election {
                state = state.elected(number, started);
            }
            state.recall(facts);
            let actor = MasterActor::new(state, clock, allocator, own_hooks, registry, own_term);
            Context::with_receiver(mailbox).run(actor);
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
