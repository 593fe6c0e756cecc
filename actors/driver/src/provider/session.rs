//! Keeps a provider subscribed, and passes its events on.

use std::{convert::Infallible, io, time::Duration};

use mesolith_detector::Backoff;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    Access, Error,
    http::{Endpoint, Opened, Peer, Subscription},
    line::Line,
    v1::{
        self,
        resource_provider::{Call, Event, call, event},
    },
};

const PATH: &str = "/api/v1/resource_provider";
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) enum Notice {
    Subscribed(v1::ResourceProviderId, Line),
    Event(Box<Event>),
    Disconnected(String),
    Ended(Error),
}

pub(super) struct Session {
    pub agent: String,
    pub access: Access,
    pub info: v1::ResourceProviderInfo,
    pub notices: mpsc::Sender<Notice>,
}

/// What the provider has heard of.
#[derive(Default)]
struct Told {
    subscription: bool,
    /// This and the next are told once between two subscriptions.
    loss: bool,
    tls_fault: bool,
}

impl Session {
    pub async fn run(mut self) {
        let (mut backoff, mut told) = (Backoff::new(LONGEST_PAUSE), Told::default());
        let end = loop {
            let since = Instant::now();
            let Err(error) = self.converse(&mut told).await;
            let may_pass = matches!(error, Error::Unanswered { .. } | Error::Refused { status: 429 | 500 | 502.., .. });
            if !may_pass || (error.is_tls_fault() && !told.subscription) {
                break error;
            }
            if !std::mem::replace(if error.is_tls_fault() { &mut told.tls_fault } else { &mut told.loss }, true) {
                let _ = self.notices.send(Notice::Disconnected(error.to_string())).await;
            }
            if since.elapsed() > LONGEST_PAUSE {
                backoff.reset();
            }
            sleep(backoff.next_delay()).await;
        };
        let _ = self.notices.send(Notice::Ended(end)).await;
    }

    /// One subscription, from dialling to its end.
    async fn converse(&mut self, told: &mut Told) -> Result<Infallible, Error> {
        let agent = self.agent.clone();
        let unanswered = |cause| Error::Unanswered { address: agent.clone(), cause };
        let subscribe = Some(call::Subscribe { resource_provider_info: self.info.clone() });
        let call = Call { r#type: Some(call::Type::Subscribe.into()), subscribe, ..Default::default() };
        let endpoint = Endpoint::new(Peer::new(&agent, self.access.tls.clone()), PATH, self.access.authorization());
        let socket = endpoint.peer.dial().await.map_err(unanswered)?;
        let (mut stream, head, first) = match Subscription::open::<Event>(socket, &endpoint.post(&call)).await {
            Ok(Opened::Stream(stream, head, first)) => (stream, head, first),
            Ok(Opened::Refused(reply)) => {
                return Err(reply.refusal(&agent, "SUBSCRIBE").advised(|| self.access.advice()));
            }
            Err(cause) => return Err(unanswered(cause)),
        };
        let (Some(subscribed), Some(stream_id)) = (first.subscribed, head.header("Mesos-Stream-Id")) else {
            return Err(unanswered(io::Error::other("its stream lacks SUBSCRIBED or a Mesos-Stream-Id")));
        };
        let (line, mut broken, _) = Line::open(endpoint, stream_id);
        self.info.id = Some(subscribed.provider_id.clone());
        *told = Told { subscription: true, ..Told::default() };
        let _ = self.notices.send(Notice::Subscribed(subscribed.provider_id, line)).await;
        loop {
            let event: Event = tokio::select! {
                biased;
                event = stream.next() => event.map_err(unanswered)?,
                Some(reason) = broken.recv() => return Err(unanswered(io::Error::other(reason))),
            };
            if event.r#type() == event::Type::Teardown {
                return Err(Error::Ended("an operator has marked the provider gone".into()));
            }
            let _ = self.notices.send(Notice::Event(event.into())).await;
        }
    }
}
