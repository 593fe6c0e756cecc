//! The v0 protocol of libmesos, as an adapter at the edge of master and agent.
//!
//! Each party has a [`Pid`] and listens there. A [`Message`] is a one-way `POST /NAME/TYPE`, which a route reads as a
//! [`Letter`]. Any answer is a new message, which goes to a [`Peer`] over a connection that the [`Post`] dials.

mod connection;
mod executors;
mod letter;
pub mod messages;
mod networks;
mod peer;
mod pid;
mod post;
pub mod schedulers;

pub use executors::{Executors, Host};
pub use letter::{Letter, ROUTE, is_message, sender};
pub use messages::Message;
pub use networks::{Networks, is_of_this_host};
pub use peer::{Break, Peer};
pub use pid::Pid;
pub use post::Post;

/// The flags that master and agent share.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `--libprocess`.
    pub is_on: bool,
    /// `--libprocess_networks`.
    pub networks: Networks,
    /// What a daemon with TLS dials with. A driver's certificate must be for the IP address in its pid.
    pub tls: Option<mesolith_tls::Client>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { is_on: true, networks: Networks::default(), tls: None }
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(12);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
