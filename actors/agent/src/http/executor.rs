//! `/api/v1/executor`.

use std::sync::atomic::{AtomicU64, Ordering};

use actix::Addr;
use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{
    CallError,
    executor::{self, Caller, Request, Subscription},
    quoted,
};
use mesolith_runtime::http::{self, EventSender, Pipeline, Refusal, Reply};
use mesolith_wire::v1::executor::{Call, Event};
use tokio::sync::oneshot;

use super::Edge;
use crate::{
    StreamId,
    actor::{AgentActor, Bearer, Input},
};

static STREAMS: AtomicU64 = AtomicU64::new(0);

pub(super) async fn call(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let (payload, _turn) =
        mesolith_stats::http::admit_call(&edge.stats, &request, payload, edge.config.max_request_size).await?;
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    let response = carry_out(call, &request, &reply, &edge).await;
    Ok(response.unwrap_or_else(|refusal| reply.refuse(refusal)))
}

async fn carry_out(call: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let (bearer, parsed) = (http::caller(request), Request::parse(call)?);
    if !is_its_own(&bearer, &parsed) {
        let (executor, framework) = (quoted(&parsed.0.executor), quoted(&parsed.0.framework));
        return Err(bearer
            .refuse(format_args!("speak for the executor {executor} of the framework {framework}"))
            .into());
    }
    match parsed {
        (caller, Request::Subscribe(subscription)) => {
            let (events, response) = reply.events(request, edge.config.max_stream_buffer)?;
            subscribe(&edge.agent, caller, bearer, subscription, events).await.map_err(Refusal::stopping)??;
            Ok(response)
        }
        (caller, Request::Call(call)) => {
            let (mut calls, (verdicts, answers)) = (vec![(caller, call)], oneshot::channel());
            let pipeline = Pipeline::take(request, &mut calls, |next| {
                match Request::parse(next).ok().filter(|next| is_its_own(&bearer, next))? {
                    (caller, Request::Call(call)) => Some((caller, call)),
                    _ => None,
                }
            });
            edge.agent.do_send(Input::Calls(calls, bearer, verdicts));
            Ok(pipeline.answer(reply, answers.await.unwrap_or_default()))
        }
        (caller, Request::Export(export)) => {
            super::export::relay(edge, caller, bearer, export).await.map(|()| reply.accepted())
        }
    }
}

/// Whether a call names the executor whose token it comes with, if any. A heartbeat does nothing, and may name anybody.
fn is_its_own(bearer: &Bearer, (named, request): &(Caller, Request)) -> bool {
    bearer.claims().is_none_or(|own| (&own.framework, &own.executor) == (&named.framework, &named.executor))
        || matches!(request, Request::Call(executor::Call::Heartbeat))
}

/// Hands the actor a stream, and later the news that it has closed.
pub(super) fn subscribe(
    agent: &Addr<AgentActor>,
    caller: Caller,
    bearer: Bearer,
    subscription: Subscription,
    events: EventSender<Event>,
) -> oneshot::Receiver<Result<Option<String>, CallError>> {
    let (stream, closed) = (StreamId(STREAMS.fetch_add(1, Ordering::Relaxed)), events.closed());
    let (agent, (verdict, answer)) = (agent.clone(), oneshot::channel());
    agent.do_send(Input::Subscribe { caller, bearer, subscription, stream, events, verdict });
    actix::spawn(async move {
        closed.await;
        agent.do_send(Input::StreamClosed(stream));
    });
    answer
}
