//! `/api/v1/scheduler`.

use actix_web::{
    HttpRequest, HttpResponse,
    http::header::{HeaderName, HeaderValue},
    web,
};
use mesolith_access::Caller;
use mesolith_model::{
    CallError, Invalid, quoted,
    scheduler::{self, Request, Subscription},
};
use mesolith_runtime::http::{self, Pipeline, Refusal, Reply};
use mesolith_wire::v1::scheduler::Call;
use prost::Message;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{Edge, admission::Gate};
use crate::{StreamId, actor::Input};

const STREAM_ID: HeaderName = HeaderName::from_static("mesos-stream-id");

pub(super) async fn call(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    let response = carry_out(call, &request, &reply, &edge).await;
    Ok(response.unwrap_or_else(|refusal| reply.refuse(refusal)))
}

async fn carry_out(wire: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let stream =
        request.headers().get(STREAM_ID).and_then(|id| Uuid::try_parse_ascii(id.as_bytes()).ok()).map(StreamId);
    let gate = stream.and_then(|stream| edge.admission.gate(stream));
    let caller = http::caller(request);
    // Only a gate tells whose stream it is. Without one, the actor refuses the call.
    let stream = stream.filter(|_| gate.is_some());
    let limiter = gate.as_ref().and_then(|gate| edge.admission.limiter(gate));
    let size = limiter.map_or(0, |_| wire.encoded_len());
    let (framework, mut call) = match Request::parse(wire)? {
        Request::Subscribe(subscription) => return subscribe(subscription, &caller, request, reply, edge),
        Request::Call { framework, call } => (framework, call),
    };
    gate.iter().try_for_each(|gate| check_owner(gate, &caller))?;
    if let scheduler::Call::UpdateFramework(update) = &mut call {
        claim(update, &caller)?;
    }
    let is_update = matches!(call, scheduler::Call::UpdateFramework(_));
    let outcome = match (gate, limiter) {
        (Some(gate), _) if gate.is_closed() => {
            Err(CallError::NotSubscribed("the framework is disconnected; subscribe again".into()))
        }
        (Some(gate), Some(limiter)) => limiter.call(gate, framework, call, size).await?,
        (gate, _) if comes_in_runs(&call) => {
            let (mut calls, (verdicts, answers)) = (vec![(framework, call)], oneshot::channel());
            let pipeline = Pipeline::take(request, &mut calls, next_in_run);
            let count = calls.len();
            edge.admission.pass(gate, Input::Calls { stream, calls, verdicts }, count).await;
            return Ok(pipeline.answer(reply, answers.await.unwrap_or_default()));
        }
        (gate, _) => {
            let (verdict, answer) = oneshot::channel();
            edge.admission.pass(gate, Input::Call { framework, stream, call, verdict }, 1).await;
            answer.await.map_err(Refusal::stopping)?
        }
    };
    let remark = outcome?;
    Ok(if is_update { reply.ok() } else { reply.accepted_with(remark) })
}

/// Calls that are pipelined behind this one have the same head, and so the same stream and principal.
fn check_owner(gate: &Gate, caller: &Caller) -> Result<(), Refusal> {
    match caller.principal() {
        Some(principal) if Some(principal) != gate.principal() => {
            let owner = quoted(gate.principal().unwrap_or_default());
            Err(Refusal::bad_request(caller.refuse(format_args!("call for a framework of the principal {owner}")).0))
        }
        _ => Ok(()),
    }
}

/// From here on, the principal in a FrameworkInfo is the authenticated one, if there is any.
fn claim(subscription: &mut Subscription, caller: &Caller) -> Result<(), Refusal> {
    let Some(principal) = caller.principal() else { return Ok(()) };
    subscription.framework.claim(principal).map_err(|fault| {
        tracing::warn!(principal, %fault, "refused a framework");
        Refusal::bad_request(fault.0)
    })
}

/// The calls of which a scheduler makes one for each offer or update. Their answers wait for nothing.
fn comes_in_runs(call: &scheduler::Call) -> bool {
    use scheduler::Call::{Accept, Acknowledge, AcknowledgeOperation, Decline};
    matches!(call, Accept(_) | Decline { .. } | Acknowledge { .. } | AcknowledgeOperation { .. })
}

fn next_in_run(wire: Call) -> Option<(String, scheduler::Call)> {
    match Request::parse(wire) {
        Ok(Request::Call { framework, call }) if comes_in_runs(&call) => Some((framework, call)),
        _ => None,
    }
}

fn subscribe(
    mut subscription: Result<Box<Subscription>, Invalid>,
    caller: &Caller,
    request: &HttpRequest,
    reply: &Reply,
    edge: &Edge,
) -> Result<HttpResponse, Refusal> {
    if request.headers().contains_key(STREAM_ID) {
        return Err(Refusal::bad_request(
            "a SUBSCRIBE must not have the header Mesos-Stream-Id; its response gives one",
        ));
    }
    subscription.iter_mut().try_for_each(|own| claim(own, caller))?;
    let (events, mut response) = reply.events(request, edge.config.max_stream_buffer)?;
    let stream = StreamId(Uuid::new_v4());
    let header = HeaderValue::try_from(stream.0.to_string()).expect("a uuid is ASCII");
    response.headers_mut().insert(STREAM_ID, header);

    let principal = subscription.as_ref().ok().and_then(|own| own.framework.info().principal.clone());
    let (closed, gate) = (events.closed(), edge.admission.open(stream, principal));
    edge.master.do_send(Input::Subscribe { stream, events, subscription });
    actix::spawn(async move {
        closed.await;
        gate.close();
    });
    Ok(response)
}
