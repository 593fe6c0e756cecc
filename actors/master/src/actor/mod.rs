//! The actix shell around the master's state.
//!
//! [`Input`]s go to a [`Mailbox`], and one thread at a time works them off with the [`Shell`], which feeds the state
//! and carries out its effects. [`MasterActor`] is the master's own thread: it keeps the time, and takes the turns
//! that are too long for a sender.

mod input;
mod mailbox;
mod shell;
#[cfg(test)]
mod tests;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use mesolith_allocator::Proposals;
use mesolith_registry::Recorded;
use mesolith_runtime::{Alarm, Clock, Time, Wake};

use self::mailbox::Thread;
pub(crate) use self::{
    input::Input,
    shell::{Neighbours, Shell},
};

/// The master's address.
pub(crate) type Mailbox = mailbox::Mailbox<Shell>;

/// The master ends when this is dropped.
pub(crate) struct MasterActor {
    mailbox: Mailbox,
    clock: Clock,
    alarm: Alarm,
}

/// Hands the shell to the master's own thread.
pub(crate) struct Turn(pub Box<Shell>);

/// Asks for an [`Input::Wake`] no later than this.
struct WakeAt(Time);

impl Message for Turn {
    type Result = ();
}

impl Message for WakeAt {
    type Result = ();
}

impl MasterActor {
    /// It takes no input before its first [`Turn`].
    pub fn new(mailbox: Mailbox, clock: Clock) -> Self {
        Self { mailbox, clock, alarm: Alarm::default() }
    }

    /// Lets its timers and its other messages run between two turns.
    fn resume_later(&self, unfinished: Option<Box<Shell>>, ctx: &mut Context<Self>) {
        let Some(shell) = unfinished else { return };
        let own = ctx.address();
        actix::spawn(async move {
            tokio::task::yield_now().await;
            own.do_send(Turn(shell));
        });
    }

    fn take(&self, input: Input, ctx: &mut Context<Self>) {
        let idle = self.mailbox.post(input, None);
        self.resume_later(idle.and_then(|shell| self.mailbox.work(shell, Thread::Own)), ctx);
    }
}

impl Actor for MasterActor {
    type Context = Context<Self>;
}

impl Drop for MasterActor {
    fn drop(&mut self) {
        self.mailbox.close();
    }
}

impl Handler<Turn> for MasterActor {
    type Result = ();

    fn handle(&mut self, Turn(shell): Turn, ctx: &mut Context<Self>) {
        self.resume_later(self.mailbox.work(shell, Thread::Own), ctx);
    }
}

impl Handler<WakeAt> for MasterActor {
    type Result = ();

    fn handle(&mut self, WakeAt(time): WakeAt, ctx: &mut Context<Self>) {
        self.alarm.set(ctx, &self.clock, Some(time));
    }
}

impl Handler<Wake> for MasterActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.take(Input::Wake, ctx);
    }
}

impl Handler<Proposals> for MasterActor {
    type Result = ();

    fn handle(&mut self, proposals: Proposals, ctx: &mut Context<Self>) {
        self.take(Input::Proposals(proposals), ctx);
    }
}

impl Handler<Recorded> for MasterActor {
    type Result = ();

    fn handle(&mut self, recorded: Recorded, ctx: &mut Context<Self>) {
        self.take(Input::Recorded(recorded), ctx);
    }
}
