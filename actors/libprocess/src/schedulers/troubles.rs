//! The drivers that the master cannot answer. They see nothing but silence, so the master must say why.

use std::{
    collections::VecDeque,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use mesolith_model::{Framework, quoted};
use mesolith_runtime::http::warn_of_stranger;

use crate::{Break, Letter, Pid};

const MOST_TROUBLES: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(600);
const LONGEST_TEXT: usize = 256;

/// Who a driver is, as far as it has said.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// The pid that it gave.
    pub pid: Pid,
    /// Where its message came from.
    pub source: IpAddr,
    /// Its framework's name. One that is still authenticating has not said that.
    pub name: Option<String>,
    /// Its framework's user.
    pub user: Option<String>,
    /// Its framework's id.
    pub framework_id: Option<String>,
}

impl Subject {
    pub(super) fn new(letter: &Letter, framework: Option<&Framework>) -> Self {
        let cut = |text: &str| String::from_iter(text.chars().take(LONGEST_TEXT));
        Self {
            pid: letter.from.clone(),
            source: letter.source,
            name: framework.map(|own| cut(&own.info().name)),
            user: framework.map(|own| cut(&own.info().user)),
            framework_id: framework.and_then(Framework::id).map(|id| cut(id.as_str())),
        }
    }

    /// A scheduler that is started again has another pid.
    fn is(&self, other: &Self) -> bool {
        self.pid == other.pid || (self.source, &self.name, &self.user) == (other.source, &other.name, &other.user)
    }
}

/// Why a driver hears nothing from the master.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// Which driver.
    pub subject: Subject,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub advice: &'static str,
    /// How often it has happened.
    pub attempts: u64,
    /// When it last did.
    pub latest: Instant,
}

/// Latest first.
#[derive(Default)]
pub(super) struct Troubles(VecDeque<Trouble>);

impl Troubles {
    pub fn note_break(&mut self, subject: &Subject, cause: &Break, now: Instant) {
        let advice = match cause {
            Break::TooMany | Break::Stopping => "try again later",
            Break::Behind => "see to it that the scheduler's callbacks return promptly",
            _ => {
                "a driver must listen where the master can connect to it: set its LIBPROCESS_IP and LIBPROCESS_PORT, \
                 and behind NAT forward that port and set LIBPROCESS_ADVERTISE_IP and LIBPROCESS_ADVERTISE_PORT"
            }
        };
        self.note(subject, format!("the master cannot reach it at {}: {cause}", subject.pid.address()), advice, now);
    }

    /// For a driver that has reached the master `own` under another address.
    pub fn note_alias(&mut self, subject: &Subject, alias: SocketAddr, own: &Pid, now: Instant) {
        let cause = format!("it knows the master as {alias}, and so ignores the answers, which come from {own}");
        let advice =
            "give the scheduler the master's own address, or change that with --advertise_ip and --advertise_port";
        self.note(subject, cause, advice, now);
    }

    /// Drivers try again and again, so only news is logged.
    fn note(&mut self, subject: &Subject, cause: String, advice: &'static str, now: Instant) {
        self.forget(now);
        let earlier = self.0.iter().position(|own| own.subject.is(subject)).and_then(|at| self.0.remove(at));
        let attempts = earlier.filter(|own| own.cause == cause).map_or(0, |own| own.attempts) + 1;
        if attempts.is_power_of_two() {
            let Subject { pid, source, name, .. } = subject;
            let name = name.as_deref().map(|name| format!(" of {}", quoted(name))).unwrap_or_default();
            let line = format!("the v0 driver {pid}{name} gets no answer (attempt {attempts}): {cause}; {advice}");
            warn_of_stranger(Some(*source), None, line);
        }
        self.0.push_front(Trouble { subject: subject.clone(), cause, advice, attempts, latest: now });
        self.0.truncate(MOST_TROUBLES);
    }

    pub fn clear(&mut self, subject: &Subject) {
        self.0.retain(|own| !own.subject.is(subject));
    }

    pub fn list(&mut self, now: Instant) -> Vec<Trouble> {
        self.forget(now);
        self.0.iter().cloned().collect()
    }

    fn forget(&mut self, now: Instant) {
        self.0.retain(|own| now < own.latest + KEPT_FOR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(name: &str, port: usize) -> Subject {
        let pid = format!("scheduler@192.0.2.1:{port}").parse().unwrap();
        Subject { pid, source: [192, 0, 2, 2].into(), name: Some(name.into()), user: None, framework_id: None }
    }

    #[test]
    fn a_driver_has_one_entry_until_it_gets_through_or_gives_up() {
        let (mut troubles, now) = (Troubles::default(), Instant::now());
        for (name, port) in [("a", 1), ("b", 2), ("b", 3), ("a", 1)] {
            troubles.note_break(&subject(name, port), &Break::NoAddress, now);
        }
        let listed = troubles.list(now).into_iter().map(|own| (own.subject, own.attempts));
        assert_eq!(Vec::from_iter(listed), [(subject("a", 1), 2), (subject("b", 3), 1)]);
        troubles.clear(&subject("a", 4));
        assert_eq!(troubles.list(now + KEPT_FOR / 2).len(), 1);
        assert_eq!(troubles.list(now + KEPT_FOR), []);
    }

    #[test]
    fn only_the_latest_are_kept() {
        let (mut troubles, now) = (Troubles::default(), Instant::now());
        (1..=200).for_each(|port| troubles.note_break(&subject(&port.to_string(), port), &Break::Closed, now));
        let listed = troubles.list(now);
        assert_eq!((listed.len(), &listed[0].subject), (MOST_TROUBLES, &subject("200", 200)));
    }
}
