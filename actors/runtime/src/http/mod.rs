//! The HTTP server of master and agent: actix-web, made to suit Mesos's clients.
//!
//! A new connection is counted in `peers`, shakes hands in `entrance` if TLS is on, and stays under a `vigil`.
//! A request passes `connection` (the socket, one request at a time), `exchange` (the path, the headers, the unread
//! body and gzip), the daemon's [`Endpoints`] and its [`Gate`]. Its route reads it with [`read_call`] and answers
//! through a [`Reply`], or serves a [`document`].

mod accept;
mod attached;
mod browsers;
mod call;
pub(crate) mod connection;
mod daemon;
mod documents;
mod endpoints;
mod entrance;
mod events;
pub(crate) mod exchange;
mod fields;
mod files;
mod form;
mod gate;
mod gzip;
mod line;
pub mod listed;
mod operator;
mod output;
mod path;
mod peers;
mod pipeline;
mod ration;
mod receiver;
mod records;
mod refusal;
mod reply;
mod server;
mod splitter;
mod standard;
mod tasks;
mod vigil;

pub use attached::Sandbox;
pub use browsers::Browsers;
pub use call::{read_body, read_call};
pub use daemon::Daemon;
pub use documents::{Messages, document, json, metrics_snapshot, prometheus, render, scrape};
pub use endpoints::{Endpoint, Endpoints};
pub use events::EventSender;
pub use fields::{Field, Fields};
pub use form::Form;
pub use gate::{Gate, Who, caller};
pub use line::{Keep, Line};
pub use operator::{answer_shared_call, argument, is_shared_call};
pub use output::{Output, parts};
pub use peers::PeerBounds;
pub use pipeline::{Outcome, Pipeline};
pub use ration::warn_of_stranger;
pub use receiver::EventReceiver;
pub use records::{RecordFormat, RecordReader, while_connected};
pub use refusal::Refusal;
pub use reply::Reply;
pub use server::{Options, Server, serve};
#[doc(hidden)]
pub use splitter::split_requests;
pub use standard::{add_standard_routes, version};
pub use tasks::Tasks;
