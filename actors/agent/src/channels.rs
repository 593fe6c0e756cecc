//! The agent's end of channels: it dials one when the master asks, and answers the requests on it.

use std::{error::Error, sync::Arc, time::Duration};

use actix::ArbiterHandle;
use actix_web::{
    ResponseError,
    body::{BodySize, MessageBody},
    http::header::{CONTENT_LENGTH, HeaderMap},
    web::Bytes,
};
use futures::{StreamExt, stream::LocalBoxStream};
use mesolith_access::{Caller, Realm};
use mesolith_runtime::{
    http::{self, Refusal},
    link,
};
use mesolith_stats::Filter;
use mesolith_wire::channel::{
    ExportFilter, ExportPage, Header, PagePart, ReadPage, Reader, Reply, Request, reply, request,
};
use tokio::{sync::Semaphore, time::timeout};
use tracing::{debug, warn};

use crate::{dialer::Master, http::Edge};

const MOST_CHANNELS: usize = 64;
/// Longer than the master waits for a reader that stalls.
const PATIENCE: Duration = Duration::from_secs(60);
/// A part of a page is sent once it has this size.
const PART: usize = 256 << 10;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Opens channels, on another thread than the agent's actor.
pub(crate) struct Channels {
    edge: Edge,
    thread: ArbiterHandle,
    room: Arc<Semaphore>,
}

impl Channels {
    pub fn new(edge: Edge, thread: ArbiterHandle) -> Self {
        Self { edge, thread, room: Arc::new(Semaphore::new(MOST_CHANNELS)) }
    }

    /// Dials `path` on the master. One that cannot be opened is the master's to give up on.
    pub fn open(&self, master: &Master, path: &str) {
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            return warn!("the master asks for a channel while {MOST_CHANNELS} are open");
        };
        let (edge, master, path) = (self.edge.clone(), master.clone(), path.to_owned());
        self.thread.spawn_fn(move || {
            actix::spawn(async move {
                if let Err(cause) = (Channel { edge, page: None }).serve(&master, &path).await {
                    debug!(%cause, "a channel to the master has failed");
                }
                drop(place);
            });
        });
    }
}

struct Channel {
    edge: Edge,
    /// The rest of the page that is being read.
    page: Option<LocalBoxStream<'static, Outcome<Bytes>>>,
}

impl Channel {
    async fn serve(mut self, master: &Master, path: &str) -> Outcome<()> {
        let (stream, credential) = (master.dial().await?, self.edge.config.credential.get());
        let credential = credential.filter(|_| master.is_trusted());
        let (replies, mut requests) =
            link::dial::<Request, Reply>(stream, &master.host, path, credential.as_ref()).await?;
        while let Ok(batch) = timeout(PATIENCE, requests.next()).await? {
            for request in batch {
                let reply = timeout(PATIENCE, self.answer(request)).await?;
                let reply = reply.unwrap_or_else(|fault| reply::Message::Refusal(fault.to_string()));
                replies.send(&Reply { message: Some(reply) });
            }
        }
        Ok(())
    }

    async fn answer(&mut self, request: Request) -> Outcome<reply::Message> {
        let filter = |ExportFilter { framework_id, executor_id, task_id }| {
            self.admit(request.reader.as_ref()).map(|reader| Filter { framework_id, executor_id, task_id, reader })
        };
        let stats = &self.edge.stats;
        match request.message.ok_or("this request is not supported")? {
            request::Message::CountExports(wanted) => {
                Ok(reply::Message::ExportCount(stats.summary(filter(wanted)?).await?.entries as u64))
            }
            request::Message::ListExports(list) => {
                let page = stats.list(filter(list.filter)?, list.after.map(|after| after.parse()).transpose()?).await?;
                let next = page.next.map(|next| next.to_string());
                Ok(reply::Message::ExportPage(ExportPage { entries: page.text, next }))
            }
            request::Message::ReadPage(ReadPage { target, headers }) => {
                let part = match target {
                    Some(target) => self.begin_page(&target, headers, request.reader).await?,
                    None => PagePart::default(),
                };
                self.fill(part).await.map(reply::Message::PagePart)
            }
        }
    }

    /// The master vouches for the principal. Its ACLs bind the reader as well as the agent's.
    fn admit(&self, reader: Option<&Reader>) -> Result<Caller, Refusal> {
        let guard = &self.edge.config.gate.guard;
        let caller = guard.caller(reader.and_then(|own| own.principal.as_deref()));
        if caller.principal().is_none() && guard.is_closed(Realm::ReadOnly) {
            let cause = "the agent has --authenticate_http_readonly, and the master has authenticated nobody";
            return Err(caller.refuse(format_args!("read through the master: {cause}")).into());
        }
        let Some(rights) = reader.and_then(|own| own.rights.as_deref()) else { return Ok(caller) };
        let unreadable = |fault| caller.refuse(format_args!("read through a master with these ACLs: {fault}"));
        Ok(caller.clone().bound_by(rights).map_err(unreadable)?)
    }

    /// Returns the first part, without data.
    async fn begin_page(&mut self, target: &str, headers: Vec<Header>, reader: Option<Reader>) -> Outcome<PagePart> {
        let mut given = HeaderMap::new();
        for Header { name, value } in headers {
            given.append(name.try_into()?, value.try_into()?);
        }
        let response = match self.admit(reader.as_ref()) {
            Ok(caller) => self.edge.page(target.parse()?, given, caller).await,
            Err(refusal) => refusal.error_response(),
        };
        let (mut head, body) = response.into_parts();
        if let BodySize::Sized(length) = body.size() {
            head.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        self.page = Some(http::parts(body).boxed_local());
        let headers = head
            .headers()
            .iter()
            .map(|(name, value)| Header { name: name.to_string(), value: value.as_bytes().into() });
        Ok(PagePart { status: Some(head.status().as_u16().into()), headers: headers.collect(), ..PagePart::default() })
    }

    async fn fill(&mut self, mut part: PagePart) -> Outcome<PagePart> {
        let mut page = self.page.take().ok_or("no page is being read")?;
        while part.data.len() < PART {
            let Some(bytes) = page.next().await else { return Ok(PagePart { is_last: true, ..part }) };
            part.data.extend_from_slice(&bytes?);
        }
        self.page = Some(page);
        Ok(part)
    }
}
