//! `/api/v1/resource_provider` and `/providers`.

use std::time::Duration;

use actix_web::{
    HttpRequest, HttpResponse,
    http::{
        Method,
        header::{HeaderName, HeaderValue},
    },
    web,
};
use mesolith_model::CallError;
use mesolith_runtime::http::{self, Refusal, Reply};
use mesolith_wire::v1::resource_provider::Call;
use uuid::Uuid;

use crate::{Incoming, Providers, StreamId, Subscription};

const STREAM_ID: HeaderName = HeaderName::from_static("mesos-stream-id");
/// The master may show a new agent a moment before the manager hears that it has registered.
const ADMISSION_GRACE: Duration = Duration::from_millis(500);

impl Providers {
    /// Adds `/api/v1/resource_provider` and `/providers`.
    pub fn routes(&self, routes: &mut web::ServiceConfig) {
        routes
            .app_data(web::Data::new(self.clone()))
            .route("/api/v1/resource_provider", web::to(call))
            .route("/providers", web::to(page));
    }

    async fn carry_out(&self, call: Call, request: &HttpRequest, reply: &Reply) -> Result<HttpResponse, Refusal> {
        let (id, call) = match Incoming::parse(call).map_err(CallError::Invalid)? {
            Incoming::Subscribe(subscription) => return self.subscribe(subscription, request, reply).await,
            Incoming::Call(id, call) => (id, call),
        };
        let stream = request.headers().get(STREAM_ID).and_then(|own| Uuid::try_parse_ascii(own.as_bytes()).ok());
        let caller = http::caller(request);
        let verdict = self.ask(move |shell| -> Result<_, Refusal> {
            shell.state.check_principal(&id, &caller)?;
            Ok(shell.state.call(&id, stream.map(StreamId), call, shell.clock.now())?)
        });
        Ok(reply.accepted_with(verdict.await??))
    }

    async fn subscribe(
        &self,
        subscription: Subscription,
        request: &HttpRequest,
        reply: &Reply,
    ) -> Result<HttpResponse, Refusal> {
        _ = tokio::time::timeout(ADMISSION_GRACE, self.status.clone().wait_for(|status| status.admitted)).await;
        let (events, mut response) = reply.events(request, self.max_stream_buffer)?;
        let (stream, closed, providers) = (StreamId(Uuid::new_v4()), events.closed(), self.clone());
        let header = HeaderValue::try_from(stream.0.to_string()).expect("a uuid is ASCII");
        response.headers_mut().insert(STREAM_ID, header);
        // It runs no earlier than the subscription is sent below, and also if this request is dropped.
        actix::spawn(async move {
            closed.await;
            providers.tell(move |shell| shell.state.stream_closed(stream, shell.clock.now()));
        });
        let caller = http::caller(request);
        if let Err(fault) = self.ask(move |shell| shell.subscribe(stream, subscription, events, &caller)).await? {
            // A provider that hears that it is gone gives up its id, so a crash must not undo the removal.
            self.stored().await?;
            return Err(fault);
        }
        Ok(response)
    }
}

async fn call(
    request: HttpRequest,
    payload: web::Payload,
    providers: web::Data<Providers>,
) -> Result<HttpResponse, Refusal> {
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    Ok(providers.carry_out(call, &request, &reply).await.unwrap_or_else(|refusal| reply.refuse(refusal)))
}

async fn page(request: HttpRequest, providers: web::Data<Providers>) -> Result<HttpResponse, Refusal> {
    Refusal::unless_method(&request, &[Method::GET, Method::HEAD])?;
    let roster = providers.ask(|shell| shell.state.roster()).await?.shown_to(&http::caller(&request));
    http::render(&request, move || serde_json::to_vec(&roster)).await
}
