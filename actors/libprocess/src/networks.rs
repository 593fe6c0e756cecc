//! Which addresses a daemon dials. A sender states its own pid, so without a rule anybody could have a daemon post
//! to whatever it can reach.

use std::{net::IpAddr, str::FromStr, sync::Arc};

use ipnet::IpNet;
use mesolith_model::{Invalid, quoted};

use crate::{Break, Pid};

/// `--libprocess_networks`: where a party may listen that is not where its messages come from.
#[derive(Clone, Debug, Default)]
pub struct Networks(Arc<[IpNet]>);

impl Networks {
    /// Whether `pid` may be dialled for a message that came from `source`.
    pub fn admit(&self, pid: &Pid, source: IpAddr) -> Result<(), Break> {
        self.judge(pid, source.to_canonical(), is_of_this_host)
    }

    /// A host has several addresses, and a program on it connects from any of them, whichever it listens on.
    fn judge(&self, pid: &Pid, source: IpAddr, is_local: impl Fn(IpAddr) -> bool) -> Result<(), Break> {
        let ip = pid.ip();
        if ip.is_unspecified() || ip.is_multicast() || pid.address().port() == 0 {
            return Err(Break::NoAddress);
        }
        let is_allowed = ip == source || self.list(ip) || (is_local(source) && is_local(ip));
        if is_allowed { Ok(()) } else { Err(Break::Elsewhere(source)) }
    }

    /// Services that trust their own host are opened only by naming their addresses, not by `0.0.0.0/0`.
    fn list(&self, ip: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&ip) && (!is_unrouted(ip) || is_unrouted(network.network())))
    }
}

fn is_unrouted(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local(),
    }
}

/// Whether an interface of this host has the address. They come and go, so they are asked each time.
pub fn is_of_this_host(ip: IpAddr) -> bool {
    ip.is_loopback() || if_addrs::get_if_addrs().is_ok_and(|all| all.iter().any(|own| own.ip() == ip))
}

impl FromStr for Networks {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |item: &str| {
            let network = item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| Invalid(format!("{}: expected an IP address, or one such as 10.0.0.0/8", quoted(item))))
        };
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_source_this_host_for_its_own_programs_and_the_listed_networks_are_dialled() {
        let is_local = |ip: IpAddr| ip.is_loopback() || ip == IpAddr::from([192, 0, 2, 1]);
        for (networks, address, source, is_allowed) in [
            ("", "192.0.2.7:1", "192.0.2.7", true),
            ("", "[::ffff:192.0.2.7]:1", "192.0.2.7", true),
            ("", "127.0.1.1:1", "127.0.0.1", true),
            ("", "192.0.2.1:1", "127.0.0.1", true),
            ("", "127.0.0.1:1", "192.0.2.1", true),
            ("", "192.0.2.8:1", "192.0.2.7", false),
            ("", "192.0.2.8:1", "127.0.0.1", false),
            ("", "127.0.0.1:1", "192.0.2.7", false),
            ("", "192.0.2.1:1", "192.0.2.7", false),
            ("10.0.0.0/8, 192.0.2.8,", "192.0.2.8:1", "192.0.2.7", true),
            ("10.0.0.0/8", "10.1.2.3:1", "192.0.2.7", true),
            ("10.0.0.0/8", "192.0.2.8:1", "192.0.2.7", false),
            ("0.0.0.0/0", "192.0.2.8:1", "192.0.2.7", true),
            ("0.0.0.0/0,::/0", "[::ffff:127.0.0.1]:1", "192.0.2.7", false),
            ("0.0.0.0/0", "169.254.0.9:1", "192.0.2.7", false),
            ("127.0.0.0/8", "127.0.0.1:1", "192.0.2.7", true),
            ("0.0.0.0/0", "0.0.0.0:1", "127.0.0.1", false),
            ("", "127.0.0.1:0", "127.0.0.1", false),
        ] {
            let (pid, networks) = (format!("a@{address}").parse().unwrap(), networks.parse::<Networks>().unwrap());
            let verdict = networks.judge(&pid, source.parse().unwrap(), is_local);
            assert_eq!(verdict.is_ok(), is_allowed, "{pid} from {source} with {networks:?}");
        }
    }

    #[test]
    fn a_bad_item_is_named() {
        assert!("10.0.0.0/8,10.0.0.0/33".parse::<Networks>().unwrap_err().0.starts_with("\"10.0.0.0/33\": expected"));
    }
}
