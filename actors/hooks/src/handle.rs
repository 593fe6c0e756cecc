//! The ways to reach a running chain: one for actors, and one that waits.

use std::{
    io,
    sync::{Arc, mpsc},
    time::Duration,
};

use actix_web::{HttpRequest, web};
use mesolith_access::{Action, Caller};
use mesolith_runtime::{http, metrics::Metrics};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{
    Answer, Call, Chain, Dispatcher, HookManager, Outcome,
    actor::{Describe, Measure, Shutdown},
    desk::{Deliver, Desk},
};

/// Only a process that not even SIGKILL ends takes this long.
const LONGEST_STOP: Duration = Duration::from_secs(3);

/// The handle of a running chain. The manager ends with the last clone.
#[derive(Clone)]
pub struct Hooks(Arc<Reach>);

enum Reach {
    Empty(Deliver),
    Manager(Arc<Desk>),
}

impl Drop for Reach {
    fn drop(&mut self) {
        if let Reach::Manager(desk) = self {
            desk.manager.do_send(Shutdown { done: mpsc::channel().0, exit: true });
        }
    }
}

impl Hooks {
    pub(crate) fn start(chain: Chain, deliver: Deliver) -> io::Result<Self> {
        Ok(Self(Arc::new(match chain.hooks.is_empty() {
            true => Reach::Empty(deliver),
            false => Reach::Manager(HookManager::spawn(chain, deliver)?),
        })))
    }

    /// Starts calls, each of which gets one answer, in any order. It never blocks, but runs `stamp` and `policy` itself.
    pub fn call(&self, calls: Vec<Call>) {
        let pass = |call: Call| Answer {
            ticket: call.ticket,
            outcome: Outcome::Passed { subject: None, changed_by: Vec::new() },
        };
        match &*self.0 {
            _ if calls.is_empty() => {}
            Reach::Empty(deliver) => deliver(calls.into_iter().map(pass).collect()),
            Reach::Manager(desk) => desk.call(calls),
        }
    }

    /// The values under `hooks/`.
    pub async fn metrics(&self) -> Metrics {
        match &*self.0 {
            Reach::Empty(_) => Metrics::default(),
            Reach::Manager(desk) => desk.manager.send(Measure).await.unwrap_or_default(),
        }
    }

    fn describe(&self, take: impl FnOnce(Value) + Send + 'static) {
        match &*self.0 {
            Reach::Empty(_) => take(Dispatcher::new(&Chain::default()).page()),
            Reach::Manager(desk) => desk.manager.do_send(Describe(Box::new(take))),
        }
    }

    /// Adds `/hooks`.
    pub fn routes(&self, routes: &mut web::ServiceConfig) {
        let hooks = self.clone();
        let page = move |request: HttpRequest| {
            let (sender, page) = oneshot::channel();
            hooks.describe(move |page| drop(sender.send(page)));
            async move {
                let page = shown_to(&http::caller(&request), page.await.unwrap_or_default());
                http::json(&request, page.to_string().into_bytes())
            }
        };
        routes.route("/hooks", web::to(page));
    }

    /// Ends the programs, and waits for that: each has half a second from the end of its input. Open calls and later
    /// ones are answered as if their hooks had failed.
    pub fn stop(&self) {
        if let Reach::Manager(desk) = &*self.0 {
            let (done, dropped) = mpsc::channel();
            desk.manager.do_send(Shutdown { done, exit: false });
            let _ = dropped.recv_timeout(LONGEST_STOP);
        }
    }
}

/// A hook's failures are lines of the log, which may name any task.
fn shown_to(caller: &Caller, mut page: Value) -> Value {
    if !caller.may(Action::AccessLog, None) {
        let hooks = page.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten();
        hooks.for_each(|hook| hook["latest_failures"] = Value::Array(Vec::new()));
    }
    page
}

/// A running chain for a caller that may wait: an agent before its actors start, or a command. Its drop ends the
/// programs.
///
/// ```
/// use mesolith_hooks::{Call, Chain, Outcome, Point, Session, Subject};
///
/// let session = Session::start(Chain::default())?;
/// let (point, subject) = (Point::AgentAttributes, Subject::Attributes(Vec::new()));
/// let outcome = session.run(Call { ticket: 0, point, framework: None, agent: Default::default(), subject })?;
/// assert!(matches!(outcome, Outcome::Passed { subject: None, .. }));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Session {
    hooks: Hooks,
    answers: mpsc::Receiver<Answer>,
}

impl Session {
    /// Starts the manager and the programs of a chain. It needs no actix system.
    pub fn start(chain: Chain) -> io::Result<Self> {
        let (sender, answers) = mpsc::channel();
        let deliver = move |batch: Vec<Answer>| batch.into_iter().for_each(|answer| drop(sender.send(answer)));
        Ok(Self { hooks: Hooks::start(chain, Arc::new(deliver))?, answers })
    }

    /// Runs one call to its end.
    pub fn run(&self, call: Call) -> io::Result<Outcome> {
        Ok(self.run_all(vec![call])?.remove(0).outcome)
    }

    /// Runs calls side by side, and returns their answers in the order in which they came.
    pub fn run_all(&self, calls: Vec<Call>) -> io::Result<Vec<Answer>> {
        let count = calls.len();
        self.hooks.call(calls);
        (0..count).map(|_| self.answers.recv().map_err(|_| io::Error::other("the hook manager has gone"))).collect()
    }

    /// The document of `/hooks`.
    pub fn page(&self) -> Value {
        let (sender, page) = mpsc::channel();
        self.hooks.describe(move |page| drop(sender.send(page)));
        page.recv().unwrap_or_default()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hooks.stop();
    }
}
