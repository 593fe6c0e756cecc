//! Checks of a task, from a `HealthCheck` or a `CheckInfo`.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use mesolith_wire::v1::{self, check_info, health_check, network_info};

use super::Program;
use crate::{Invalid, invalid::refuse, quoted};

/// A shorter `interval_seconds` is raised to this, so that no check keeps an agent busy.
pub const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// A probe that is repeated while a task runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// What is tried.
    pub probe: Probe,
    /// What follows from its results.
    pub purpose: Purpose,
    /// From the task's start to the first probe.
    pub delay: Duration,
    /// From the end of one probe to the start of the next; at least [`MIN_INTERVAL`].
    pub interval: Duration,
    /// How long a probe may take, if that is limited.
    pub timeout: Option<Duration>,
}

/// What a check tries.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// A command, in the task's container.
    Command(Program),
    /// A port of the task.
    Endpoint(Endpoint),
}

/// A port on the loopback interface of a task's network, and what is said to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// Where it is.
    pub address: SocketAddr,
    /// The request to make. With none, it is enough that a connection is accepted.
    pub request: Option<Request>,
}

/// An HTTP GET.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Whether it goes over TLS.
    pub is_https: bool,
    /// It starts with a slash, and may have a query.
    pub path: String,
}

/// What follows from the results of a check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// They decide whether the task is healthy, and whether it is killed.
    Health {
        /// For how long after the task's start failures do not count, unless a probe has passed.
        grace_period: Duration,
        /// The failures in a row at which the task is killed; at least one.
        consecutive_failures: u32,
    },
    /// They are only passed on to the framework.
    General,
}

impl Check {
    /// The checks of a task, its health check first. The error names the field at fault.
    ///
    /// ```
    /// use mesolith_model::check::Check;
    /// use mesolith_wire::v1;
    ///
    /// let command = v1::CommandInfo { value: Some("test -e ready".into()), ..Default::default() };
    /// let health = v1::HealthCheck { command: Some(command), ..Default::default() };
    /// let checks = Check::of_task(&v1::TaskInfo { health_check: Some(health.into()), ..Default::default() })?;
    /// assert_eq!(checks[0].interval.as_secs(), 10);
    /// # Ok::<(), mesolith_model::Invalid>(())
    /// ```
    pub fn of_task(task: &v1::TaskInfo) -> Result<Vec<Self>, Invalid> {
        let health =
            task.health_check.iter().map(|info| Self::health(info).map_err(|fault| fault.within("health_check")));
        let general = task.check.iter().map(|info| Self::general(info).map_err(|fault| fault.within("check")));
        health.chain(general).collect()
    }

    /// Reads a health check.
    pub fn health(info: &v1::HealthCheck) -> Result<Self, Invalid> {
        use health_check::Type;
        let probe = match (health_type(info), &info.command, &info.http, &info.tcp) {
            (Type::Command, Some(command), ..) => command_probe(command)?,
            (Type::Http, _, Some(http), _) => {
                http_probe(http.protocol(), http.port, http.scheme.as_deref(), http.path.as_deref())?
            }
            (Type::Tcp, .., Some(tcp)) => tcp_probe(tcp.protocol(), tcp.port)?,
            (kind, ..) => return Err(incomplete(kind.as_str_name())),
        };
        let purpose = Purpose::Health {
            grace_period: seconds("grace_period_seconds", info.grace_period_seconds())?,
            consecutive_failures: info.consecutive_failures().max(1),
        };
        Self::new(probe, purpose, [info.delay_seconds(), info.interval_seconds(), info.timeout_seconds()])
    }

    /// Reads a general check.
    pub fn general(info: &v1::CheckInfo) -> Result<Self, Invalid> {
        use {check_info::Type, network_info::Protocol::IPv4};
        let probe = match (info.r#type(), &info.command, &info.http, &info.tcp) {
            (Type::Command, Some(command), ..) => command_probe(&command.command)?,
            (Type::Http, _, Some(http), _) => http_probe(IPv4, http.port, None, http.path.as_deref())?,
            (Type::Tcp, .., Some(tcp)) => tcp_probe(IPv4, tcp.port)?,
            (kind, ..) => return Err(incomplete(kind.as_str_name())),
        };
        Self::new(probe, Purpose::General, [info.delay_seconds(), info.interval_seconds(), info.timeout_seconds()])
    }

    fn new(probe: Probe, purpose: Purpose, [delay, interval, timeout]: [f64; 3]) -> Result<Self, Invalid> {
        Ok(Self {
            probe,
            purpose,
            delay: seconds("delay_seconds", delay)?,
            interval: seconds("interval_seconds", interval)?.max(MIN_INTERVAL),
            timeout: Some(seconds("timeout_seconds", timeout)?).filter(|timeout| !timeout.is_zero()),
        })
    }
}

/// Gives a health check from before the field `type` the one that it implies, for an executor to read.
pub fn infer_type(info: &mut v1::HealthCheck) {
    match health_type(info) {
        health_check::Type::Unknown => {}
        kind => info.set_type(kind),
    }
}

fn health_type(info: &v1::HealthCheck) -> health_check::Type {
    match (info.r#type, &info.command, &info.http) {
        (None, Some(_), None) => health_check::Type::Command,
        (None, None, Some(_)) => health_check::Type::Http,
        _ => info.r#type(),
    }
}

fn incomplete(kind: &str) -> Invalid {
    Invalid(match kind {
        "UNKNOWN" => "'type' must be COMMAND, HTTP or TCP".into(),
        _ => format!("the type {kind} needs the field '{}'", kind.to_lowercase()),
    })
}

fn command_probe(command: &v1::CommandInfo) -> Result<Probe, Invalid> {
    Program::parse(command).map(Probe::Command).map_err(|fault| fault.within("command"))
}

fn http_probe(
    protocol: network_info::Protocol,
    port: u32,
    scheme: Option<&str>,
    path: Option<&str>,
) -> Result<Probe, Invalid> {
    let is_https = match scheme {
        None | Some("http") => false,
        Some("https") => true,
        Some(other) => refuse!("http: the scheme must be \"http\" or \"https\", not {}", quoted(other)),
    };
    let path = path.unwrap_or("/");
    if !path.starts_with('/') || path.contains(char::is_control) {
        refuse!("http: the path {} must start with '/', and hold no control character", quoted(path));
    }
    let address = loopback(protocol, port).map_err(|fault| fault.within("http"))?;
    Ok(Probe::Endpoint(Endpoint { address, request: Some(Request { is_https, path: path.into() }) }))
}

fn tcp_probe(protocol: network_info::Protocol, port: u32) -> Result<Probe, Invalid> {
    let address = loopback(protocol, port).map_err(|fault| fault.within("tcp"))?;
    Ok(Probe::Endpoint(Endpoint { address, request: None }))
}

fn loopback(protocol: network_info::Protocol, port: u32) -> Result<SocketAddr, Invalid> {
    let ip: IpAddr = match protocol {
        network_info::Protocol::IPv4 => Ipv4Addr::LOCALHOST.into(),
        network_info::Protocol::IPv6 => Ipv6Addr::LOCALHOST.into(),
    };
    match u16::try_from(port) {
        Ok(port @ 1..) => Ok(SocketAddr::new(ip, port)),
        _ => refuse!("the port must be from 1 to 65535, not {port}"),
    }
}

/// A time too long to count is taken as one that never ends.
fn seconds(field: &str, value: f64) -> Result<Duration, Invalid> {
    if value.is_nan() || value < 0.0 {
        refuse!("{field} must be zero or more, not {value}");
    }
    Ok(Duration::try_from_secs_f64(value.abs()).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(field: &str, check: &str) -> Result<Check, Invalid> {
        let task = format!(r#"{{"name":"","task_id":{{"value":"t"}},"agent_id":{{"value":"a"}},"{field}":{check}}}"#);
        Check::of_task(&mesolith_wire::json::from_slice(task.as_bytes()).unwrap().message)
            .map(|mut checks| checks.remove(0))
    }

    #[test]
    fn what_is_left_out_has_the_defaults_of_mesos() {
        let request = Some(Request { is_https: false, path: "/".into() });
        let expected = Check {
            probe: Probe::Endpoint(Endpoint { address: "127.0.0.1:80".parse().unwrap(), request }),
            purpose: Purpose::Health { grace_period: Duration::from_secs(10), consecutive_failures: 3 },
            delay: Duration::from_secs(15),
            interval: Duration::from_secs(10),
            timeout: Some(Duration::from_secs(20)),
        };
        assert_eq!(parse("health_check", r#"{"http":{"port":80}}"#).unwrap(), expected);
        let general = parse("check", r#"{"type":"HTTP","http":{"port":80}}"#).unwrap();
        assert_eq!(general, Check { purpose: Purpose::General, ..expected });
    }

    #[test]
    fn zero_means_no_timeout_the_least_interval_and_the_first_failure() {
        let zeros = r#"{"type":"TCP","tcp":{"port":1,"protocol":"IPv6"},
            "timeout_seconds":0,"interval_seconds":0,"consecutive_failures":0}"#;
        let check = parse("health_check", zeros).unwrap();
        assert_eq!((check.timeout, check.interval), (None, MIN_INTERVAL));
        assert!(matches!(check.purpose, Purpose::Health { consecutive_failures: 1, .. }));
        assert_eq!(check.probe, Probe::Endpoint(Endpoint { address: "[::1]:1".parse().unwrap(), request: None }));
    }

    #[test]
    fn a_malformed_check_is_refused_with_the_field_at_fault() {
        let cases = [
            ("health_check", r#"{"tcp":{"port":1}}"#, "'type' must be"),
            ("health_check", r#"{"http":{"port":1},"command":{"value":"true"}}"#, "'type' must be"),
            ("health_check", r#"{"type":"HTTP"}"#, "the type HTTP needs the field 'http'"),
            ("health_check", r#"{"command":{}}"#, "command: 'value' is missing"),
            ("health_check", r#"{"http":{"port":1,"scheme":"ftp"}}"#, "http: the scheme"),
            ("health_check", r#"{"http":{"port":1,"path":"ping"}}"#, "http: the path"),
            ("health_check", r#"{"http":{"port":1,"path":"/a\r\nHost: b"}}"#, "http: the path"),
            ("health_check", r#"{"http":{"port":65536}}"#, "http: the port"),
            ("health_check", r#"{"http":{"port":1},"grace_period_seconds":-1}"#, "grace_period_seconds must"),
            ("check", r#"{"command":{"command":{"value":"true"}}}"#, "'type' must be"),
            ("check", r#"{"type":"TCP","tcp":{"port":0}}"#, "tcp: the port"),
            ("check", r#"{"type":"TCP","tcp":{"port":1},"delay_seconds":-1}"#, "delay_seconds must"),
        ];
        for (field, check, words) in cases {
            let fault = parse(field, check).unwrap_err().0;
            assert!(fault.starts_with(&format!("{field}: {words}")), "{check}: {fault}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_time_is_refused_or_gives_an_interval_that_does_not_spin(time in prop::num::f64::ANY) {
            let mut info = v1::HealthCheck {
                command: Some(v1::CommandInfo { value: Some("true".into()), ..Default::default() }),
                interval_seconds: Some(time),
                ..Default::default()
            };
            infer_type(&mut info);
            prop_assert_eq!(info.r#type(), health_check::Type::Command);
            prop_assert_eq!(Check::health(&info).is_ok_and(|check| check.interval >= MIN_INTERVAL), time >= 0.0);
        }
    }
}
