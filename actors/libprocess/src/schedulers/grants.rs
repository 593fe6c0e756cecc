//! Which connection speaks for which principal.
//!
//! A sender states its own pid, so a pid proves nothing. A grant belongs to one connection wherever the driver keeps
//! one. It serves to subscribe, and the session then knows who speaks for the driver once that connection has closed.

use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use mesolith_access::Credential;
use mesolith_runtime::http::Line;

use crate::{Letter, Pid};

const MOST_GRANTS: usize = 10_000;
/// Drivers subscribe as soon as they have authenticated.
const UNUSED_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Grants(HashMap<Pid, Vec<Grant>>);

/// Who at the driver's IP address may use a grant.
#[derive(PartialEq)]
pub(super) enum Holder {
    Line(Line),
    /// The first connection that does, since the exchange has come from another port than the driver's.
    FirstLine,
    /// Any connection, since the driver opens one for each message.
    AnyLine,
}

struct Grant {
    credential: Credential,
    source: IpAddr,
    holder: Holder,
    made: Instant,
}

impl Grant {
    fn holds(&self, now: Instant) -> bool {
        match &self.holder {
            Holder::Line(line) => line.is_open(),
            Holder::FirstLine | Holder::AnyLine => now < self.made + UNUSED_FOR,
        }
    }
}

impl Grants {
    /// Returns whether there was room. It replaces the same principal's grant for that driver, and no other's.
    pub fn add(&mut self, driver: &Pid, source: IpAddr, holder: Holder, credential: Credential, now: Instant) -> bool {
        self.0.retain(|pid, grants| {
            grants
                .retain(|own| own.holds(now) && (pid, own.credential.principal()) != (driver, credential.principal()));
            !grants.is_empty()
        });
        let has_room = self.0.values().map(Vec::len).sum::<usize>() < MOST_GRANTS;
        if has_room {
            self.0.entry(driver.clone()).or_default().push(Grant { credential, source, holder, made: now });
        }
        has_room
    }

    /// The credential that was proved for the sender of a message.
    pub fn find(&mut self, letter: &Letter, now: Instant) -> Option<Credential> {
        let grants = self.0.get_mut(&letter.from)?;
        let is_free =
            |own: &Grant| !matches!(own.holder, Holder::Line(_)) && own.source == letter.source && own.holds(now);
        let own = grants.iter().rposition(|own| matches!(&own.holder, Holder::Line(line) if *line == letter.line));
        let at = own.or_else(|| grants.iter().position(is_free))?;
        if grants[at].holder == Holder::FirstLine {
            grants[at].holder = Holder::Line(letter.line.clone());
        }
        Some(grants[at].credential.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::AuthenticationCompletedMessage;

    fn sent_on(line: &Line) -> Letter {
        Letter { line: line.clone(), ..crate::letter::of(&AuthenticationCompletedMessage {}) }
    }

    fn grant(grants: &mut Grants, principal: &str, holder: Holder, now: Instant) -> bool {
        let Letter { from, source, .. } = sent_on(&Line::stand_in().0);
        grants.add(&from, source, holder, Credential::new(principal, "secret").unwrap(), now)
    }

    fn principal(grants: &mut Grants, letter: &Letter, now: Instant) -> Option<String> {
        grants.find(letter, now).map(|own| own.principal().into())
    }

    #[test]
    fn a_grant_goes_to_the_first_connection_from_its_address_and_stays_with_that() {
        let (mut grants, now, (own, _own), (other, _other)) =
            (Grants::default(), Instant::now(), Line::stand_in(), Line::stand_in());
        grant(&mut grants, "alice", Holder::FirstLine, now);
        assert_eq!(principal(&mut grants, &Letter { source: [192, 0, 2, 9].into(), ..sent_on(&other) }, now), None);
        assert_eq!(
            principal(&mut grants, &Letter { from: "b@127.0.0.1:1".parse().unwrap(), ..sent_on(&own) }, now),
            None
        );
        assert_eq!(principal(&mut grants, &sent_on(&own), now).unwrap(), "alice");
        assert_eq!(principal(&mut grants, &sent_on(&other), now), None);

        grant(&mut grants, "bob", Holder::FirstLine, now);
        assert_eq!(principal(&mut grants, &sent_on(&own), now + UNUSED_FOR / 2).unwrap(), "alice");
        assert_eq!(principal(&mut grants, &sent_on(&other), now + UNUSED_FOR), None);
        assert_eq!(principal(&mut grants, &sent_on(&own), now + UNUSED_FOR * 100).unwrap(), "alice");
    }

    #[test]
    fn a_grant_for_one_connection_is_no_others_and_is_forgotten_with_it() {
        let (mut grants, now, (own, life), (other, _other)) =
            (Grants::default(), Instant::now(), Line::stand_in(), Line::stand_in());
        grant(&mut grants, "alice", Holder::Line(own.clone()), now);
        drop(life);
        assert_eq!(principal(&mut grants, &sent_on(&other), now), None);
        (0..2).for_each(|_| assert!(grant(&mut grants, "bob", Holder::FirstLine, now)));
        assert_eq!(grants.0.values().flatten().count(), 1);
    }

    #[test]
    fn a_grant_for_any_connection_is_for_its_address_and_a_short_time() {
        let (mut grants, now, fresh) = (Grants::default(), Instant::now(), || sent_on(&Line::stand_in().0));
        grant(&mut grants, "alice", Holder::AnyLine, now);
        (0..2).for_each(|_| assert_eq!(principal(&mut grants, &fresh(), now).unwrap(), "alice"));
        assert_eq!(principal(&mut grants, &Letter { source: [192, 0, 2, 9].into(), ..fresh() }, now), None);
        assert_eq!(principal(&mut grants, &fresh(), now + UNUSED_FOR), None);
    }

    #[test]
    fn the_table_is_bounded() {
        let (mut grants, now, Letter { source, .. }) =
            (Grants::default(), Instant::now(), sent_on(&Line::stand_in().0));
        let unused =
            |_| Grant { credential: Credential::new("a", "b").unwrap(), source, holder: Holder::FirstLine, made: now };
        grants.0.insert("other@127.0.0.1:1".parse().unwrap(), (0..MOST_GRANTS).map(unused).collect());
        assert!(!grant(&mut grants, "alice", Holder::FirstLine, now));
        assert!(grant(&mut grants, "alice", Holder::FirstLine, now + UNUSED_FOR));
    }
}
