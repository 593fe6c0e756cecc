//! Starts a master: its actor, its allocator and its HTTP server, each on threads of its own.

use std::{io, net::TcpListener, sync::Arc};

use actix::{Actor, Arbiter, Context, dev::channel};
use mesolith_allocator::AllocatorActor;
use mesolith_hooks::{HookManager, Hooks};
use mesolith_registry::Registry;
use mesolith_runtime::{Clock, http::Server};
use uuid::Uuid;

use crate::{Config, Master, actor::MasterActor, http};

/// A master that is serving.
pub struct Running {
    server: Server,
    arbiters: [Arbiter; 2],
    hooks: Hooks,
}

/// Starts a master on a socket. It must be called within an actix `System`.
pub fn start(config: Config, listener: TcpListener) -> io::Result<Running> {
    let (config, clock) = (Arc::new(config), Clock::new());
    let (registry, facts) = Registry::open(config.registry.as_deref()).map_err(io::Error::other)?;
    let arbiters = [Arbiter::new(), Arbiter::new()];

    // Each of the two needs the other's address, so the master's mailbox comes first.
    let (sender, mailbox) = channel::channel(0);
    let master = actix::Addr::<MasterActor>::new(sender);
    let allocator = AllocatorActor::new(config.allocator.clone(), clock.clone(), master.clone().recipient());
    let allocator = AllocatorActor::start_in_arbiter(&arbiters[0].handle(), |_| allocator);
    let registry = registry.start(master.clone().recipient()).map_err(io::Error::other)?;
    let hooks = HookManager::start(config.hooks.clone(), master.clone().recipient())?;
    let mut state = Master::new(config.clone(), Uuid::new_v4(), clock.now()).with_hooks(config.hooks.points());
    state.recall(facts);
    let actor = MasterActor::new(state, clock, allocator.clone(), hooks.clone(), registry, crate::term::Term);
    arbiters[1].spawn_fn(|| _ = Context::with_receiver(mailbox).run(actor));

    let server = http::serve(
        listener,
        http::Edge { master, allocator, hooks: hooks.clone(), tickets: Default::default(), config },
    )?;
    Ok(Running { server, arbiters, hooks })
}

impl Running {
    /// Ends all streams and links. Tasks run on, and their agents dial again.
    pub async fn stop(self) {
        // Were the actor to see its streams close, it would start to remove their frameworks.
        self.arbiters.iter().for_each(|arbiter| _ = arbiter.stop());
        self.hooks.stop();
        self.server.stop().await;
    }
}
