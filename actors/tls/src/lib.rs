//! TLS for daemons and clients. Certificates are always verified.
//!
//! [`Settings`] name the files. A [`Client`] or a [`Server`] reads them, and turns a TCP connection into a [`Stream`].
//!
//! ```no_run
//! # async fn dial() -> Result<(), Box<dyn std::error::Error>> {
//! let socket = tokio::net::TcpStream::connect("master.example:5050").await?;
//! let stream = match mesolith_tls::Client::from_env()? {
//!     Some(client) => client.secure(socket, "master.example").await?,
//!     None => socket.into(),
//! };
//! # Ok(()) }
//! ```

mod client;
mod explain;
mod files;
mod server;
mod settings;
mod stream;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(test)]
mod tests;
mod trust;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use self::{
    client::Client,
    explain::explain,
    server::{Rejected, Server},
    settings::{Settings, Versions},
    stream::Stream,
};

/// A setting or a file that cannot be used. The text names it, and never quotes a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    Arc::new(rustls::crypto::ring::default_provider())
}
