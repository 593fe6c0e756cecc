//! The address of a party.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
    sync::Arc,
};

use mesolith_model::{Invalid, quoted};

const LONGEST_NAME: usize = 255;

/// `name@ip:port`. The name is safe to put into a path and a header.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid {
    name: Arc<str>,
    address: SocketAddr,
}

impl Pid {
    /// That of a master that advertises `address`.
    pub fn master(address: SocketAddr) -> Self {
        Self { name: "master".into(), address }
    }

    /// That of an agent that is reached at `address`.
    pub fn agent(address: SocketAddr) -> Self {
        Self { name: "slave(1)".into(), address }
    }

    /// The part before the `@`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address without its port. One of IPv4 is never in IPv6's form.
    pub fn ip(&self) -> IpAddr {
        self.address.ip().to_canonical()
    }
}

impl FromStr for Pid {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fault = |cause| Invalid(format!("{} is not a pid: {cause}", quoted(text)));
        let parts = text.trim().split_once('@').and_then(|(name, address)| Some((name, address.parse().ok()?)));
        let (name, address) = parts.ok_or_else(|| fault("expected NAME@IP:PORT, with no host name"))?;
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.()+=,:~".contains(&byte));
        if !is_plain || name.starts_with('.') || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(fault("its name must be 1 to 255 letters, digits or -_.()+=,:~ and not begin with a dot"));
        }
        Ok(Self { name: name.into(), address })
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.address)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_pids_of_real_drivers_are_read_and_written_alike() {
        for text in ["scheduler-0b1c-4d@10.0.0.1:41000", "sasl_authenticatee(2)@127.0.1.1:1", "slave(1)@[::1]:5051"] {
            assert_eq!(format!(" {text} ").parse::<Pid>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_host_name_and_a_name_that_could_change_a_request_are_refused() {
        let long = format!("{}@127.0.0.1:1", "a".repeat(256));
        for text in ["", "a", "a@localhost:1", "a@127.0.0.1", "@0.0.0.0:0", "a/b@127.0.0.1:1", "..@127.0.0.1:1", &long]
        {
            assert!(text.parse::<Pid>().unwrap_err().0.contains("is not a pid"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_pid_holds_nothing_that_ends_a_segment_or_a_header(name in "[a(/?#% \r\n\\\\é@.]{0,3}") {
            if let Ok(pid) = format!("{name}@127.0.0.1:1").parse::<Pid>() {
                prop_assert!(pid.name().chars().all(|own| "a(.".contains(own)));
                prop_assert_eq!(pid.to_string().parse(), Ok(pid));
            }
        }
    }
}
