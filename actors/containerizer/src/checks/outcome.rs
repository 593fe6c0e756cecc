//! What came of one probe, and how that reads.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use mesolith_model::check::{Endpoint, Probe};
use mesolith_wire::v1::{self, check_info::Type, check_status_info as result};

/// What came of one probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The command ended, with this raw wait status.
    Exited(i32),
    /// The HTTP status code.
    Answered(u16),
    /// The TCP connection was accepted.
    Connected,
    /// The TCP connection was not accepted, for this reason.
    Refused(String),
    /// It gave no result, for this reason. That is a failure of a health check.
    Failed(String),
    /// It gave no result, by no fault of the task. It does not count.
    Unknown,
}

impl Outcome {
    /// Whether it speaks for the task's health.
    pub(super) fn is_good(&self) -> bool {
        matches!(self, Self::Exited(0) | Self::Answered(200..400) | Self::Connected)
    }

    /// The value that a general check reports: an exit code, a status code, or whether it connected.
    pub(super) fn value(&self) -> Option<i32> {
        match self {
            Self::Exited(status) => ExitStatus::from_raw(*status).code(),
            Self::Answered(code) => Some((*code).into()),
            Self::Connected => Some(1),
            Self::Refused(_) => Some(0),
            Self::Failed(_) | Self::Unknown => None,
        }
    }

    /// What was tried, and what happened. A command is not quoted: it may hold a secret, and its owner knows it.
    pub(super) fn account(&self, probe: &Probe) -> String {
        let subject = match probe {
            Probe::Command(_) => "the command".to_owned(),
            Probe::Endpoint(Endpoint { address, request: None }) => {
                format!("the connection to port {}", address.port())
            }
            Probe::Endpoint(Endpoint { address, request: Some(request) }) => {
                let path = request.path.split('?').next().unwrap_or_default();
                format!("GET {} on port {}", mesolith_model::quoted(path), address.port())
            }
        };
        match self {
            Self::Exited(status) => match ExitStatus::from_raw(*status).code() {
                Some(code) => format!("{subject} exited with status {code}"),
                None => format!("{subject} was ended by {}", ExitStatus::from_raw(*status)),
            },
            Self::Answered(code) => format!("{subject} was answered with status {code}"),
            Self::Connected => format!("{subject} was accepted"),
            Self::Refused(reason) | Self::Failed(reason) => format!("{subject} failed: {reason}"),
            Self::Unknown => format!("{subject} has no known result"),
        }
    }
}

/// The [`Outcome::value`] of a general check as a status carries it.
pub(super) fn check_status(probe: &Probe, value: Option<i32>) -> v1::CheckStatusInfo {
    let mut status = v1::CheckStatusInfo::default();
    match probe {
        Probe::Command(_) => {
            status.set_type(Type::Command);
            status.command = Some(result::Command { exit_code: value });
        }
        Probe::Endpoint(Endpoint { request: Some(_), .. }) => {
            status.set_type(Type::Http);
            status.http = Some(result::Http { status_code: value.map(i32::unsigned_abs) });
        }
        Probe::Endpoint(_) => {
            status.set_type(Type::Tcp);
            status.tcp = Some(result::Tcp { succeeded: value.map(|value| value != 0) });
        }
    }
    status
}
