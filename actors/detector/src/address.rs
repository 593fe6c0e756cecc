//! The ways in which people write a master's address.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
};

const DEFAULT_PORT: u16 = 5050;
const LONGEST_HOST: usize = 253;
pub(crate) const LONGEST_LIST: usize = 32;
const EXPECTED: &str = "expected HOST:PORT, such as 127.0.0.1:5050";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let authority = match text.split_once("://") {
            None => text.strip_prefix("master@").unwrap_or(text),
            Some(("http" | "https", rest)) => rest.trim_end_matches('/'),
            Some(_) => return Err("this kind of URL is not supported; give HOST:PORT"),
        };
        Self::from_authority(authority, DEFAULT_PORT)
    }

    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    pub fn shares_host(&self, other: &Self) -> bool {
        let is_same_ip = self.host.parse::<IpAddr>().is_ok_and(|ip| other.host.parse() == Ok(ip));
        is_same_ip || self.host.eq_ignore_ascii_case(&other.host) || (self.is_loopback() && other.is_loopback())
    }

    pub fn from_authority(authority: &str, usual_port: u16) -> Result<Self, &'static str> {
        if authority.contains('/') {
            return Err("expected HOST:PORT, without a path");
        }
        let (host, rest) = split_host(authority)?;
        let port = match rest.strip_prefix(':').map(str::parse) {
            None if rest.is_empty() => usual_port,
            Some(Ok(port @ 1..)) => port,
            _ => return Err("the port must be a number from 1 to 65535"),
        };
        Ok(Self { host: host.into(), port })
    }
}

/// Addresses with commas or line ends between them, each of them once.
pub(crate) fn list(
    text: &str,
    parse: impl Fn(&str) -> Result<Address, &'static str>,
) -> Result<Vec<Address>, &'static str> {
    let mut found = Vec::new();
    for item in text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
        let address = parse(item)?;
        if !found.contains(&address) {
            found.push(address);
        }
        if found.len() > LONGEST_LIST {
            return Err("a list may have 32 addresses at most");
        }
    }
    if found.is_empty() { Err(EXPECTED) } else { Ok(found) }
}

pub(crate) fn joined(addresses: &[Address]) -> String {
    addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
}

fn split_host(authority: &str) -> Result<(&str, &str), &'static str> {
    if let Some(bracketed) = authority.strip_prefix('[') {
        let parts = bracketed.split_once(']').filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok());
        return parts.ok_or("expected an IPv6 address between the brackets, such as [::1]:5050");
    }
    if authority.parse::<Ipv6Addr>().is_ok() {
        return Err("an IPv6 address needs brackets, such as [::1]:5050");
    }
    let (host, rest) = authority.split_at(authority.find(':').unwrap_or(authority.len()));
    let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if !is_name || !(1..=LONGEST_HOST).contains(&host.len()) {
        return Err(EXPECTED);
    }
    Ok((host, rest))
}

/// The text with `***` in place of the credentials that it may hold, be it a good address or not.
pub fn without_password(text: &str) -> String {
    match text.rsplit_once('@') {
        Some(_) if text.trim_start().starts_with("master@") => text.into(),
        Some((before, after)) => {
            let scheme = before.find("://").filter(|end| !before[..*end].contains(':')).map_or(0, |end| end + 3);
            format!("{}***@{after}", &before[..scheme])
        }
        None => text.into(),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use crate::Detector;

    #[test]
    fn every_usual_form_gives_a_host_and_a_port() {
        for (text, host, shown) in [
            ("example.org:80", "example.org", "example.org:80"),
            ("localhost", "localhost", "localhost:5050"),
            (" master@10.0.0.1:5051\n", "10.0.0.1", "10.0.0.1:5051"),
            ("http://m-1:5050/", "m-1", "m-1:5050"),
            ("https://m-1/", "m-1", "https://m-1:5050"),
            ("a:1, https://b:2", "a", "https://a:1,b:2"),
            ("[::1]:7", "::1", "[::1]:7"),
            ("http://[fe80::1]", "fe80::1", "[fe80::1]:5050"),
            ("a:1, b,a:1,", "a", "a:1,b:5050"),
            ("localhost:1,http://b:2", "b", "localhost:1,b:2"),
            ("zk://a,[::1]:7/x/mesos/", "a", "zk://a:2181,[::1]:7/x/mesos"),
            ("zk://127.0.0.1:2181", "127.0.0.1", "zk://127.0.0.1:2181/"),
        ] {
            let detector: Detector = text.parse().unwrap();
            assert_eq!((detector.host(), detector.to_string().as_str()), (host, shown));
        }
    }

    #[test]
    fn a_bad_address_is_named_with_its_fault() {
        for (text, fault) in [
            ("", "expected HOST:PORT"),
            (":5050", "expected HOST:PORT"),
            ("a b:1", "expected HOST:PORT"),
            ("m:0", "from 1 to 65535"),
            ("m:65536", "from 1 to 65535"),
            ("m:", "from 1 to 65535"),
            ("[::1]5050", "from 1 to 65535"),
            ("::1", "needs brackets"),
            ("[m]:1", "between the brackets"),
            ("http://m:1/api/v1", "without a path"),
            ("zk:///mesos", "expected HOST:PORT"),
            ("zk://a:x/mesos", "from 1 to 65535"),
            ("zk://a/x//mesos", "no path in ZooKeeper"),
            ("zk://a/../mesos", "no path in ZooKeeper"),
            ("ftp://m", "not supported"),
            ("http://a:1,https://b:2", "both http:// and https://"),
            ("a:1,b:x", "from 1 to 65535"),
            ("a:1,zk://b/mesos", "not supported"),
            (&(0..33).map(|port| format!("m:1{port},")).collect::<String>(), "32 addresses at most"),
        ] {
            let error = text.parse::<Detector>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?}: ")) && error.contains(fault), "{error}");
        }
    }

    #[test]
    fn no_password_is_ever_shown() {
        for text in [
            "zk://user:secret@a:2181/mesos",
            "zk://user:1/se,cr@et@a/mesos",
            "zk://user:secret@a:x/mesos",
            "zk://secret@a/mesos",
            "zk:/user:secret@a/mesos",
            "user:secret://@a/mesos",
            "http://user:secret@a",
        ] {
            let shown = match text.parse::<Detector>() {
                Ok(detector) => format!("{detector} {detector:?}"),
                Err(error) => format!("{error} {error:?}"),
            };
            assert!(shown.contains("***@a") && !shown.contains("secret") && !shown.contains("cr@"), "{shown}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn what_parses_is_shown_in_a_form_that_parses_the_same(
            text in "(https?://|master@|zk://)?((\\[::1\\]|[a1.:é\\[\\]]{0,4})(:[0-9]{0,5})?,?){1,2}(/[a./]{0,3})?",
        ) {
            if let Ok(detector) = text.parse::<Detector>() {
                prop_assert_eq!(detector.to_string().parse::<Detector>().unwrap(), detector);
            }
        }
    }
}
