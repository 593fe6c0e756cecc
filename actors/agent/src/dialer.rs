//! Keeps a link to the leading master: dials, listens, and dials again when it breaks or another master leads.

use std::{io, time::Duration};

use actix::Addr;
use mesolith_access::{Credential, OwnCredential};
use mesolith_detector::{Backoff, Detector};
use mesolith_model::quoted;
use mesolith_runtime::link;
use mesolith_tls::Stream;
use mesolith_wire::link::{ToAgent, to_agent::Message};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use crate::{
    actor::{AgentActor, Input, Status},
    channels::Channels,
};

/// How long a master may take to answer a registration. After that, it says how long a silence may last.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Dialer {
    pub detector: Detector,
    pub credential: OwnCredential,
    pub agent: Addr<AgentActor>,
    pub status: watch::Receiver<Status>,
    pub channels: Channels,
}

/// The master that the agent has reached.
#[derive(Clone)]
pub(crate) struct Master {
    detector: Detector,
    /// Its `host:port`.
    pub host: String,
}

impl Master {
    pub async fn dial(&self) -> io::Result<Stream> {
        self.detector.dial(&self.host).await
    }

    /// Whether it may see the credential.
    pub fn is_trusted(&self) -> bool {
        self.detector.trusts(&self.host)
    }
}

/// Why there is no link.
struct Break {
    cause: String,
    /// The next attempt may well succeed, so it comes at once.
    is_hopeful: bool,
}

impl Break {
    fn failure(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_hopeful: false }
    }
}

impl Dialer {
    /// Ends when the agent leaves the cluster.
    pub async fn keep_linked(self, longest_delay: Duration) {
        let (mut backoff, mut last_cause) = (Backoff::new(longest_delay), String::new());
        while self.status.borrow().departure.is_none() {
            let Break { cause, is_hopeful } = self.attempt().await;
            self.agent.do_send(Input::LinkClosed);
            if is_hopeful {
                backoff.reset();
            }
            if self.status.borrow().departure.is_none() && (is_hopeful || cause != last_cause) {
                warn!(master = %self.detector, cause, "no link to the master; dialling until there is one");
            } else {
                debug!(master = %self.detector, cause, "still no link to the master");
            }
            last_cause = cause;
            sleep(backoff.next_delay()).await;
        }
    }

    async fn attempt(&self) -> Break {
        let (stream, host) = match self.detector.open().await {
            Ok(connection) => connection,
            Err(fault) => return Break::failure(fault),
        };
        tokio::select! {
            outcome = self.follow(stream, host.clone()) => outcome.unwrap_or_else(Break::failure),
            () = self.detector.superseded(&host) => Break { cause: format!("{host} leads no more"), is_hopeful: true },
        }
    }

    /// A standby names the leader.
    async fn follow(&self, stream: Stream, host: String) -> Result<Break, link::Error> {
        let (mut master, credential) = (Master { detector: self.detector.clone(), host }, self.credential.get());
        let greet = async |master: &Master, stream| {
            let shown = credential.as_ref().filter(|_| master.is_trusted());
            link::dial(stream, &master.host, mesolith_model::link::PATH, shown).await
        };
        let mut outcome = greet(&master, stream).await;
        if let Err(link::Error::Redirected(leader)) = outcome {
            master.host = leader;
            outcome = greet(&master, master.dial().await?).await;
        }
        let (reports, orders) = match outcome {
            Err(link::Error::Refused { status: 401, .. }) => {
                return Ok(self.unauthenticated(&master, credential).await);
            }
            outcome => outcome?,
        };
        self.agent.do_send(Input::LinkOpened(reports));
        Ok(self.listen(orders, &master).await)
    }

    /// A credential that was shown and refused ends the agent, as it does in Mesos.
    async fn unauthenticated(&self, master: &Master, credential: Option<Credential>) -> Break {
        let host = &master.host;
        let Some(credential) = credential else {
            return Break::failure("the master admits only agents that authenticate: start this one with --credential");
        };
        if !master.is_trusted() {
            return Break::failure(format!(
                "the leader {host} asks for the credential, which follows no redirect without TLS: name all masters \
                 in --master"
            ));
        }
        if self.credential.get().map(|own| own.to_basic()) != Some(credential.to_basic()) {
            return Break {
                cause: "the master has refused a credential that was replaced since".into(),
                is_hopeful: true,
            };
        }
        let principal = quoted(credential.principal());
        self.agent.do_send(Input::TurnedAway(format!(
            "the master at {host} has refused the authentication of {principal}: check --credential against its \
             --credentials"
        )));
        std::future::pending().await
    }

    async fn listen(&self, mut orders: link::Receiver<ToAgent>, master: &Master) -> Break {
        let mut patience = None;
        loop {
            let (limit, is_hopeful) = (patience.unwrap_or(FIRST_PATIENCE), patience.is_some());
            let batch = match timeout(limit, orders.next()).await {
                Ok(Ok(batch)) => batch,
                Ok(Err(link::Error::Closed)) => return Break::failure("the agent has dropped the link"),
                Ok(Err(cause)) => return Break { cause: cause.to_string(), is_hopeful },
                Err(_) => return Break { cause: format!("the master has been silent for {limit:?}"), is_hopeful },
            };
            for order in &batch {
                match &order.message {
                    Some(Message::Registered(own)) => patience = Some(Duration::from_nanos(own.patience_nanoseconds)),
                    Some(Message::OpenChannel(own)) => self.channels.open(master, &own.path),
                    Some(Message::Refused(own)) => {
                        return Break::failure(format!("the master refuses this agent: {}", own.reason));
                    }
                    _ => {}
                }
            }
            // Waiting for the actor leaves a flood in the master's socket, and not in the mailbox.
            _ = self.agent.send(Input::Orders(batch)).await;
        }
    }
}
