//! Finds and reaches the leading master of a Mesolith cluster.
//!
//! ```
//! use mesolith_detector::Detector;
//!
//! let detector: Detector = "master@10.0.0.1:5050".parse()?;
//! assert_eq!(detector.to_string(), "10.0.0.1:5050");
//! # Ok::<(), mesolith_detector::Error>(())
//! ```

mod access;
mod address;
mod backoff;
mod hosts;
mod inquiry;
#[cfg(feature = "zk")]
pub mod zookeeper;

use std::{
    fmt,
    fs::File,
    future::pending,
    io::{self, Read},
    str::FromStr,
    time::Duration,
};

use mesolith_tls::Stream;
use tokio::{net::TcpStream, time::timeout};

use access::Access;
pub use access::{dial_either, dial_with, host_and_port};
use address::Address;
pub use address::without_password;
pub use backoff::Backoff;
pub use hosts::Hosts;

const LARGEST_FILE: u64 = 64 << 10;
/// How long a successor is awaited when the leader takes no connection.
const SUCCESSION: Duration = Duration::from_millis(500);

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
    /// The file that should hold the address cannot be read.
    #[error("cannot read the master's address from {path:?}: {cause}")]
    Unreadable {
        /// What followed `file://`.
        path: String,
        /// What the system said.
        cause: io::Error,
    },
    /// None of several masters is known to lead. This passes when an election ends.
    #[error("no leading master at {masters}: {cause}")]
    NoLeader {
        /// The list or the `zk://` URL, less any password.
        masters: String,
        /// What was seen instead.
        cause: String,
    },
}

/// Knows where the leading master is. Clones share what they learn, and may be used on any tokio runtime.
///
/// | It is parsed from | The leader is |
/// |---|---|
/// | `HOST:PORT`, `HOST` (port 5050), `master@IP:PORT`, `http://HOST:PORT`, `https://HOST:PORT` | That one |
/// | Several of those, with commas between | The one that says so |
/// | `zk://[USER:PASSWORD@]HOST:PORT,.../PATH` | The one that ZooKeeper names |
/// | `file://PATH` | Found as the text in that file says, which is read once |
///
/// An IPv6 address goes in brackets. One `https://` in a list stands for all. Neither `Display` nor `Debug` shows a
/// password. Two are equal if their addresses are.
#[derive(Clone, Debug)]
pub struct Detector {
    source: Source,
    access: Access,
}

impl PartialEq for Detector {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.access.is_https == other.access.is_https
    }
}

impl Eq for Detector {}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    One(Address),
    Several(Vec<Address>),
    #[cfg(feature = "zk")]
    ZooKeeper(zookeeper::Follower),
}

impl Detector {
    /// Sets the session timeout to ask ZooKeeper for, in place of 10 s. Other kinds of address need none.
    #[cfg_attr(not(feature = "zk"), allow(unused_variables))]
    pub fn with_session_timeout(self, timeout: Duration) -> Self {
        match &self.source {
            #[cfg(feature = "zk")]
            Source::ZooKeeper(old) => {
                Self { source: Source::ZooKeeper(zookeeper::Follower::new(old.url().clone(), timeout)), ..self }
            }
            _ => self,
        }
    }

    /// The host name or IP address that was given, without brackets. Of several, the first that is not loopback.
    pub fn host(&self) -> &str {
        let given = match &self.source {
            Source::One(address) => std::slice::from_ref(address),
            Source::Several(addresses) => addresses,
            #[cfg(feature = "zk")]
            Source::ZooKeeper(follower) => &follower.url().servers,
        };
        &given.iter().find(|address| !address.is_loopback()).unwrap_or(&given[0]).host
    }

    /// Whether it has one address, and so no way to learn of another leader.
    pub fn is_single(&self) -> bool {
        matches!(self.source, Source::One(_))
    }

    /// The leader's `host:port`. During an election it waits up to [`CONNECT_TIMEOUT`] for the outcome. While
    /// ZooKeeper is out of reach, it gives the last leader that was seen. Of a leader's address and name in ZooKeeper,
    /// it gives the name if only that is in its certificate.
    pub async fn leader(&self) -> Result<String, Error> {
        let found = match &self.source {
            Source::One(address) => Ok(address.clone()),
            Source::Several(addresses) => inquiry::leader(self, addresses).await,
            #[cfg(feature = "zk")]
            Source::ZooKeeper(follower) => follower.leader(self.tls().ok().flatten()).await,
        };
        found.map(|leader| leader.to_string()).map_err(|cause| Error::NoLeader { masters: self.to_string(), cause })
    }

    /// Resolves once `leader`, a `host:port`, is known not to lead. A master that hangs closes no connection, so race
    /// this against all that waits for one. With a single address it never resolves. It is cancel safe.
    pub async fn superseded(&self, leader: &str) {
        match (&self.source, Address::parse(leader)) {
            (Source::One(_), _) | (_, Err(_)) => pending().await,
            (Source::Several(addresses), Ok(leader)) => inquiry::superseded(self, addresses, &leader).await,
            #[cfg(feature = "zk")]
            (Source::ZooKeeper(follower), Ok(leader)) => follower.superseded(&leader).await,
        }
    }

    /// A connection to the leader with Nagle's algorithm off and TLS if it is on, and the leader's `host:port`.
    pub async fn open(&self) -> Result<(Stream, String), Error> {
        loop {
            let address = self.leader().await?;
            let cause = tokio::select! {
                biased;
                dialled = self.dial(&address) => match dialled {
                    Ok(stream) => return Ok((stream, address)),
                    Err(cause) => cause,
                },
                () = self.superseded(&address) => continue,
            };
            if self.is_single() || timeout(SUCCESSION, self.superseded(&address)).await.is_err() {
                return Err(Error::Unreachable { address, cause });
            }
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

/// Parses `text`, or what is in the file if it is `file://PATH`.
fn parse_or_read<T>(text: &str, parse: fn(&str) -> Result<T, &'static str>) -> Result<T, Error> {
    let mut content = String::new();
    let inner = match text.trim().strip_prefix("file://") {
        None => text,
        Some(path) => {
            let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut content));
            let small = |size| size as u64 <= LARGEST_FILE;
            read.and_then(|size| if small(size) { Ok(()) } else { Err(io::Error::other("it is larger than 64 KB")) })
                .map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
            content.trim_start_matches('\u{feff}')
        }
    };
    let shown = || without_password(text).chars().take(300).collect();
    parse(inner.trim()).map_err(|problem| Error::Invalid { text: shown(), problem })
}

impl Source {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with("zk://") {
            #[cfg(feature = "zk")]
            return zookeeper::Url::parse(text)
                .map(|url| Self::ZooKeeper(zookeeper::Follower::new(url, zookeeper::SESSION_TIMEOUT)));
            #[cfg(not(feature = "zk"))]
            return Err("ZooKeeper is not supported without the feature `zk` of mesolith-detector");
        }
        Ok(match <[_; 1]>::try_from(address::list(text, Address::parse)?) {
            Ok([address]) => Self::One(address),
            Err(addresses) => Self::Several(addresses),
        })
    }
}

impl FromStr for Detector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_or_read(text, |text| match (Source::parse(text)?, text.contains("https://")) {
            (_, true) if text.contains("http://") => Err("a list may not have both http:// and https://"),
            (source, is_https) => Ok(Self { source, access: Access::new(is_https) }),
        })
    }
}

impl fmt::Display for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.access.is_https { "https://" } else { "" })?;
        match &self.source {
            Source::One(address) => address.fmt(f),
            Source::Several(addresses) => f.write_str(&address::joined(addresses)),
            #[cfg(feature = "zk")]
            Source::ZooKeeper(follower) => follower.url().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    pub fn bound_socket() -> (TcpSocket, String) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        (socket, address)
    }

    #[tokio::test]
    async fn a_connection_has_no_delay_and_comes_with_its_address() {
        let (socket, address) = bound_socket();
        let _listener = socket.listen(1).unwrap();
        let (stream, reached) = address.parse::<Detector>().unwrap().open().await.unwrap();
        assert!(stream.tcp().nodelay().unwrap());
        assert_eq!(reached, address);
    }

    #[tokio::test]
    async fn a_failure_to_connect_names_the_address() {
        let (_socket, address) = bound_socket();
        let error = address.parse::<Detector>().unwrap().open().await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot reach the master at {address}: Connection refused")), "{error}");
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |content: &str| {
            std::fs::write(&file, content).unwrap();
            let parsed = format!("file://{}", file.path().display()).parse::<Detector>();
            parsed.map_or_else(|error| error.to_string(), |detector| detector.to_string())
        };
        assert_eq!(read("\u{feff}\r\nzk://u:p@a/mesos\r\n\r\n"), "zk://***@a:2181/mesos");
        assert_eq!(read("a:1\r\n\r\nb:2\r\n"), "a:1,b:2");
        assert!(read("").contains("expected HOST:PORT"));
        assert!(read("file:///x").contains("not supported"));
        assert!(read(&"a".repeat(70_000)).ends_with("it is larger than 64 KB"));
        let error = "file:///no/such/file".parse::<Detector>().unwrap_err().to_string();
        assert!(error.starts_with("cannot read the master's address from \"/no/such/file\": No such"), "{error}");
    }

    #[tokio::test]
    async fn a_zookeeper_that_is_down_is_named() {
        let (_socket, address) = bound_socket();
        let detector: Detector = format!("zk://u:p@{address}/m").parse().unwrap();
        let expected = format!("no leading master at zk://***@{address}/m: no ZooKeeper server answers");
        let connected = tokio::spawn(async move { detector.open().await });
        assert_eq!(connected.await.unwrap().unwrap_err().to_string(), expected);
    }
}
