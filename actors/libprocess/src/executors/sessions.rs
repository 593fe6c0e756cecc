//! An executor's connection: its registration, its events, and the invitations to come back.

use std::time::Duration;

use mesolith_model::{
    executor::{Caller, Standing, Subscription},
    quoted,
};
use mesolith_runtime::http::{EventReceiver, EventSender, Line, Refusal};
use mesolith_wire::v1::executor::Event;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{Callback, Executors, Host, forbidden, impostor, translate::Translator};
use crate::{
    Break, Letter, Peer,
    messages::{ReconnectExecutorMessage, ShutdownExecutorMessage},
};

/// Most connections break because their executor exits, which the agent has seen by then.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long an invitation waits for its answer before the next is due.
const PATIENCE: Duration = Duration::from_secs(10);

impl<H: Host> Executors<H> {
    /// Asks the executor that has left `callback` with an earlier run of the agent to register again.
    pub fn invite(&self, caller: Caller, callback: &str) {
        let Some(driver) = Callback::parse(callback) else {
            return warn!(executor = caller.executor, callback, "the stored address of an executor cannot be read");
        };
        if let Some(objection) = self.objection {
            warn!(framework = caller.framework, executor = caller.executor, "refused an executor: {objection}");
            return self.refuse(&caller, &driver, objection);
        }
        let own = self.clone();
        self.seats.take(driver.pid.clone(), caller.clone(), async move { own.recall(&caller, &driver).await });
    }

    /// Anybody may have sent this registration, so it must cost the executor that it names nothing.
    pub(super) async fn turn_away(&self, caller: &Caller, sender: &Callback, objection: &str) -> Result<(), Refusal> {
        if self.host.standing(caller).await? == Standing::Awaited {
            self.refuse(caller, sender, objection);
        }
        Ok(())
    }

    fn refuse(&self, caller: &Caller, driver: &Callback, objection: &str) {
        self.host.remark(caller, format!("Its driver was refused: {objection}"));
        self.dismiss(driver);
    }

    /// A driver that hears nothing would wait for ever.
    fn dismiss(&self, driver: &Callback) {
        if self.settings.is_on && self.seats.holder(&driver.pid).is_none() {
            driver.tell(&self.post, &ShutdownExecutorMessage::default());
        }
    }

    pub(super) async fn register(&self, caller: Caller, sender: Callback, letter: &Letter) -> Result<(), Refusal> {
        let (executor, framework) = (quoted(&caller.executor), quoted(&caller.framework));
        let cause = match self.host.standing(&caller).await? {
            standing if sender.is_that_of(&standing) => return Ok(()),
            Standing::Awaited if self.is_taken(&sender).await? => "the sender is another executor",
            Standing::Awaited => return self.subscribe(caller, sender, letter, None).await,
            Standing::Unknown => "it does not run on this agent",
            Standing::Subscribed | Standing::Called { .. } => "it has registered already",
        };
        self.dismiss(&sender);
        Err(forbidden(format!("cannot register the executor {executor} of the framework {framework}: {cause}")))
    }

    /// A pid is free again once its connection has closed, since the next program may get the same port.
    async fn is_taken(&self, sender: &Callback) -> Result<bool, Refusal> {
        let Some(holder) = self.seats.holder(&sender.pid) else { return Ok(false) };
        Ok(matches!(self.host.standing(&holder).await?, Standing::Called { has_stream: true, .. }))
    }

    pub(super) async fn resume(
        &self,
        caller: Caller,
        sender: Callback,
        letter: &Letter,
        own: Subscription,
    ) -> Result<(), Refusal> {
        match self.host.standing(&caller).await? {
            standing if !sender.is_that_of(&standing) => Err(impostor(&caller)),
            // It answers an earlier invitation, and so does not list the tasks that were sent since.
            Standing::Called { has_stream: true, .. } => Ok(()),
            _ => self.subscribe(caller, sender, letter, Some(own)).await,
        }
    }

    /// The work goes on if the request's connection closes meanwhile, since a driver does not ask twice.
    async fn subscribe(
        &self,
        caller: Caller,
        driver: Callback,
        letter: &Letter,
        resumed: Option<Subscription>,
    ) -> Result<(), Refusal> {
        let (own, loss) = (self.clone(), loss_of(letter.line.clone(), letter.is_chunked));
        let work = async move {
            // The agent gives tasks to whoever has subscribed, so the way there must stand first.
            let peer = driver.dial(&own.post);
            if let Err(cause) = peer.connected().await {
                own.report(&caller, &driver, &cause);
                return Err(Refusal::bad_request(format!("the agent cannot reach {}: {cause}", driver.pid)));
            }
            let translator = Translator::new(resumed.is_some());
            let subscription = Subscription {
                callback: Some(driver.to_string()),
                refuses_groups: true,
                ..resumed.unwrap_or_default()
            };
            let (sender, events) = EventSender::channel(own.max_stream_buffer);
            own.host.subscribe(&caller, subscription, sender).await?;
            let (pid, holder) = (driver.pid.clone(), caller.clone());
            own.seats.take(pid, holder, own.clone().attend(caller, driver, (peer, events), translator, loss));
            Ok(())
        };
        actix::spawn(work).await.map_err(Refusal::stopping)?
    }

    async fn attend(
        self,
        caller: Caller,
        driver: Callback,
        (peer, mut events): (Peer, EventReceiver<Event>),
        mut translator: Translator,
        loss: impl Future<Output = ()>,
    ) {
        let outcome = tokio::select! {
            biased;
            outcome = peer.forward(&mut events, |event| translator.send(event, &peer)) => outcome,
            () = loss => Err(Break::Closed),
        };
        let Err(cause) = outcome else { return };
        drop((peer, events));
        if cause != Break::Closed {
            warn!(framework = caller.framework, executor = caller.executor, "disconnected an executor: {cause}");
        }
        sleep(FIRST_PAUSE).await;
        self.recall(&caller, &driver).await;
    }

    /// Invites an executor until it has ended, or its new session has taken the seat.
    async fn recall(&self, caller: &Caller, driver: &Callback) {
        let (mut pause, mut reported) = (FIRST_PAUSE, None);
        while let Ok(standing) = self.host.standing(caller).await
            && driver.is_that_of(&standing)
            && let Standing::Called { agent, has_stream, .. } = standing
        {
            if !has_stream {
                let peer = driver.dial(&self.post);
                peer.send(&ReconnectExecutorMessage { slave_id: agent.to_wire() });
                if let Ok(cause) = timeout(PATIENCE, peer.closed()).await
                    && reported.as_ref() != Some(&cause)
                {
                    self.report(caller, driver, reported.insert(cause));
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn report(&self, caller: &Caller, Callback { pid, source, .. }: &Callback, cause: &Break) {
        let (framework, executor) = (&caller.framework, &caller.executor);
        warn!(framework, executor, %pid, %source, "cannot reach an executor at the address that it gave: {cause}");
        self.host.remark(caller, format!("The agent could not reach its driver at {pid}: {cause}"));
    }
}

/// Keeps the connection of a registration, and resolves if the driver has lost that. libmesos then ignores tasks until
/// it is invited. Other drivers open and close connections as they please.
async fn loss_of(line: Line, is_libmesos: bool) {
    let _keep = line.keep();
    if is_libmesos { line.closed().await } else { std::future::pending().await }
}
