//! `/api/v1/executor`.

use std::sync::atomic::{AtomicU64, Ordering};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::executor::Request;
use mesolith_runtime::http::{self, Pipeline, Refusal, Reply};
use mesolith_wire::v1::executor::Call;
use tokio::sync::oneshot;

use super::Edge;
use crate::{StreamId, actor::Input};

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
    match Request::parse(call)? {
        (caller, Request::Subscribe(subscription)) => {
            let (events, response) = reply.events(request, edge.config.max_stream_buffer)?;
            let (stream, closed) = (StreamId(STREAMS.fetch_add(1, Ordering::Relaxed)), events.closed());
            let (agent, (verdict, answer)) = (edge.agent.clone(), oneshot::channel());
            agent.do_send(Input::Subscribe { caller, subscription, stream, events, verdict });
            actix::spawn(async move {
                closed.await;
                agent.do_send(Input::StreamClosed(stream));
            });
            answer.await.map_err(Refusal::stopping)??;
            Ok(response)
        }
        (caller, Request::Call(call)) => {
            let (mut calls, (verdicts, answers)) = (vec![(caller, call)], oneshot::channel());
            let pipeline = Pipeline::take(request, &mut calls, |next| match Request::parse(next) {
                Ok((caller, Request::Call(call))) => Some((caller, call)),
                _ => None,
            });
            edge.agent.do_send(Input::Calls(calls, verdicts));
            Ok(pipeline.answer(reply, answers.await.unwrap_or_default()))
        }
        (caller, Request::Export(export)) => {
            super::export::relay(edge, caller, export).await.map(|()| reply.accepted())
        }
    }
}
