//! The actix shell around the dispatcher. It has a thread of its own, so that a busy daemon causes no timeouts.

use std::{collections::HashMap, io, mem, sync::Arc, sync::mpsc, thread};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, MessageResult, Recipient, System};
use futures::future::{AbortHandle, AbortRegistration, join_all};
use mesolith_runtime::{Alarm, Clock, Wake, metrics::Metrics};

use crate::{
    Answer, Answers, Call, Chain, Dispatcher, Effect, Hooks, Reply, Request,
    chain::{Kind, Module},
    hook::AnyHook,
    kinds::{Program, Supervisor, Webhook},
    runner::{Runner, at_once},
};

pub(crate) type Deliver = Arc<dyn Fn(Vec<Answer>) + Send + Sync>;

pub(crate) struct Calls(pub Vec<Call>);
pub(crate) struct Replied(pub u64, pub Reply);
struct Restarted(usize);
pub(crate) struct Measure;
pub(crate) struct Describe(pub Box<dyn FnOnce(serde_json::Value) + Send>);

/// Ends the calls and the programs. `done` is dropped once they have gone.
pub(crate) struct Shutdown {
    pub done: mpsc::Sender<()>,
    /// Ends the thread too, since no handle is left.
    pub exit: bool,
}

macro_rules! messages {
    ($($message:ty => $result:ty),*) => {$(
        impl Message for $message {
            type Result = $result;
        }
    )*};
}

messages!(Calls => (), Replied => (), Restarted => (), Shutdown => (), Measure => Metrics, Describe => ());

/// Where the calls of a hook run.
enum Place {
    /// In the manager's own handlers.
    Direct(Arc<dyn AnyHook>),
    /// As tasks, of which these are yet to be started.
    Tasks(Runner, Vec<(Request, AbortRegistration)>),
}

/// Runs the hooks of one daemon.
pub struct HookManager {
    state: Dispatcher,
    clock: Clock,
    alarm: Alarm,
    flush_is_due: bool,
    places: Vec<Place>,
    answers: Vec<Answer>,
    running: HashMap<u64, AbortHandle>,
    programs: Vec<Supervisor>,
    deliver: Deliver,
}

impl HookManager {
    /// Starts the manager and the programs of a chain. For an empty chain it starts nothing.
    pub fn start(chain: Chain, answers: Recipient<Answers>) -> io::Result<Hooks> {
        Hooks::start(chain, Arc::new(move |batch| answers.do_send(Answers(batch))))
    }

    pub(crate) fn spawn(chain: Chain, deliver: Deliver) -> io::Result<Addr<Self>> {
        let (started, address) = mpsc::channel();
        thread::Builder::new().name("hooks".into()).spawn(move || {
            let system = System::new();
            let address = system.block_on(async {
                let context = Context::new();
                Self::new(&chain, deliver, &context.address()).map(|manager| context.run(manager))
            });
            let runs = address.is_ok();
            if started.send(address).is_ok() && runs {
                let _ = system.run();
            }
        })?;
        address.recv().map_err(io::Error::other)?
    }

    fn new(chain: &Chain, deliver: Deliver, address: &Addr<Self>) -> io::Result<Self> {
        let mut programs = Vec::new();
        let tasks = |runner| Place::Tasks(runner, Vec::new());
        let place = |(index, module): (usize, &Module)| match &module.kind {
            Kind::Rust { hook, may_block: true, .. } => Runner::on_own_thread(hook.clone(), module).map(tasks),
            Kind::Rust { hook, .. } => Ok(Place::Direct(hook.clone())),
            Kind::Webhook { url, parameters } => match Webhook::new(url, parameters) {
                Ok(webhook) => Ok(tasks(Runner::here(Arc::new(webhook)))),
                Err(cause) => Err(io::Error::other(format!("hook \"{}\": {cause}", module.name))),
            },
            Kind::Program { path, arguments, parameters } => {
                let (program, address) = (Program::new(parameters), address.clone());
                let restarted = move || address.do_send(Restarted(index));
                programs.push(Supervisor::start(&program, module, path, arguments, restarted));
                Ok(tasks(Runner::here(Arc::new(program))))
            }
        };
        Ok(Self {
            answers: Vec::new(),
            places: chain.hooks.iter().enumerate().map(place).collect::<io::Result<_>>()?,
            state: Dispatcher::new(chain),
            clock: Clock::new(),
            alarm: Alarm::default(),
            flush_is_due: false,
            running: HashMap::new(),
            programs,
            deliver,
        })
    }

    /// Replies come one by one. Their effects wait until the mailbox has drained, and so go out in batches.
    fn flush_soon(&mut self, ctx: &mut Context<Self>) {
        if !mem::replace(&mut self.flush_is_due, true) {
            ctx.notify(Wake);
        }
    }

    /// Runs the direct hooks, and gathers what is to go to other threads.
    fn work(&mut self) {
        let mut effects = self.state.effects();
        while !effects.is_empty() {
            effects.into_iter().for_each(|effect| self.carry_out(effect));
            effects = self.state.effects();
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Ask(hook, request) => match (request.context.id, &mut self.places[hook]) {
                (id, Place::Direct(hook)) => self.state.reply(id, at_once(&**hook, request), self.clock.now()),
                (id, Place::Tasks(_, unstarted)) => {
                    let (abort, registration) = AbortHandle::new_pair();
                    self.running.insert(id, abort);
                    unstarted.push((request, registration));
                }
            },
            Effect::Cancel(id) => self.running.remove(&id).iter().for_each(AbortHandle::abort),
            Effect::Answer(answer) => self.answers.push(answer),
        }
    }

    fn flush(&mut self, ctx: &mut Context<Self>) {
        self.work();
        for place in &mut self.places {
            if let Place::Tasks(runner, unstarted) = place
                && !unstarted.is_empty()
            {
                runner.run(mem::take(unstarted), &ctx.address());
            }
        }
        if !self.answers.is_empty() {
            (self.deliver)(mem::take(&mut self.answers));
        }
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());
    }
}

impl Actor for HookManager {
    type Context = Context<Self>;
}

impl Handler<Calls> for HookManager {
    type Result = ();

    fn handle(&mut self, Calls(calls): Calls, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        for call in calls {
            self.state.call(call, now);
            self.work();
        }
        self.flush(ctx);
    }
}

impl Handler<Replied> for HookManager {
    type Result = ();

    fn handle(&mut self, Replied(id, reply): Replied, ctx: &mut Context<Self>) {
        self.running.remove(&id);
        self.state.reply(id, reply, self.clock.now());
        self.flush_soon(ctx);
    }
}

impl Handler<Wake> for HookManager {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.flush_is_due = false;
        self.state.wake(self.clock.now());
        self.flush(ctx);
    }
}

impl Handler<Restarted> for HookManager {
    type Result = ();

    fn handle(&mut self, Restarted(hook): Restarted, _: &mut Context<Self>) {
        self.state.restarted(hook);
    }
}

impl Handler<Shutdown> for HookManager {
    type Result = ();

    fn handle(&mut self, Shutdown { done, exit }: Shutdown, ctx: &mut Context<Self>) {
        self.state.stop(self.clock.now());
        self.flush(ctx);
        let programs = join_all(self.programs.drain(..).map(Supervisor::stop));
        actix::spawn(async move {
            programs.await;
            drop(done);
            if exit {
                System::current().stop();
            }
        });
    }
}

impl Handler<Measure> for HookManager {
    type Result = MessageResult<Measure>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.state.metrics())
    }
}

impl Handler<Describe> for HookManager {
    type Result = ();

    fn handle(&mut self, Describe(take): Describe, _: &mut Context<Self>) {
        take(self.state.page());
    }
}
