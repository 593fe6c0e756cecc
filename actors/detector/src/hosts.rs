//! The hosts that may hear a credential although no certificate has shown who they are.

use std::{net::IpAddr, str::FromStr};

use crate::{Error, address::Address};

const EXPECTED: &str = "expected host names, IP addresses, *.DOMAIN or *, with commas between and without ports";

/// A set of hosts. It is parsed from names, IP addresses, `*.DOMAIN` or `*`, with commas between.
///
/// Names are never looked up, so a name does not stand for its address. One loopback host stands for all of them.
///
/// ```
/// let hosts: mesolith_detector::Hosts = "10.0.0.7, *.nodes.example".parse()?;
/// assert!(hosts.has("a.nodes.example:5051") && !hosts.has("10.0.0.8:5051"));
/// # Ok::<(), mesolith_detector::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(Vec<Pattern>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Any,
    /// In lower case, with its leading dot.
    Domain(String),
    One(Address),
}

impl Hosts {
    /// Whether it has the host of `host:port`.
    pub fn has(&self, address: &str) -> bool {
        Address::parse(address).is_ok_and(|asked| self.0.iter().any(|pattern| pattern.covers(&asked)))
    }

    /// These and `others`.
    #[must_use]
    pub fn and(mut self, others: &Self) -> Self {
        self.0.extend_from_slice(&others.0);
        self
    }

    pub(crate) fn of(addresses: &[Address]) -> Self {
        Self(addresses.iter().cloned().map(Pattern::One).collect())
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let named = |name: &str| Address::from_authority(name, 0).ok().filter(|own| own.port == 0);
        match (text.parse::<IpAddr>(), text.strip_prefix("*.")) {
            _ if text == "*" => Some(Self::Any),
            (Ok(ip), _) => Some(Self::One(Address { host: ip.to_string(), port: 0 })),
            (_, Some(domain)) => Some(Self::Domain(format!(".{}", named(domain)?.host.to_ascii_lowercase()))),
            _ => named(text).map(Self::One),
        }
    }

    fn covers(&self, asked: &Address) -> bool {
        match self {
            Self::Any => true,
            Self::Domain(ending) => {
                asked.host.parse::<IpAddr>().is_err() && asked.host.to_ascii_lowercase().ends_with(ending)
            }
            Self::One(own) => own.shares_host(asked),
        }
    }
}

impl FromStr for Hosts {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |item| Error::Invalid {
            text: crate::without_password(item).chars().take(300).collect(),
            problem: EXPECTED,
        };
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| Pattern::parse(item).ok_or_else(|| invalid(item))).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_kind_of_entry_covers_its_hosts_and_no_others() {
        for (list, within, without) in [
            ("A.test,", "a.TEST:1", "aa.test:1"),
            (" *.Nodes.test\r\n", "a.b.nodes.test:1", "evilnodes.test:1"),
            ("*.0.1", "a.0.1:1", "10.0.0.1:1"),
            ("fe80:0::1", "[fe80::1]:1", "[fe80::2]:1"),
            ("[fe80:0::1]", "[fe80::0:1]:1", "[fe80::1:1]:1"),
            ("[::1]", "localhost:1", "10.0.0.1:1"),
            ("*", "any:1", "no host"),
        ] {
            let hosts: Hosts = list.parse().unwrap();
            assert!(hosts.has(within) && !hosts.has(without), "{list}");
        }
        assert!(!"".parse::<Hosts>().unwrap().has("localhost:1"));
        for bad in ["a:5051", "a.*", "*.", "10.0.0.0/8", "a b", "http://u:hunter2@a"] {
            let error = bad.parse::<Hosts>().unwrap_err().to_string();
            assert!(error.ends_with(EXPECTED) && !error.contains("hunter2"), "{error}");
        }
    }

    proptest! {
        #[test]
        fn only_a_lone_star_covers_a_host_that_the_list_does_not_spell(list in "[a1.*:, \\[\\]é]{0,12}") {
            if let Ok(hosts) = list.parse::<Hosts>() {
                prop_assert_eq!(hosts.has("stranger.test:1"), list.split(',').any(|item| item.trim() == "*"));
            }
        }
    }
}
