//! The fetcher's settings.

/// The agent's settings for the fetcher. They reach it in its order.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Config {}
