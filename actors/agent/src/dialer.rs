//! Keeps a link to the master: dials, listens, and dials again when it breaks.

use std::time::Duration;

use actix::Addr;
use mesolith_detector::{Backoff, Detector};
use mesolith_runtime::link;
use mesolith_wire::link::{ToAgent, ToMaster, to_agent::Message};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::{
    actor::{AgentActor, Input},
    channels::Channels,
};

/// How long a master may take to answer a registration. After that, it says how long a silence may last.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn keep_linked(
    detector: Detector,
    longest_delay: Duration,
    agent: Addr<AgentActor>,
    channels: Channels,
) {
    let (mut backoff, mut last_cause) = (Backoff::new(longest_delay), String::new());
    loop {
        let (was_admitted, cause) = match dial(&detector).await {
            Ok((reports, orders)) => {
                agent.do_send(Input::LinkOpened(reports));
                let outcome = listen(orders, &agent, |path| channels.open(&detector, path)).await;
                agent.do_send(Input::LinkClosed);
                outcome
            }
            Err(cause) => (false, cause),
        };
        if was_admitted {
            backoff.reset();
        }
        if was_admitted || cause != last_cause {
            warn!(master = %detector, cause, "no link to the master; dialling until there is one");
        } else {
            debug!(master = %detector, cause, "still no link to the master");
        }
        last_cause = cause;
        sleep(backoff.next_delay()).await;
    }
}

async fn dial(detector: &Detector) -> Result<(link::Sender<ToMaster>, link::Receiver<ToAgent>), String> {
    let (socket, host) = detector.connect().await.map_err(|fault| fault.to_string())?;
    link::dial(socket, &host, mesolith_model::link::PATH).await.map_err(|fault| fault.to_string())
}

/// Returns whether the master admitted the agent, and why the link has ended.
async fn listen(
    mut orders: link::Receiver<ToAgent>,
    agent: &Addr<AgentActor>,
    open_channel: impl Fn(&str),
) -> (bool, String) {
    let mut patience = None;
    loop {
        let limit = patience.unwrap_or(FIRST_PATIENCE);
        let batch = match timeout(limit, orders.next()).await {
            Ok(Ok(batch)) => batch,
            Ok(Err(cause)) => return (patience.is_some(), cause.to_string()),
            Err(_) => return (patience.is_some(), format!("the master has been silent for {limit:?}")),
        };
        for order in &batch {
            match &order.message {
                Some(Message::Registered(own)) => patience = Some(Duration::from_nanos(own.patience_nanoseconds)),
                Some(Message::OpenChannel(own)) => open_channel(&own.path),
                Some(Message::Refused(own)) => {
                    return (false, format!("the master refuses this agent: {}", own.reason));
                }
                _ => {}
            }
        }
        // Waiting for the actor leaves a flood in the master's socket, and not in the mailbox.
        _ = agent.send(Input::Orders(batch)).await;
    }
}
