//! The fields of a scheduler's events that the emulation reads. The whole messages cost much more to decode.

use mesolith_wire::v1::{self, scheduler::event};
use prost::Message;

#[derive(Message)]
pub struct Event {
    #[prost(message, optional, boxed, tag = "2")]
    pub subscribed: Option<Box<event::Subscribed>>,
    #[prost(message, optional, tag = "3")]
    pub offers: Option<OfferList>,
    #[prost(message, optional, tag = "4")]
    pub rescind: Option<event::Rescind>,
    #[prost(message, optional, tag = "5")]
    pub update: Option<Update>,
    #[prost(message, optional, tag = "8")]
    pub error: Option<event::Error>,
}

#[derive(Message)]
pub struct OfferList {
    #[prost(message, repeated, tag = "1")]
    pub offers: Vec<Offer>,
}

#[derive(Message)]
pub struct Offer {
    #[prost(message, required, tag = "1")]
    pub id: v1::OfferId,
    #[prost(message, required, tag = "3")]
    pub agent_id: v1::AgentId,
    #[prost(message, repeated, tag = "5")]
    pub resources: Vec<Resource>,
}

#[derive(Message)]
pub struct Resource {
    #[prost(string, required, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub scalar: Option<v1::value::Scalar>,
}

#[derive(Message)]
pub struct Update {
    #[prost(message, required, tag = "1")]
    pub status: Status,
}

#[derive(Message)]
pub struct Status {
    #[prost(message, required, tag = "1")]
    pub task_id: v1::TaskId,
    #[prost(enumeration = "v1::TaskState", required, tag = "2")]
    pub state: i32,
    #[prost(string, optional, tag = "4")]
    pub message: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub agent_id: Option<v1::AgentId>,
    #[prost(enumeration = "v1::task_status::Reason", optional, tag = "10")]
    pub reason: Option<i32>,
    #[prost(bytes = "vec", optional, tag = "11")]
    pub uuid: Option<Vec<u8>>,
}
