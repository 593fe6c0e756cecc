//! The agent's settings for Docker.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde_json::Value;

use super::Logins;

/// The agent's settings for Docker.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where the daemon listens.
    pub socket: PathBuf,
    /// Whether DOCKER containers may run.
    pub runs_docker: bool,
    /// Whether MESOS containers and plain processes may run.
    pub runs_mesos: bool,
    /// Whether a MESOS container may have an image.
    pub provides_images: bool,
    /// The host of the registry for those images whose names have none, in place of the daemon's choice.
    pub registry: Option<String>,
    /// The credentials for tasks that bring none.
    pub logins: Logins,
    /// Where the sandbox appears in a container.
    pub sandbox_directory: String,
    /// The name servers of containers that name none.
    pub dns: Dns,
    /// How long a pull may go without progress.
    pub pull_stall_timeout: Duration,
    /// How long a container that has ended is kept.
    pub remove_delay: Duration,
    /// The least time between SIGTERM and SIGKILL for a task without a kill policy.
    pub stop_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            socket: "/var/run/docker.sock".into(),
            runs_docker: true,
            runs_mesos: true,
            provides_images: true,
            registry: None,
            logins: Logins::default(),
            sandbox_directory: "/mnt/mesos/sandbox".into(),
            dns: Dns::default(),
            pull_stall_timeout: Duration::from_secs(300),
            remove_delay: Duration::ZERO,
            stop_timeout: Duration::ZERO,
        }
    }
}

/// Settings of the resolver, as parameters of `docker run`, by the name of a network. `None` is any user network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dns(BTreeMap<Option<String>, Vec<(&'static str, String)>>);

impl Dns {
    /// Reads the JSON of `--default_container_dns`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Value = serde_json::from_str(text).map_err(|error| format!("expected JSON ({error})"))?;
        if !list(&document, "mesos")?.is_empty() {
            return Err("\"mesos\" is for CNI networks, which are not supported".into());
        }
        let mut networks = BTreeMap::new();
        for entry in list(&document, "docker")? {
            let network = match entry["network_mode"].as_str() {
                Some("BRIDGE") => Some("bridge".to_owned()),
                Some("USER") => entry["network_name"].as_str().map(String::from),
                _ => return Err("each entry of \"docker\" needs the network_mode BRIDGE or USER".into()),
            };
            let mut parameters = Vec::new();
            for (field, parameter) in [("nameservers", "dns"), ("search", "dns-search"), ("options", "dns-option")] {
                for item in list(&entry["dns"], field)? {
                    let item = item.as_str().ok_or_else(|| format!("{field:?} is not a list of strings"))?;
                    parameters.push((parameter, item.to_owned()));
                }
            }
            if networks.insert(network, parameters).is_some() {
                return Err("two entries of \"docker\" are for the same network".into());
            }
        }
        Ok(Self(networks))
    }

    pub(super) fn of(&self, network: &str) -> &[(&'static str, String)] {
        let is_users = !matches!(network, "bridge" | "host" | "none") && !network.starts_with("container:");
        let general = || self.0.get(&None).filter(|_| is_users);
        self.0.get(&Some(network.to_owned())).or_else(general).map_or(&[], Vec::as_slice)
    }
}

fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value], String> {
    match &object[key] {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(format!("{key:?} is not a list")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_gets_its_own_name_servers_or_those_of_all_user_networks() {
        let dns = Dns::parse(
            r#"{"docker": [{"network_mode": "USER", "dns": {"nameservers": ["10.0.0.1"]}},
                {"network_mode": "USER", "network_name": "own", "dns": {"search": ["a.example"]}}]}"#,
        );
        let dns = dns.unwrap();
        assert_eq!(dns.of("other"), [("dns", "10.0.0.1".into())]);
        assert_eq!(dns.of("own"), [("dns-search", "a.example".into())]);
        assert!(dns.of("bridge").is_empty() && dns.of("host").is_empty());
        for (text, fault) in [(r#"{"mesos": [{}]}"#, "CNI"), (r#"{"docker": [{}]}"#, "BRIDGE or USER")] {
            assert!(Dns::parse(text).unwrap_err().contains(fault));
        }
    }
}
