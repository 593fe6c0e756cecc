//! Keeps a provider subscribed, and passes its events on.

use std::{convert::Infallible, io, time::Duration};

use mesolith_detector::{Backoff, dial};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    Error,
    http::{Endpoint, Opened, Subscription},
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
    pub info: v1::ResourceProviderInfo,
    pub notices: mpsc::Sender<Notice>,
}

impl Session {
    pub async fn run(mut self) {
        let (mut backoff, mut has_complained) = (Backoff::new(LONGEST_PAUSE), false);
        let end = loop {
            let since = Instant::now();
            let Err(error) = self.converse(&mut has_complained).await;
            if !matches!(error, Error::Unanswered { .. } | Error::Refused { status: 429 | 500 | 502.., .. }) {
                break error;
            }
            if !std::mem::replace(&mut has_complained, true) {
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
    async fn converse(&mut self, has_complained: &mut bool) -> Result<Infallible, Error> {
        let agent = self.agent.clone();
        let unanswered = |cause| Error::Unanswered { address: agent.clone(), cause };
        let subscribe = Some(call::Subscribe { resource_provider_info: self.info.clone() });
        let call = Call { r#type: Some(call::Type::Subscribe.into()), subscribe, ..Default::default() };
        let (socket, endpoint) = (dial(&agent).await.map_err(unanswered)?, Endpoint::new(&agent, PATH));
        let (mut stream, head, first) = match Subscription::open::<Event>(socket, &endpoint.post(&call)).await {
            Ok(Opened::Stream(stream, head, first)) => (stream, head, first),
            Ok(Opened::Refused(reply)) => return Err(reply.refusal(&agent, "SUBSCRIBE")),
            Err(cause) => return Err(unanswered(cause)),
        };
        let (Some(subscribed), Some(stream_id)) = (first.subscribed, head.header("Mesos-Stream-Id")) else {
            return Err(unanswered(io::Error::other("its stream lacks SUBSCRIBED or a Mesos-Stream-Id")));
        };
        let (line, mut broken, _) = Line::open(endpoint, stream_id);
        (self.info.id, *has_complained) = (Some(subscribed.provider_id.clone()), false);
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
