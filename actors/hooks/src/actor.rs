//! The actor that keeps the time and owns the programs. It has a thread of its own, so that a busy daemon causes no
//! timeouts.

use std::{io, sync::Arc, sync::mpsc, thread};

use actix::{Actor, AsyncContext, Context, Handler, Message, MessageResult, Recipient, System};
use futures::future::join_all;
use mesolith_runtime::{Alarm, Time, Wake, metrics::Metrics};
use tokio::sync::oneshot;

use crate::{
    Answer, Answers, Chain, Dispatcher, Hooks,
    chain::{Kind, Module},
    desk::{Deliver, Desk},
    hook::AnyHook,
    kinds::{Program, Supervisor, Webhook},
    runner::Runner,
};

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

messages!(Restarted => (), Shutdown => (), Measure => Metrics, Describe => ());

/// Runs the hooks of one daemon.
pub struct HookManager {
    desk: Arc<Desk>,
    alarm: Alarm,
    programs: Vec<Supervisor>,
    /// Their drop ends the threads of the Rust hooks.
    threads: Vec<oneshot::Sender<()>>,
}

impl HookManager {
    /// Starts the manager and the programs of a chain. For an empty chain it starts nothing.
    pub fn start(chain: Chain, answers: Recipient<Answers>) -> io::Result<Hooks> {
        Self::start_with(chain, move |batch| answers.do_send(Answers(batch)))
    }

    /// The same, with a function that takes the answers. It is called on any thread, that of [`Hooks::call`] too.
    pub fn start_with(chain: Chain, deliver: impl Fn(Vec<Answer>) + Send + Sync + 'static) -> io::Result<Hooks> {
        Hooks::start(chain, Arc::new(deliver))
    }

    pub(crate) fn spawn(chain: Chain, deliver: Deliver) -> io::Result<Arc<Desk>> {
        let (started, outcome) = mpsc::channel();
        thread::Builder::new().name("hooks".into()).spawn(move || {
            let system = System::new();
            let desk = system.block_on(async {
                let context = Context::new();
                let desk = Arc::new(Desk::new(&chain, context.address(), deliver));
                let mut manager =
                    Self { desk: desk.clone(), alarm: Alarm::default(), programs: Vec::new(), threads: Vec::new() };
                chain.hooks.iter().enumerate().try_for_each(|(index, module)| manager.start_hook(index, module))?;
                context.run(manager);
                io::Result::Ok(desk)
            });
            let runs = desk.is_ok();
            if started.send(desk).is_ok() && runs {
                let _ = system.run();
            }
        })?;
        outcome.recv().map_err(io::Error::other)?
    }

    fn start_hook(&mut self, index: usize, module: &Module) -> io::Result<()> {
        let runner = |hook: Arc<dyn AnyHook>| Runner { desk: self.desk.clone(), index, hook };
        match &module.kind {
            Kind::Rust { may_block: false, .. } => {}
            Kind::Rust { hook, .. } => self.threads.push(runner(hook.clone()).start_on_own_thread(&module.name)?),
            Kind::Webhook { url, parameters, tls } => match Webhook::new(url, parameters, tls.clone()) {
                Ok(webhook) => runner(Arc::new(webhook)).start_here(),
                Err(cause) => return Err(io::Error::other(format!("hook \"{}\": {cause}", module.name))),
            },
            Kind::Program { path, arguments, parameters } => {
                let (program, address) = (Program::new(parameters), self.desk.manager.clone());
                let restarted = move || address.do_send(Restarted(index));
                self.programs.push(Supervisor::start(&program, module, path, arguments, restarted));
                runner(Arc::new(program)).start_here();
            }
        }
        Ok(())
    }

    fn attend(&mut self, ctx: &mut Context<Self>, act: impl FnOnce(&mut Dispatcher, Time)) {
        let next = self.desk.attend(act);
        self.alarm.set(ctx, &self.desk.clock, next);
    }
}

impl Actor for HookManager {
    type Context = Context<Self>;
}

impl Handler<Wake> for HookManager {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.attend(ctx, Dispatcher::wake);
    }
}

impl Handler<Restarted> for HookManager {
    type Result = ();

    fn handle(&mut self, Restarted(hook): Restarted, ctx: &mut Context<Self>) {
        self.attend(ctx, |state, _| state.restarted(hook));
    }
}

impl Handler<Shutdown> for HookManager {
    type Result = ();

    fn handle(&mut self, Shutdown { done, exit }: Shutdown, ctx: &mut Context<Self>) {
        self.attend(ctx, Dispatcher::stop);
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
        MessageResult(self.desk.read(Dispatcher::metrics))
    }
}

impl Handler<Describe> for HookManager {
    type Result = ();

    fn handle(&mut self, Describe(take): Describe, _: &mut Context<Self>) {
        take(self.desk.read(Dispatcher::page));
    }
}
