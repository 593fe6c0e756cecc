//! The HTTP server of master and agent: actix-web, made to suit Mesos's clients.
//!
//! A request passes `connection` (the socket, one request at a time), `exchange` (the path, the headers and the
//! unread body) and then its route, which reads it with [`read_call`] and answers through a [`Reply`].

mod accept;
mod call;
pub(crate) mod connection;
mod documents;
mod events;
pub(crate) mod exchange;
mod path;
mod refusal;
mod reply;
mod server;
mod splitter;
mod standard;

pub use call::{read_body, read_call};
pub use documents::{json, metrics_snapshot, prometheus, render};
pub use events::EventSender;
pub use refusal::Refusal;
pub use reply::Reply;
pub use server::{Options, Server, serve};
pub use standard::add_standard_routes;
