//! `/api/v1/scheduler`.

use actix_web::{
    HttpRequest, HttpResponse,
    http::header::{HeaderName, HeaderValue},
    web,
};
use mesolith_model::{
    Invalid,
    scheduler::{self, Request, Subscription},
};
use mesolith_runtime::http::{self, Refusal, Reply};
use mesolith_wire::v1::scheduler::Call;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::Edge;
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

async fn carry_out(call: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let (framework, call) = match Request::parse(call)? {
        Request::Subscribe(subscription) => return subscribe(subscription, request, reply, edge),
        Request::Call { framework, call } => (framework, call),
    };
    let stream =
        request.headers().get(STREAM_ID).and_then(|id| Uuid::try_parse_ascii(id.as_bytes()).ok()).map(StreamId);
    let is_update = matches!(call, scheduler::Call::UpdateFramework(_));
    let (verdict, answer) = oneshot::channel();
    edge.master.do_send(Input::Call { framework, stream, call, verdict });
    let remark = answer.await.map_err(Refusal::stopping)??;
    Ok(if is_update { reply.ok() } else { reply.accepted_with(remark) })
}

fn subscribe(
    subscription: Result<Box<Subscription>, Invalid>,
    request: &HttpRequest,
    reply: &Reply,
    edge: &Edge,
) -> Result<HttpResponse, Refusal> {
    if request.headers().contains_key(STREAM_ID) {
        return Err(Refusal::bad_request(
            "a SUBSCRIBE must not have the header Mesos-Stream-Id; its response gives one",
        ));
    }
    let (events, mut response) = reply.events(request, edge.config.max_stream_buffer)?;
    let stream = StreamId(Uuid::new_v4());
    let header = HeaderValue::try_from(stream.0.to_string()).expect("a uuid is ASCII");
    response.headers_mut().insert(STREAM_ID, header);

    let (closed, master) = (events.closed(), edge.master.clone());
    master.do_send(Input::Subscribe { stream, events, subscription });
    actix::spawn(async move {
        closed.await;
        master.do_send(Input::StreamClosed(stream));
    });
    Ok(response)
}
