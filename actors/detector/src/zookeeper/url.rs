//! Where in which ZooKeeper a cluster is.

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

use zookeeper_client::{Acl, Acls, Client};

use crate::{
    Error,
    address::{self, Address},
};

const DEFAULT_PORT: u16 = 2181;
/// A server that is starting may take a connection and never answer.
const LONGEST_SILENCE: Duration = Duration::from_secs(8);

/// `zk://[USER:PASSWORD@]HOST:PORT,.../PATH`, parsed from that or from a `file://` that holds it. Neither `Display`
/// nor `Debug` shows the credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    credentials: Option<String>,
    pub(crate) servers: Vec<Address>,
    path: String,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let rest = text.strip_prefix("zk://").ok_or("expected zk://HOST:PORT,.../PATH")?;
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(own, rest)| (Some(own), rest));
        let (servers, path) = rest.split_once('/').unwrap_or((rest, ""));
        if credentials.is_some_and(|own| !own.contains(':') || (own.contains('/') && path.is_empty())) {
            return Err("expected zk://USER:PASSWORD@HOST:PORT,.../PATH, with no @ in the path");
        }
        let path = path.trim_end_matches('/');
        let is_allowed =
            |c| !matches!(c, '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && name.chars().all(is_allowed);
        if path.len() > 1024 || !(path.is_empty() || path.split('/').all(is_name)) {
            return Err("that is no path in ZooKeeper; expected one such as /mesos");
        }
        let servers = address::list(servers, |server| Address::from_authority(server, DEFAULT_PORT))?;
        Ok(Self { credentials: credentials.map(String::from), servers, path: format!("/{path}") })
    }

    /// The path, which starts with a slash.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Opens a session in which `/` is this URL's path. It tries each server once.
    pub async fn connect(&self, session_timeout: Duration) -> Result<Client, zookeeper_client::Error> {
        // The protocol has 31 bits for milliseconds, and servers grant far less.
        let session_timeout = session_timeout.min(Duration::from_secs(86_400));
        let mut connector = Client::connector().with_session_timeout(session_timeout).with_fail_eagerly();
        connector = connector.with_connection_timeout(LONGEST_SILENCE.min(session_timeout * 2 / 5));
        if let Some(credentials) = &self.credentials {
            connector = connector.with_auth("digest", credentials.as_bytes());
        }
        let client = connector.connect(&address::joined(&self.servers)).await?;
        client.chroot(self.path.as_str()).map_err(|_| zookeeper_client::Error::BadArguments(&"invalid path"))
    }

    /// Who may use a node that clients must read: all may, and with credentials only their owner may change it.
    pub fn public_acls(&self) -> Acls<'static> {
        static GUARDED: LazyLock<Vec<Acl>> = LazyLock::new(|| [&*Acls::creator_all(), &*Acls::anyone_read()].concat());
        if self.credentials.is_some() { Acls::new(&GUARDED) } else { Acls::anyone_all() }
    }

    /// Who may use a node that is for masters alone: the owner of the credentials, or else all.
    pub fn private_acls(&self) -> Acls<'static> {
        if self.credentials.is_some() { Acls::creator_all() } else { Acls::anyone_all() }
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::parse_or_read(text, Self::parse)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let credentials = if self.credentials.is_some() { "***@" } else { "" };
        write!(f, "zk://{credentials}{}{}", address::joined(&self.servers), self.path)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
