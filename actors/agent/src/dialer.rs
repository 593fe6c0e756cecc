//! Keeps a link to the leading master: dials, listens, and dials again when it breaks or another master leads.

use std::time::Duration;

use actix::Addr;
use mesolith_detector::{Backoff, Detector};
use mesolith_runtime::link;
use mesolith_wire::link::{ToAgent, to_agent::Message};
use tokio::{
    net::TcpStream,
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
    pub agent: Addr<AgentActor>,
    pub status: watch::Receiver<Status>,
    pub channels: Channels,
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
        let (socket, host) = match self.detector.connect().await {
            Ok(connection) => connection,
            Err(fault) => return Break::failure(fault),
        };
        tokio::select! {
            outcome = self.follow(socket, host.clone()) => outcome.unwrap_or_else(Break::failure),
            () = self.detector.superseded(&host) => Break { cause: format!("{host} leads no more"), is_hopeful: true },
        }
    }

    /// A standby names the leader.
    async fn follow(&self, socket: TcpStream, mut host: String) -> Result<Break, link::Error> {
        let path = mesolith_model::link::PATH;
        let (reports, orders) = match link::dial(socket, &host, path).await {
            Err(link::Error::Redirected(leader)) => {
                host = leader;
                link::dial(mesolith_detector::dial(&host).await?, &host, path).await?
            }
            outcome => outcome?,
        };
        let Ok(master) = host.parse() else { return Ok(Break::failure(format!("{host:?} is no address"))) };
        self.agent.do_send(Input::LinkOpened(reports));
        Ok(self.listen(orders, &master).await)
    }

    async fn listen(&self, mut orders: link::Receiver<ToAgent>, master: &Detector) -> Break {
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
