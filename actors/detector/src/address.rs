//! The ways in which people write a master's address.

use std::{fmt, net::Ipv6Addr};

const DEFAULT_PORT: u16 = 5050;
const LONGEST_HOST: usize = 253;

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
            Some(("http", rest)) => rest.trim_end_matches('/'),
            Some(("zk", _)) => return Err("finding the master through ZooKeeper is not supported; give HOST:PORT"),
            Some(("https", _)) => return Err("https is not supported; give HOST:PORT"),
            Some(_) => return Err("this kind of URL is not supported; give HOST:PORT"),
        };
        if authority.contains(',') {
            return Err("a list of masters is not supported; give one HOST:PORT");
        }
        if authority.contains('/') {
            return Err("expected HOST:PORT, without a path");
        }
        let (host, rest) = split_host(authority)?;
        let port = match rest.strip_prefix(':').map(str::parse) {
            None if rest.is_empty() => DEFAULT_PORT,
            Some(Ok(port @ 1..)) => port,
            _ => return Err("the port must be a number from 1 to 65535"),
        };
        Ok(Self { host: host.into(), port })
    }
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
        return Err("expected HOST:PORT, such as 127.0.0.1:5050");
    }
    Ok((host, rest))
}

/// The text for an error message: short, and without the credentials that a URL may hold.
pub(crate) fn printable(text: &str) -> String {
    let hidden =
        text.split_once("://").and_then(|(scheme, rest)| Some(format!("{scheme}://***@{}", rest.rsplit_once('@')?.1)));
    hidden.as_deref().unwrap_or(text).chars().take(300).collect()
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
            ("[::1]:7", "::1", "[::1]:7"),
            ("http://[fe80::1]", "fe80::1", "[fe80::1]:5050"),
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
            ("zk://a:2181,b:2181/mesos", "ZooKeeper is not supported"),
            ("https://m:1", "https is not supported"),
            ("ftp://m", "not supported"),
            ("a:1,b:2", "list of masters is not supported"),
        ] {
            let error = text.parse::<Detector>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?}: ")) && error.contains(fault), "{error}");
        }
    }

    #[test]
    fn an_error_shows_no_password() {
        let error = "zk://user:secret@a:2181/mesos".parse::<Detector>().unwrap_err().to_string();
        assert!(error.starts_with("\"zk://***@a:2181/mesos\""), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn what_parses_is_shown_in_a_form_that_parses_the_same(
            text in "(http://|master@)?(\\[::1\\]|[a1.:é\\[\\]]{0,4})(:[0-9]{0,5})?",
        ) {
            if let Ok(detector) = text.parse::<Detector>() {
                prop_assert_eq!(detector.to_string().parse::<Detector>().unwrap(), detector);
            }
        }
    }
}
