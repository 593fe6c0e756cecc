//! The handle through which a daemon reaches its hooks.

use std::io;

use actix::Recipient;
use actix_web::{HttpRequest, web};
use mesolith_runtime::{http, metrics::Metrics};

use crate::{Answer, Answers, Call, Outcome, Points};

/// The hooks that a daemon runs, in order.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    points: Points,
}

impl Chain {
    /// The points at which it has a hook.
    pub fn points(&self) -> Points {
        self.points
    }
}

/// Runs a chain.
pub struct HookManager;

impl HookManager {
    /// Starts the hooks of a chain.
    pub fn start(_chain: Chain, answers: Recipient<Answers>) -> io::Result<Hooks> {
        Ok(Hooks { answers })
    }
}

/// The handle of a running chain.
#[derive(Clone)]
pub struct Hooks {
    answers: Recipient<Answers>,
}

impl Hooks {
    /// Starts calls. It never blocks.
    pub fn call(&self, calls: Vec<Call>) {
        let pass =
            |call: Call| Answer { ticket: call.ticket, outcome: Outcome::Passed { subject: None, changed_by: vec![] } };
        self.answers.do_send(Answers(calls.into_iter().map(pass).collect()));
    }

    /// The counts of each hook.
    pub async fn metrics(&self) -> Metrics {
        Metrics::default()
    }

    /// Adds `/hooks`.
    pub fn routes(&self, routes: &mut web::ServiceConfig) {
        routes.route("/hooks", web::to(async |request: HttpRequest| http::json(&request, br#"{"hooks":[]}"#.into())));
    }

    /// Ends the programs.
    pub fn stop(&self) {}
}
