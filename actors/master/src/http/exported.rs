//! `/executors/exported.json`: the statistics of all agents, gathered for each request and passed on page by page.
//!
//! The header that counts the missing agents goes out before the body. So a first round asks every agent whether it
//! has anything, and settles the count. A second reads from those that have. If one of these fails, the count would
//! be wrong, and the response is cut off.

use std::{io, pin::pin, time::Duration};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
    web::{self, Bytes},
};
use futures::{Stream, StreamExt, future, stream};
use mesolith_allocator::AgentKey;
use mesolith_runtime::http::Refusal;
use mesolith_stats::{Filter, http::UNASKED_HEADER};
use mesolith_wire::channel::{ExportFilter, ListExports, Reader, reply, request};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    Edge,
    channel::{self, Channel, ChannelError},
};

/// How many requests are served at a time, and how long a further one waits.
const MOST_READERS: usize = 8;
const TIME_TO_WAIT: Duration = Duration::from_secs(10);
/// How many agents the first round asks at a time, and when it gives up on those that are left.
const MOST_ASKED: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(30);
/// How many agents the second round reads from at a time, and how long the reader may take over a page.
const MOST_READ: usize = 8;
const TIME_TO_READ: Duration = Duration::from_secs(30);

static READERS: Semaphore = Semaphore::const_new(MOST_READERS);

struct Wanted {
    filter: ExportFilter,
    reader: Reader,
}

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let Filter { framework_id, executor_id, task_id, reader } = mesolith_stats::http::filter(&request)?;
    let wanted =
        Wanted { filter: ExportFilter { framework_id, executor_id, task_id }, reader: channel::reader(&reader) };
    let revision = channel::least_revision(&wanted.reader);
    let place = timeout(TIME_TO_WAIT, READERS.acquire()).await.map_err(|_| {
        let reason = format!("The master gathers statistics for {MOST_READERS} other readers already");
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    })?;
    let (links, agents) =
        edge.read(move |master, _| (master.agent_links_from(revision), master.agent_links().1)).await?;
    let (holders, answered) = survey(&edge, links, &wanted).await;

    let (parts, mut body) = mpsc::channel(1);
    let gathering = actix::spawn(async move {
        let outcome = gather(&edge, holders, &wanted, parts).await;
        drop(place);
        outcome.inspect_err(|cause| warn!(%cause, "cut off a reader of exported statistics"))
    });
    let end = stream::once(async { gathering.await?.map(|()| Bytes::from_static(b"]\n")) });
    Ok(HttpResponse::Ok()
        .content_type("application/json")
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((UNASKED_HEADER, agents - answered))
        .streaming(stream::poll_fn(move |cx| body.poll_recv(cx)).map(Ok).chain(end)))
}

/// The agents that have entries, and how many have answered.
async fn survey(edge: &Edge, links: Vec<AgentKey>, wanted: &Wanted) -> (Vec<AgentKey>, usize) {
    let ask = async |agent| match Channel::open(edge, agent, &wanted.reader)
        .await?
        .ask(request::Message::CountExports(wanted.filter.clone()))
        .await?
    {
        reply::Message::ExportCount(count) => Ok((count > 0).then_some(agent)),
        _ => Err(ChannelError::Mismatch),
    };
    let answers = stream::iter(links).map(ask).buffer_unordered(MOST_ASKED).take_until(sleep(TIME_TO_ASK));
    let answers = answers.filter_map(|answer| {
        future::ready(answer.inspect_err(|cause| debug!(%cause, "cannot ask an agent for its statistics")).ok())
    });
    let answers: Vec<_> = answers.collect().await;
    (answers.iter().flatten().copied().collect(), answers.len())
}

/// Sends all of the array but its closing bracket.
async fn gather(edge: &Edge, agents: Vec<AgentKey>, wanted: &Wanted, parts: mpsc::Sender<Bytes>) -> io::Result<()> {
    let send = async |part: Bytes| match timeout(TIME_TO_READ, parts.send(part)).await {
        Ok(_) => Ok(()),
        Err(_) => Err(io::Error::other(format!("it has read nothing for {} s", TIME_TO_READ.as_secs()))),
    };
    send(Bytes::from_static(b"[")).await?;
    let pages = stream::iter(agents).map(|agent| Box::pin(pages(edge, agent, wanted))).flatten_unordered(MOST_READ);
    let (mut pages, mut is_first) = (pin!(pages.take_until(parts.closed())), true);
    while let Some(page) = pages.next().await.transpose().map_err(io::Error::other)? {
        if page.is_empty() {
            continue;
        }
        if !std::mem::take(&mut is_first) {
            send(Bytes::from_static(b",\n")).await?;
        }
        send(page.into()).await?;
    }
    Ok(())
}

enum Reading {
    Begin,
    After(Channel, String),
    Done,
}

fn pages(edge: &Edge, agent: AgentKey, wanted: &Wanted) -> impl Stream<Item = Result<Vec<u8>, ChannelError>> {
    stream::try_unfold(Reading::Begin, move |reading| async move {
        let (mut channel, after) = match reading {
            Reading::Begin => (Channel::open(edge, agent, &wanted.reader).await?, None),
            Reading::After(channel, after) => (channel, Some(after)),
            Reading::Done => return Ok(None),
        };
        match channel.ask(request::Message::ListExports(ListExports { filter: wanted.filter.clone(), after })).await? {
            reply::Message::ExportPage(page) => {
                Ok(Some((page.entries, page.next.map_or(Reading::Done, |next| Reading::After(channel, next)))))
            }
            _ => Err(ChannelError::Mismatch),
        }
    })
}
