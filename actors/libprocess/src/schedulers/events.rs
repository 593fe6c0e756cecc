//! Turns the events of a subscription into a driver's messages.

use std::net::SocketAddr;

use mesolith_wire::v1::{
    self,
    scheduler::{Event, event},
};

use super::Config;
use crate::{Peer, Pid, messages::*};

/// Greets a driver. It is "registered again" only by a master that has known it at this pid.
pub(super) fn welcome(peer: &Peer, subscribed: &event::Subscribed, is_again: bool) {
    let (framework_id, master_info) =
        (subscribed.framework_id.clone(), subscribed.master_info.clone().unwrap_or_default());
    match is_again {
        true => peer.send(&FrameworkReregisteredMessage { framework_id, master_info }),
        false => peer.send(&FrameworkRegisteredMessage { framework_id, master_info }),
    }
}

/// Drivers know no heartbeats, inverse offers or statuses of operations.
pub(super) fn send(peer: &Peer, event: Event, framework: &v1::FrameworkId, config: &Config) {
    let framework_id = framework.clone();
    if let Some(event::Update { status }) = event.update {
        peer.send(&update(status, framework_id, &config.pid));
    } else if let Some(event::Offers { offers }) = event.offers {
        // An agent cannot tell who sends it a framework's message, so in a closed cluster the master takes those.
        let relay =
            |offer| agent_of(offer).filter(|_| !config.relays_all_messages).unwrap_or_else(|| config.pid.clone());
        let pids = offers.iter().map(|offer| relay(offer).to_string()).collect();
        peer.send(&ResourceOffersMessage { offers, pids });
    } else if let Some(event::Rescind { offer_id }) = event.rescind {
        peer.send(&RescindResourceOfferMessage { offer_id });
    } else if let Some(event::Message { agent_id: slave_id, executor_id, data }) = event.message {
        peer.send(&ExecutorToFrameworkMessage { slave_id, framework_id, executor_id, data });
    } else if let Some(event::Failure { agent_id: Some(slave_id), executor_id, status }) = event.failure {
        let status = status.unwrap_or(-1);
        match executor_id {
            Some(executor_id) => peer.send(&ExitedExecutorMessage { slave_id, framework_id, executor_id, status }),
            None => peer.send(&LostSlaveMessage { slave_id }),
        }
    } else if let Some(event::Error { message }) = event.error {
        peer.send(&FrameworkErrorMessage { message });
    }
}

/// A driver acknowledges an update that has a uuid or a pid, and shows its scheduler the uuid only if it has both.
fn update(status: v1::TaskStatus, framework_id: v1::FrameworkId, own: &Pid) -> StatusUpdateMessage {
    let pid = status.uuid.is_some().then(|| own.to_string());
    let update = StatusUpdate {
        framework_id,
        executor_id: status.executor_id.clone(),
        slave_id: status.agent_id.clone(),
        timestamp: status.timestamp(),
        uuid: status.uuid.clone(),
        latest_state: None,
        status,
    };
    StatusUpdateMessage { update, pid }
}

fn agent_of(offer: &v1::Offer) -> Option<Pid> {
    let address = &offer.url.as_ref()?.address;
    Some(Pid::agent(SocketAddr::new(address.ip().parse().ok()?, address.port.try_into().ok()?)))
}
