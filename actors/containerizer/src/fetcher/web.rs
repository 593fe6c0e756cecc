//! What downloads and HTTP probes have in common.

use std::{error::Error, io};

use reqwest::{Client, ClientBuilder};

use crate::protocol::cause;

pub fn client_builder() -> ClientBuilder {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("mesolith/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .http1_title_case_headers()
}

/// The innermost error, as the end of a message.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| cause(io::Error::other(error.to_string())), root_cause)
}
