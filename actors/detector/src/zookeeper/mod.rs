//! The election as Mesos's clients know it: each master has an ephemeral node `json.info_NNNNNNNNNN` that holds its
//! MasterInfo as JSON, and the lowest number leads.

mod follower;
mod url;

use std::time::Duration;

use serde_json::Value;
pub use zookeeper_client as client;
use zookeeper_client::{Client, Error, OneshotWatcher};

pub(crate) use self::follower::Follower;
pub use self::url::Url;
use crate::address::Address;

/// What the name of a candidate's node starts with.
pub const CANDIDATE: &str = "json.info_";
/// The session timeout that is asked for if none is given.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

/// The names of the candidates' nodes, the leader's first, and a watch that fires when they change. `client` is from
/// [`Url::connect`], and the path need not exist yet.
pub async fn candidates(client: &Client) -> Result<(Vec<String>, OneshotWatcher), Error> {
    loop {
        match client.list_and_watch_children("/").await {
            Ok((mut names, watch)) => {
                names.retain(|name| number(name).is_some());
                names.sort_by_key(|name| number(name));
                return Ok((names, watch));
            }
            Err(Error::NoNode) => {
                if let (None, watch) = client.check_and_watch_stat("/").await? {
                    return Ok((Vec::new(), watch));
                }
            }
            Err(other) => return Err(other),
        }
    }
}

fn number(name: &str) -> Option<u64> {
    name.strip_prefix(CANDIDATE)?.parse().ok()
}

/// What a master's node says of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    id: String,
    by_ip: Address,
    by_name: Address,
}

impl Candidate {
    /// Reads the data of a node. None if it is no MasterInfo.
    pub fn read(data: &[u8]) -> Option<Self> {
        let info: Value = serde_json::from_slice(data).ok()?;
        let at = |host: &Value| {
            let (host, port) = (host.as_str()?, info["address"]["port"].as_u64()?);
            let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            Address::parse(&authority).ok()
        };
        let by_name = at(&info["address"]["hostname"]);
        let by_ip = at(&info["address"]["ip"]).or_else(|| Address::parse(info["pid"].as_str()?).ok());
        let by_ip = by_ip.or(by_name.clone())?;
        Some(Self { id: info["id"].as_str()?.into(), by_name: by_name.unwrap_or(by_ip.clone()), by_ip })
    }

    /// The master's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its `ip:port`.
    pub fn address(&self) -> String {
        self.by_ip.to_string()
    }

    /// Its `hostname:port`, which redirects use.
    pub fn authority(&self) -> String {
        self.by_name.to_string()
    }
}

/// Says what an error of ZooKeeper means to someone who gave a URL.
pub fn explain(error: &Error) -> String {
    match error {
        Error::NoHosts | Error::Timeout => "no ZooKeeper server answers".into(),
        Error::ConnectionLoss => "the connection to ZooKeeper broke".into(),
        Error::SessionExpired => "the session with ZooKeeper has expired".into(),
        Error::NoAuth | Error::AuthFailed => "ZooKeeper denies access; check the USER:PASSWORD in the URL".into(),
        other => format!("ZooKeeper: {other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_gives_addresses_in_the_forms_of_all_versions_of_mesos() {
        let read = |json: &str| Candidate::read(json.as_bytes()).map(|own| (own.address(), own.authority()));
        let pair = |ip: &str, name: &str| Some((ip.to_owned(), name.to_owned()));
        assert_eq!(read(r#"{"id":"a","address":{"ip":"::1","hostname":"m","port":7}}"#), pair("[::1]:7", "m:7"));
        assert_eq!(read(r#"{"id":"a","address":{"hostname":"m","port":7}}"#), pair("m:7", "m:7"));
        assert_eq!(read(r#"{"id":"a","pid":"master@10.0.0.1:7"}"#), pair("10.0.0.1:7", "10.0.0.1:7"));
        for bad in ["", "[]", r#"{"id":"a"}"#, r#"{"id":"a","address":{"hostname":"m\r\nx","port":7}}"#] {
            assert_eq!(read(bad), None);
        }
    }
}
