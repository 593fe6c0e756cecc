//! Finds and reaches the leading master of a Mesolith cluster.
//!
//! ```
//! use mesolith_detector::Detector;
//!
//! let detector: Detector = "master@10.0.0.1:5050".parse()?;
//! assert_eq!(detector.to_string(), "10.0.0.1:5050");
//! # Ok::<(), mesolith_detector::Error>(())
//! ```

mod address;
mod backoff;

use std::{fmt, io, str::FromStr, time::Duration};

use tokio::{net::TcpStream, time::timeout};

use address::Address;
pub use backoff::Backoff;

/// How long a connection may take to come about, the lookup of its name included.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Why there is no master to talk to.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is no address of a master.
    #[error("{text:?}: {problem}")]
    Invalid {
        /// What was given, less any password.
        text: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// Nothing answers at the address.
    #[error("cannot reach the master at {address}: {cause}")]
    Unreachable {
        /// `host:port`.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
}

/// Knows where the leading master is.
///
/// It is parsed from `HOST:PORT`, `HOST` (port 5050), `master@IP:PORT` or `http://HOST:PORT`, with an IPv6 address
/// in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detector(Address);

impl Detector {
    /// The host name or IP address that was given, without brackets.
    pub fn host(&self) -> &str {
        &self.0.host
    }

    /// The leader's `host:port`.
    pub async fn leader(&self) -> Result<String, Error> {
        Ok(self.0.to_string())
    }

    /// A connection to the leader with Nagle's algorithm off, and the leader's `host:port`.
    pub async fn connect(&self) -> Result<(TcpStream, String), Error> {
        let address = self.leader().await?;
        match dial(&address).await {
            Ok(stream) => Ok((stream, address)),
            Err(cause) => Err(Error::Unreachable { address, cause }),
        }
    }
}

/// Connects to `host:port` within [`CONNECT_TIMEOUT`], with Nagle's algorithm off.
pub async fn dial(address: &str) -> io::Result<TcpStream> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {CONNECT_TIMEOUT:?}"));
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.map_err(silent)??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl FromStr for Detector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Address::parse(text).map(Self).map_err(|problem| Error::Invalid { text: address::printable(text), problem })
    }
}

impl fmt::Display for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    fn bound_socket() -> (TcpSocket, String) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        (socket, address)
    }

    #[tokio::test]
    async fn a_connection_has_no_delay_and_comes_with_its_address() {
        let (socket, address) = bound_socket();
        let _listener = socket.listen(1).unwrap();
        let (stream, reached) = address.parse::<Detector>().unwrap().connect().await.unwrap();
        assert!(stream.nodelay().unwrap());
        assert_eq!(reached, address);
    }

    #[tokio::test]
    async fn a_failure_to_connect_names_the_address() {
        let (_socket, address) = bound_socket();
        let error = address.parse::<Detector>().unwrap().connect().await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot reach the master at {address}: Connection refused")), "{error}");
    }
}
