//! `/agents/{agent_id}/{path}`: an agent's read-only pages, read over a channel, for those who reach only the master.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use actix_web::{
    HttpRequest, HttpResponse,
    body::SizedStream,
    http::{Method, StatusCode, header},
    web::{self, Bytes},
};
use futures::{Stream, StreamExt, stream};
use mesolith_allocator::AgentKey;
use mesolith_model::quoted;
use mesolith_runtime::http::{self, Refusal};
use mesolith_wire::channel::{Header, PagePart, ReadPage, reply, request};

use super::{
    Edge,
    channel::{self, Channel, ChannelError},
};

pub(super) const ROUTE: &str = "/agents/{agent_id}/{path:.*}";
/// Leaves some of an agent's channels for exported statistics.
const MOST_PER_AGENT: usize = 48;
const TIME_PER_PART: Duration = Duration::from_secs(30);
/// The headers of an agent's answer that are passed on.
const PASSED: [header::HeaderName; 4] =
    [header::CONTENT_TYPE, header::CONTENT_DISPOSITION, header::ETAG, header::CACHE_CONTROL];

/// How many pages are being read from each agent.
#[derive(Clone, Default)]
pub(super) struct Relays(Arc<Mutex<BTreeMap<AgentKey, usize>>>);

impl Relays {
    fn admit(&self, agent: AgentKey) -> Option<Place> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *Some(counts.entry(agent).or_default()).filter(|count| **count < MOST_PER_AGENT)? += 1;
        Some(Place(self.clone(), agent))
    }
}

struct Place(Relays, AgentKey);

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1, count - 1);
        }
    }
}

pub(super) async fn page(
    request: HttpRequest,
    path: web::Path<(String, String)>,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    Refusal::unless_method(&request, &[Method::GET, Method::HEAD])?;
    let (id, _) = path.into_inner();
    let name = quoted(&id).to_string();
    let refuse = |status, cause: &str| Refusal::new(status, format!("cannot read from the agent {name}: {cause}"));
    let (link, revision) = edge.read(move |state, _| (state.agent_link(&id), state.agent_revision(&id))).await?;
    let link = link.ok_or_else(|| refuse(StatusCode::NOT_FOUND, "no such agent is registered"))?;
    let agent = link.ok_or_else(|| refuse(StatusCode::SERVICE_UNAVAILABLE, "it is not connected"))?;
    let caller = http::caller(&request);
    let reader = channel::reader(&caller);
    if revision < channel::least_revision(&reader) {
        let cause = "its version of Mesolith cannot apply the master's --acls";
        return Err(caller.refuse(format_args!("read from the agent {name}: {cause}")).into());
    }
    let busy = || refuse(StatusCode::SERVICE_UNAVAILABLE, &format!("{MOST_PER_AGENT} pages are being read already"));
    let place = edge.relays.admit(agent).ok_or_else(busy)?;

    let begin = async {
        let mut channel = Channel::open(&edge, agent, &reader).await?;
        read(&mut channel, first_request(&request)).await.map(|first| (channel, first))
    };
    let (channel, first) = begin.await.map_err(|fault| match fault {
        ChannelError::Silent(_) => refuse(StatusCode::GATEWAY_TIMEOUT, &fault.to_string()),
        _ => refuse(StatusCode::BAD_GATEWAY, &fault.to_string()),
    })?;
    let rest = (request.method() == Method::GET).then_some((channel, place));
    Ok(respond(first, rest))
}

fn first_request(request: &HttpRequest) -> ReadPage {
    // The agent decodes the path, so it gets it as it came.
    let path = request.path().splitn(4, '/').nth(3).unwrap_or_default();
    let tags = request.headers().get_all(header::IF_NONE_MATCH);
    let tags = tags.map(|tag| Header { name: header::IF_NONE_MATCH.to_string(), value: tag.as_bytes().into() });
    ReadPage { target: Some(format!("/{path}?{}", request.query_string())), headers: tags.collect() }
}

async fn read(channel: &mut Channel, request: ReadPage) -> Result<PagePart, ChannelError> {
    match channel.ask_within(TIME_PER_PART, request::Message::ReadPage(request)).await? {
        reply::Message::PagePart(part) => Ok(part),
        _ => Err(ChannelError::Mismatch),
    }
}

fn respond(first: PagePart, rest: Option<(Channel, Place)>) -> HttpResponse {
    let status = u16::try_from(first.status()).ok().filter(|status| *status >= 200);
    let status = status.and_then(|status| StatusCode::from_u16(status).ok());
    let mut response = HttpResponse::build(status.unwrap_or(StatusCode::BAD_GATEWAY));
    let value = |name: &header::HeaderName| Some(&first.headers.iter().find(|own| own.name == name.as_str())?.value);
    for (name, value) in PASSED.iter().filter_map(|name| Some((name, value(name)?))) {
        response.insert_header((name.clone(), value.as_slice()));
    }
    // A task's bytes appear here under the origin of the web UI.
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    response.insert_header((header::CONTENT_SECURITY_POLICY, "sandbox"));
    match value(&header::CONTENT_LENGTH).and_then(|length| str::from_utf8(length).ok()?.parse().ok()) {
        _ if first.is_last => response.body(first.data),
        Some(length) => response.body(SizedStream::new(length, parts(first, rest))),
        None => response.streaming(parts(first, rest)),
    }
}

/// Each part is asked for when the reader has taken the one before.
fn parts(first: PagePart, rest: Option<(Channel, Place)>) -> impl Stream<Item = Result<Bytes, ChannelError>> {
    let rest = stream::try_unfold(rest, |rest| async {
        let Some((mut channel, place)) = rest else { return Ok(None) };
        let part = read(&mut channel, ReadPage::default()).await?;
        Ok(Some((part.data.into(), (!part.is_last).then_some((channel, place)))))
    });
    stream::iter([Ok(first.data.into())]).chain(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_has_its_own_places_and_none_is_remembered() {
        let relays = Relays::default();
        let mut places: Vec<_> = std::iter::from_fn(|| relays.admit(AgentKey(1))).collect();
        assert_eq!(places.len(), MOST_PER_AGENT);
        assert!(relays.admit(AgentKey(2)).is_some());
        places.pop();
        assert!(relays.admit(AgentKey(1)).is_some());
        places.clear();
        assert!(relays.0.lock().unwrap().is_empty());
    }
}
