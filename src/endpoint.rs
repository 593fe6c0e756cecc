//! Where a daemon listens, and the name and address that it gives out.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    process::{Command, Stdio},
};

use mesolith_model::{MESOLITH_VERSION, Node, quoted};

use crate::{Error, flags::Flags, security::Security};

/// Where a daemon listens when no flag says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// On 127.0.0.1, because whoever reaches a daemon can run commands.
    Loopback,
    /// On all addresses, as Mesos does.
    Network,
}

impl Reach {
    /// What it takes to work with a peer on `host`. This looks no name up.
    pub fn of(host: &str) -> Self {
        let loopback = host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified());
        if loopback || host.eq_ignore_ascii_case("localhost") { Self::Loopback } else { Self::Network }
    }
}

/// The addresses and the name of a daemon that does not listen yet.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    ip: IpAddr,
    advertised_ip: IpAddr,
    hostname: String,
}

impl Endpoint {
    /// Applies the flags. It may run `--ip_discovery_command` and ask the name service, so other checks come first.
    pub fn resolve(flags: &Flags, reach: Reach) -> Result<Self, Error> {
        Self::resolve_with(flags, reach, own_ip, |ip| dns_lookup::lookup_addr(&ip).ok())
    }

    fn resolve_with(
        flags: &Flags,
        reach: Reach,
        own_ip: impl FnOnce(bool) -> Result<IpAddr, String>,
        name_of: impl FnOnce(IpAddr) -> Option<String>,
    ) -> Result<Self, Error> {
        let hostname = flags.text("hostname");
        if hostname.is_some_and(|name| !is_hostname(name)) {
            return Err(flags.error("hostname", "expected 1 to 255 characters, without spaces or slashes"));
        }
        let ip = match (flags.get("ip"), flags.is_given("ip_discovery_command"), reach) {
            (Some(_), true, _) => return Err(flags.error("ip", "give either this or --ip_discovery_command")),
            (Some(ip), false, _) => ip,
            (None, true, _) => flags.read("ip_discovery_command", discover)?,
            (None, false, Reach::Loopback) => Ipv4Addr::LOCALHOST.into(),
            (None, false, Reach::Network) => Ipv4Addr::UNSPECIFIED.into(),
        };
        let advertised_ip = match flags.get::<Option<IpAddr>>("advertise_ip") {
            Some(ip) if ip.is_unspecified() => return Err(flags.error("advertise_ip", "nobody can connect to that")),
            Some(ip) => ip,
            None if ip.is_unspecified() => own_ip(ip.is_ipv6()).map_err(|fault| {
                Error(format!("cannot find this machine's address: {fault}; give it as --ip or --advertise_ip"))
            })?,
            None => ip,
        };
        let hostname = match hostname {
            Some(name) => Some(name.into()),
            None if !flags.get::<bool>("hostname_lookup") => None,
            None if advertised_ip == Ipv4Addr::LOCALHOST || advertised_ip == Ipv6Addr::LOCALHOST => {
                Some("localhost".into())
            }
            None => name_of(advertised_ip),
        };
        Ok(Self { ip, advertised_ip, hostname: hostname.unwrap_or_else(|| advertised_ip.to_string()) })
    }

    /// Takes the port.
    pub fn listen(&self, flags: &Flags) -> Result<(TcpListener, Listening), Error> {
        let wanted = SocketAddr::new(self.ip, flags.get("port"));
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AddrInUse => flags.error("port", format!("cannot listen on {wanted}: the port is in use")),
            io::ErrorKind::AddrNotAvailable => {
                let flag = if flags.is_given("ip_discovery_command") { "ip_discovery_command" } else { "ip" };
                flags.error(flag, format!("this machine has no address {}; behind NAT, use --advertise_ip", self.ip))
            }
            _ => flags.error("port", format!("cannot listen on {wanted}: {error}")),
        };
        let listener = TcpListener::bind(wanted).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let port = flags.get::<Option<u16>>("advertise_port").unwrap_or(address.port());
        let node = Node { hostname: self.hostname.clone(), address: SocketAddr::new(self.advertised_ip, port) };
        Ok((listener, Listening { address, node }))
    }
}

/// Where a daemon listens, and what it says about that.
pub struct Listening {
    pub address: SocketAddr,
    pub node: Node,
}

impl Listening {
    /// An address of the daemon that a program on this host can listen on too.
    pub fn local_ip(&self) -> Option<IpAddr> {
        let specific = Some(self.address.ip()).filter(|ip| !ip.is_unspecified());
        specific.or_else(|| Some(self.node.address.ip()).filter(|ip| mesolith_libprocess::is_of_this_host(*ip)))
    }

    /// Logs the start of a daemon, with the warnings about its flags.
    pub fn announce(&self, daemon: &str, flags: &Flags, security: &Security) {
        let Self { address, node } = self;
        let chosen = flags.is_given("ip") || flags.is_given("ip_discovery_command");
        let closed = address.ip().to_canonical().is_loopback();
        let note = match node.address {
            _ if closed && !chosen => ", for this machine alone; --ip=ADDRESS opens it to others".into(),
            advertised if advertised != *address => format!(", and advertises {advertised}"),
            _ => String::new(),
        };
        let tls = security.tls().map(|_| true);
        tracing::info!(
            version = MESOLITH_VERSION,
            hostname = node.hostname,
            tls,
            "the {daemon} listens on {address}{note}"
        );
        flags.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        security.warn();
        security.doubts_on_tls(node, closed).iter().for_each(|doubt| tracing::warn!("{doubt}"));
        let open = security.open_doors().join(", ");
        let settings = security.tls().map(|tls| tls.settings());
        if !closed && !open.is_empty() && !settings.is_some_and(|own| own.require_client_cert && !own.support_downgrade)
        {
            tracing::warn!(
                "whoever reaches {address} can use the {daemon} with no authentication, since these are off: {open}; \
                 `mesolith secure init` closes a cluster"
            );
        }
        if !closed && node.address.ip().is_loopback() {
            tracing::warn!("other machines cannot reach the advertised {}: set --ip or --advertise_ip", node.address);
        }
    }
}

fn is_hostname(name: &str) -> bool {
    (1..=255).contains(&name.len()) && !name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/')
}

/// The address that the machine's name stands for.
fn own_ip(ipv6: bool) -> Result<IpAddr, String> {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let found = dns_lookup::lookup_host(&name).into_iter().flatten().filter(|ip| ipv6 || ip.is_ipv4());
    let best = found.min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6() != ipv6));
    best.ok_or_else(|| format!("its name {} does not resolve", quoted(&name)))
}

fn discover(command: &str) -> Result<IpAddr, String> {
    let output = Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run it: {error}"))?;
    if !output.status.success() {
        return Err(format!("it failed ({})", output.status));
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    printed.trim().parse().map_err(|_| format!("it printed {}, and not one IP address", quoted(printed.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::master;

    #[test]
    fn the_local_address_is_never_one_that_only_nat_has() {
        for (own, advertised, local) in [
            ("10.0.0.1", "203.0.113.9", Some("10.0.0.1")),
            ("0.0.0.0", "127.0.0.1", Some("127.0.0.1")),
            ("0.0.0.0", "203.0.113.9", None),
        ] {
            let [address, advertised] = [own, advertised].map(|ip| SocketAddr::new(ip.parse().unwrap(), 1));
            let listening = Listening { address, node: Node { hostname: "here".into(), address: advertised } };
            assert_eq!(listening.local_ip().map(|ip| ip.to_string()).as_deref(), local);
        }
    }

    /// The address to listen on, the advertised one and the name, on a machine that is node.test at 192.0.2.1.
    fn resolved(arguments: &[&str], reach: Reach) -> String {
        let own: IpAddr = [192, 0, 2, 1].into();
        let name_of = |ip| (ip == own).then(|| "node.test".into());
        match Endpoint::resolve_with(&master(arguments).unwrap(), reach, |_| Ok(own), name_of) {
            Ok(found) => format!("{} {} {}", found.ip, found.advertised_ip, found.hostname),
            Err(error) => error.0,
        }
    }

    #[test]
    fn without_flags_the_reach_decides_where_to_listen() {
        assert_eq!(resolved(&[], Reach::Loopback), "127.0.0.1 127.0.0.1 localhost");
        assert_eq!(resolved(&[], Reach::Network), "0.0.0.0 192.0.2.1 node.test");
        assert_eq!(["localhost", "127.0.0.2", "::1"].map(Reach::of), [Reach::Loopback; 3]);
        assert_eq!(["master.test", "192.0.2.7"].map(Reach::of), [Reach::Network; 2]);
    }

    #[test]
    fn flags_set_the_addresses_and_the_name() {
        for (arguments, expected) in [
            (&["--ip=192.0.2.1"][..], "192.0.2.1 192.0.2.1 node.test"),
            (&["--ip=192.0.2.2"], "192.0.2.2 192.0.2.2 192.0.2.2"),
            (&["--ip=0.0.0.0", "--no-hostname_lookup"], "0.0.0.0 192.0.2.1 192.0.2.1"),
            (&["--ip=0.0.0.0", "--advertise_ip=192.0.2.9", "--hostname=a.test"], "0.0.0.0 192.0.2.9 a.test"),
            (&["--ip_discovery_command=echo ' 192.0.2.1'"], "192.0.2.1 192.0.2.1 node.test"),
        ] {
            assert_eq!(resolved(arguments, Reach::Loopback), expected);
        }
    }

    #[test]
    fn flags_that_yield_no_address_or_name_are_errors() {
        for (arguments, expected) in [
            (&["--ip=::1", "--ip_discovery_command=true"][..], "--ip: \"::1\": give either this or --ip_disc"),
            (&["--ip_discovery_command=exit 3"], "--ip_discovery_command: \"exit 3\": it failed (exit status: 3)"),
            (&["--ip_discovery_command=echo up"], "--ip_discovery_command: \"echo up\": it printed \"up\", and not"),
            (&["--advertise_ip=0.0.0.0"], "--advertise_ip: \"0.0.0.0\": nobody can"),
            (&["--hostname=two words"], "--hostname: \"two words\": expected"),
            (&["--hostname="], "--hostname: \"\": expected"),
        ] {
            assert!(resolved(arguments, Reach::Loopback).starts_with(expected), "{arguments:?}");
        }
        let nameless = Endpoint::resolve_with(&master(&[]).unwrap(), Reach::Network, |_| Err("no".into()), |_| None);
        assert!(nameless.unwrap_err().0.ends_with("give it as --ip or --advertise_ip"));
    }

    #[test]
    fn port_zero_is_any_port_and_a_taken_one_is_an_error() {
        let listen = |arguments: &[&str]| {
            let flags = master(arguments).unwrap();
            Endpoint::resolve(&flags, Reach::Loopback).unwrap().listen(&flags)
        };
        let (_listener, first) = listen(&["--port=0"]).unwrap();
        let port = first.address.port();
        assert_eq!(first.node.address, first.address);
        assert_eq!(listen(&["--port=0", "--advertise_port=80"]).unwrap().1.node.address.port(), 80);
        let error = listen(&[&format!("--port={port}")]).err().unwrap();
        assert_eq!(error.0, format!("--port: \"{port}\": cannot listen on 127.0.0.1:{port}: the port is in use"));
    }
}
