//! A master's time as the leader.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::watch;

/// For this part of a session timeout after a confirmation, no successor can have been elected. The rest allows for the
/// servers of an ensemble, which tell each other of live sessions up to a quarter of the timeout late.
const CERTAIN: f64 = 0.6;

/// The actor's handle on its leadership. The default is a lone master's, which only [`fail`](Self::fail) ends.
#[derive(Clone, Default)]
pub(crate) struct Term(Arc<Shared>);

#[derive(Default)]
struct Shared {
    lease: Mutex<Option<Lease>>,
    changed: Condvar,
    end: watch::Sender<Option<End>>,
}

#[derive(Clone, Copy)]
struct Lease {
    confirmed: Moment,
    session_timeout: Duration,
}

/// Why a term is over.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum End {
    /// The master may stand again.
    Deposed(String),
    /// The process cannot go on.
    Failed(String),
}

/// A time by both clocks, since the monotonic one stands still while a machine is suspended.
#[derive(Clone, Copy)]
pub(crate) struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Term {
    /// The term of a master whose place was confirmed by a request that it sent at `confirmed`.
    pub fn elected(confirmed: Moment, session_timeout: Duration) -> Self {
        Self(Arc::new(Shared { lease: Mutex::new(Some(Lease { confirmed, session_timeout })), ..Shared::default() }))
    }

    /// Whether this master is certain to be the leader now. The actor asks before every batch of effects.
    ///
    /// While that is in doubt it waits for a confirmation, so that a short outage of ZooKeeper costs no election. A
    /// whole session timeout after the last one it is false at once, and stays so.
    pub fn holds(&self) -> bool {
        let mut lease = self.lease();
        while self.0.end.borrow().is_none() {
            let Some(Lease { confirmed, session_timeout }) = *lease else { return true };
            match confirmed.age() {
                age if age < session_timeout.mul_f64(CERTAIN) => return true,
                age if age < session_timeout => {
                    let woken = self.0.changed.wait_timeout(lease, session_timeout - age);
                    lease = woken.unwrap_or_else(PoisonError::into_inner).0;
                }
                _ => self.mark(Self::lapse(session_timeout)),
            }
        }
        false
    }

    /// Whether [`holds`](Self::holds) would say so without waiting.
    pub fn is_certain(&self) -> bool {
        self.lease().is_none_or(|lease| lease.confirmed.age() < lease.session_timeout.mul_f64(CERTAIN))
    }

    /// Gives up, since the state cannot go on. The actor does nothing more afterwards.
    pub fn fail(&self, cause: &str) {
        self.end(End::Failed(cause.into()));
    }

    /// Notes the answer to a request that was sent at `confirmed`.
    pub fn renew(&self, confirmed: Moment) {
        self.lease().iter_mut().for_each(|lease| lease.confirmed = confirmed);
        self.0.changed.notify_all();
    }

    /// The first cause counts.
    pub fn end(&self, cause: End) {
        let _lease = self.lease();
        self.mark(cause);
    }

    /// Resolves when the term is over, also if its lease runs out while the actor is idle.
    pub async fn ended(&self) -> End {
        let mut end = self.0.end.subscribe();
        loop {
            if let Some(cause) = end.borrow_and_update().clone() {
                return cause;
            }
            let lease = *self.lease();
            match lease.map(|own| (own.session_timeout.checked_sub(own.confirmed.age()), own.session_timeout)) {
                None => _ = end.changed().await,
                Some((Some(left), _)) => _ = tokio::time::timeout(left, end.changed()).await,
                Some((None, session_timeout)) => self.end(Self::lapse(session_timeout)),
            }
        }
    }

    fn lapse(session_timeout: Duration) -> End {
        End::Deposed(format!("ZooKeeper has not confirmed it for {session_timeout:?}"))
    }

    /// The caller holds the lease's lock, so that no waiter misses this.
    fn mark(&self, cause: End) {
        self.0.end.send_modify(|end| _ = end.get_or_insert(cause));
        self.0.changed.notify_all();
    }

    fn lease(&self) -> MutexGuard<'_, Option<Lease>> {
        self.0.lease.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(1000);

    /// As after a suspension of the machine.
    fn ago(seconds: u64) -> Moment {
        Moment(Instant::now(), SystemTime::now() - Duration::from_secs(seconds))
    }

    #[tokio::test]
    async fn a_lone_term_lasts_until_it_fails_and_keeps_the_first_cause() {
        let term = Term::default();
        assert!(term.holds());
        ["first", "second"].into_iter().for_each(|cause| term.fail(cause));
        assert_eq!((term.holds(), term.ended().await), (false, End::Failed("first".into())));
    }

    #[tokio::test]
    async fn a_leader_that_wakes_after_its_session_timeout_is_deposed_for_good() {
        assert!(Term::elected(ago(500), TIMEOUT).holds());
        let term = Term::elected(ago(1001), TIMEOUT);
        assert!(!term.holds());
        term.renew(Moment::now());
        assert!(!term.holds());
        assert_eq!(Term::elected(ago(1001), TIMEOUT).ended().await, Term::lapse(TIMEOUT));
    }

    #[test]
    fn a_leader_in_doubt_waits_for_the_verdict() {
        for confirmed in [true, false] {
            let term = Term::elected(ago(700), TIMEOUT);
            thread::scope(|scope| {
                let asker = scope.spawn(|| term.holds());
                thread::sleep(Duration::from_millis(20));
                assert!(!asker.is_finished());
                if confirmed {
                    term.renew(Moment::now())
                } else {
                    term.end(End::Deposed(String::new()))
                }
                assert_eq!(asker.join().unwrap(), confirmed);
            });
        }
    }
}
