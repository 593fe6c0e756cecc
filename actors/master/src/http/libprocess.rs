//! The route of the v0 protocol, and the way from its adapter to the actor.

use std::{sync::Arc, time::Instant};

use actix_web::{HttpRequest, HttpResponse, ResponseError, http::StatusCode, web};
use futures::{
    FutureExt,
    future::{BoxFuture, LocalBoxFuture},
};
use mesolith_access::Action;
use mesolith_libprocess::{
    Letter, Pid, Post,
    schedulers::{self, Application, Fate, Fault, Leader, Schedulers, Seat, Trouble},
};
use mesolith_model::{OfferId, quoted, scheduler::Call};
use mesolith_runtime::http::{self, Refusal};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{
    Edge,
    admission::{Admission, Gate},
};
use crate::{
    Config, StreamId,
    actor::{Input, Mailbox},
    state::addresses::Origin,
};

pub(super) fn adapter(master: Mailbox, admission: Arc<Admission>, config: &Config) -> Arc<Schedulers> {
    let (guard, max_stream_buffer) = (config.gate.guard.clone(), config.max_stream_buffer);
    let (is_closed, relays_all_messages) = (config.authenticates_frameworks(), config.relays_all_messages());
    let (pid, post) = (Pid::master(config.node.address), Post::new(config.libprocess.clone(), max_stream_buffer));
    let config = schedulers::Config { pid, post, guard, is_closed, relays_all_messages, max_stream_buffer };
    Schedulers::new(config, Way { master, admission })
}

pub(super) async fn receive(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> HttpResponse {
    let outcome =
        async { edge.drivers.receive(Letter::head(&request, &edge.config.libprocess)?, &request, payload).await };
    answer(&request, outcome.await)
}

/// Drivers show no response to their users, so the log has it too.
pub(crate) fn answer(request: &HttpRequest, outcome: Result<(), Fault>) -> HttpResponse {
    let Err(fault) = outcome else { return HttpResponse::Accepted().finish() };
    let refusal = match fault {
        Fault::Dropped(cause) => Refusal::new(StatusCode::ACCEPTED, cause),
        Fault::Refused(refusal) => refusal,
    };
    let (kind, pid) = (quoted(&request.path()[1..]), quoted(mesolith_libprocess::sender(request).unwrap_or_default()));
    let line = format!("refused the v0 message {kind} of {pid}: {refusal}");
    http::warn_of_stranger(request.peer_addr().map(|peer| peer.ip()), None, line);
    refusal.error_response()
}

/// `/explain/drivers`. A driver that has not named its user is for those who may see all frameworks.
pub(super) async fn troubles(request: HttpRequest, edge: web::Data<Edge>) -> HttpResponse {
    let (caller, now) = (http::caller(&request), Instant::now());
    let is_seen = |own: &Trouble| match own.subject.user.as_deref() {
        None => caller.may_all(Action::ViewFramework),
        user => caller.may(Action::ViewFramework, user),
    };
    let drivers = edge.drivers.troubles().into_iter().filter(is_seen).map(|own| {
        json!({
            "pid": own.subject.pid.to_string(),
            "source": own.subject.source,
            "name": own.subject.name,
            "framework_id": own.subject.framework_id,
            "cause": own.cause,
            "advice": own.advice,
            "attempts": own.attempts,
            "age_secs": now.saturating_duration_since(own.latest).as_secs_f64(),
        })
    });
    http::json(&request, json!({"drivers": Value::from_iter(drivers)}).to_string().into_bytes())
}

#[derive(Clone)]
struct Way {
    master: Mailbox,
    admission: Arc<Admission>,
}

impl Leader for Way {
    fn subscribe(&self, application: Application) -> (Box<dyn Seat>, BoxFuture<'static, Option<Vec<OfferId>>>) {
        let Application { subscription, events, address, takes_over } = application;
        let (stream, (void, answer)) = (StreamId(Uuid::new_v4()), oneshot::channel());
        let principal = subscription.as_ref().ok().and_then(|own| own.framework.info().principal.clone());
        let seat = Subscriber { way: self.clone(), stream, gate: self.admission.open(stream, principal) };
        let origin = Origin { address: address.into(), takes_over };
        self.master.do_send(Input::SubscribeFrom { stream, events, subscription, origin, void });
        (Box::new(seat), answer.map(Result::unwrap_or_default).boxed())
    }

    fn fate(&self, framework: String, address: String) -> LocalBoxFuture<'_, Option<Fate>> {
        let (sender, answer) = oneshot::channel();
        self.master.do_send(Input::Read(Box::new(move |state, now| {
            let lost = state.has_lost(&framework, &address).then_some(Fate::Disconnected);
            let removed = state.has_removed(&framework).then_some(Fate::Removed);
            _ = sender.send(lost.or(removed).or(state.misses(&framework, now).then_some(Fate::Missed)));
        })));
        answer.map(Result::unwrap_or_default).boxed_local()
    }
}

struct Subscriber {
    way: Way,
    stream: StreamId,
    gate: Arc<Gate>,
}

impl Seat for Subscriber {
    fn call(&self, framework: String, call: Call, size: usize) -> LocalBoxFuture<'_, Result<Option<String>, Refusal>> {
        Box::pin(async move {
            let (admission, gate) = (&self.way.admission, self.gate.clone());
            if let Some(limiter) = admission.limiter(&gate) {
                return Ok(limiter.call(gate, framework, call, size).await??);
            }
            let (verdict, answer) = oneshot::channel();
            admission.pass(Some(gate), Input::Call { framework, stream: Some(self.stream), call, verdict }, 1).await;
            Ok(answer.await.map_err(Refusal::stopping)??)
        })
    }

    fn deactivate(&self) {
        self.way.master.do_send(Input::Deactivate(self.stream));
    }
}
