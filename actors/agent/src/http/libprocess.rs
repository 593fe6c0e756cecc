//! The route of the v0 protocol, and the way from its adapter to the actor.

use actix::Addr;
use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::Realm;
use mesolith_libprocess::Host;
use mesolith_model::{
    CallError,
    executor::{Call, Caller, Standing, Subscription},
};
use mesolith_runtime::{
    Time,
    http::{EventSender, Refusal},
};
use mesolith_wire::v1::executor::Event;
use tokio::sync::oneshot;

use super::Edge;
use crate::{
    Agent, Config,
    actor::{AgentActor, Bearer, Input},
};

pub(crate) type Executors = mesolith_libprocess::Executors<Mailbox>;

/// It refuses all messages where they could not be held to the rules of the v1 API.
pub(crate) fn adapter(config: &Config, agent: Addr<AgentActor>) -> Executors {
    let tokens = "the v0 protocol cannot carry the token that --authenticate_http_executors asks for; use the v1 API";
    Executors::new(Mailbox(agent), config.node.address, config.libprocess.clone(), config.max_stream_buffer)
        .unless(config.gate.guard.is_closed(Realm::Executors).then_some(tokens))
}

pub(super) async fn receive(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    edge.executors.receive(&request, payload).await.map(|()| HttpResponse::Accepted().finish())
}

#[derive(Clone)]
pub(crate) struct Mailbox(Addr<AgentActor>);

impl Mailbox {
    async fn ask<T: Send + 'static>(
        &self,
        caller: &Caller,
        ask: impl FnOnce(&mut Agent, &Caller, Time) -> Result<T, CallError> + Send + 'static,
    ) -> Result<T, CallError> {
        let (caller, (sender, answer)) = (caller.clone(), oneshot::channel());
        self.0.do_send(Input::Change(Box::new(move |state, _, now| _ = sender.send(ask(state, &caller, now)))));
        answer.await.map_err(stopping)?
    }
}

impl Host for Mailbox {
    async fn standing(&self, caller: &Caller) -> Result<Standing, CallError> {
        self.ask(caller, |state, caller, _| Ok(state.standing(caller))).await
    }

    async fn subscribe(&self, caller: &Caller, own: Subscription, events: EventSender<Event>) -> Result<(), CallError> {
        let verdict = super::executor::subscribe(&self.0, caller.clone(), Bearer::default(), own, events);
        verdict.await.map_err(stopping)?.map(drop)
    }

    async fn call(&self, caller: &Caller, callback: String, call: Call) -> Result<(), CallError> {
        self.ask(caller, move |state, caller, now| state.call_from(caller, Some(&callback), call, now).map(drop)).await
    }

    async fn relay(&self, executor: &Caller, data: Vec<u8>) -> Result<(), CallError> {
        self.ask(executor, |state, executor, _| state.relay_unproven(executor, data)).await
    }

    fn remark(&self, caller: &Caller, remark: String) {
        let caller = caller.clone();
        self.0.do_send(Input::Change(Box::new(move |state, _, _| state.remark_on(&caller, remark))));
    }
}

fn stopping<E>(_: E) -> CallError {
    CallError::Unavailable("the agent is stopping".into())
}
