//! The one error of this crate.

use std::{fmt, io};

/// What went wrong. Its `Debug` is its message, so that a `main` that returns it prints a sentence.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The master's address is malformed, or nothing answers there.
    #[error(transparent)]
    Master(#[from] mesolith_detector::Error),
    /// A value that was given to the driver is not valid.
    #[error(transparent)]
    Invalid(#[from] mesolith_model::Invalid),
    /// The master or agent answered, and did not do what was asked.
    #[error("{address} refused {call} with status {status}: {explanation}")]
    Refused {
        /// Who answered, as `host:port`.
        address: String,
        /// What was asked, such as `ACCEPT`.
        call: &'static str,
        /// The HTTP status.
        status: u16,
        /// The text of the answer.
        explanation: String,
    },
    /// No usable answer came, so what was asked may or may not have been done.
    #[error("no answer from {address}: {cause}")]
    Unanswered {
        /// Who was asked, as `host:port`.
        address: String,
        /// What happened to the connection.
        cause: io::Error,
    },
    /// Nothing was sent, because the driver has no subscription at the moment.
    #[error("not sent: the driver is not subscribed")]
    Disconnected,
    /// The master or agent has ended the subscription for good, with this reason.
    #[error("the subscription was ended: {0}")]
    Ended(String),
    /// The program is an executor, and no agent started it.
    #[error(
        "this program is a Mesos executor, and no agent started it: {variable} is not set.\n\
         An agent starts an executor when a framework launches a task that names it. To try this one, run\n\n    \
         mesolith run --local --executor {program}\n"
    )]
    StartedByHand {
        /// The variable that an agent would have set.
        variable: &'static str,
        /// The path that this program was started by.
        program: String,
    },
    /// The executor ended before the agent had confirmed this many status updates.
    #[error("the agent has not acknowledged {0} of the executor's status updates")]
    Unacknowledged(usize),
    /// The system would not give the driver its thread.
    #[error("cannot start the driver: {0}")]
    Start(io::Error),
}

impl From<mesolith_tls::Error> for Error {
    fn from(fault: mesolith_tls::Error) -> Self {
        mesolith_model::Invalid(fault.to_string()).into()
    }
}

impl Error {
    /// Whether the call was not carried out for want of a subscription, and can be made again once there is one.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Disconnected | Self::Refused { status: 307 | 403 | 503, .. }) && !self.is_denial()
    }

    /// Whether the credential was missing or wrong, or the ACLs forbid the call.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused { status, explanation, .. } if is_denial(*status, explanation))
    }

    /// Whether a certificate was refused, or the peer speaks no TLS that we do.
    pub fn is_tls_fault(&self) -> bool {
        use mesolith_detector::Error::{NoLeader, Unreachable};
        match self {
            Self::Unanswered { cause, .. } | Self::Master(Unreachable { cause, .. }) => {
                mesolith_tls::explain(cause).is_some()
            }
            Self::Master(NoLeader { cause, .. }) => cause.contains("TLS"),
            _ => false,
        }
    }

    /// Whether a new subscription will either mend it or fail for good.
    pub(crate) fn needs_subscription(&self) -> bool {
        self.is_temporary() || matches!(self, Self::Unanswered { .. } | Self::Refused { status: 401, .. })
    }

    /// Adds to a 401 what can be done about it.
    pub(crate) fn advised(mut self, advice: impl FnOnce() -> String) -> Self {
        if let Self::Refused { status: 401, explanation, .. } = &mut self {
            *explanation = format!("{explanation}; {}", advice());
        }
        self
    }
}

/// A caller that is not subscribed gets a 403 too, so only the words tell: Mesolith's, or those of Apache Mesos.
pub(crate) fn is_denial(status: u16, explanation: &str) -> bool {
    let says = |words| explanation.to_ascii_lowercase().contains(words);
    status == 401 || (status == 403 && [" may not ", "not authorized"].into_iter().any(says))
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
