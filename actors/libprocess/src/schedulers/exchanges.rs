//! Authentication. A second pid runs the exchange on behalf of a driver, which then has a grant.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use mesolith_model::quoted;
use mesolith_runtime::http::{Line, Refusal, warn_of_stranger};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tracing::info;

use super::{Fault, Schedulers, cram_md5, grants::Holder, lock, session::PARTING, troubles::Subject};
use crate::{Letter, Message, Peer, Pid, messages::*};

const MOST_EXCHANGES: usize = 1024;
const MOST_OF_ONE_HOST: usize = 64;
const PATIENCE: Duration = Duration::from_secs(15);

/// The exchanges under way.
#[derive(Default)]
pub(super) struct Exchanges {
    pub begun: u64,
    open: BTreeMap<(IpAddr, Pid), (mpsc::Sender<Letter>, oneshot::Sender<()>)>,
}

/// The letters of an exchange, and what wakes it when another has taken its place.
type Inbox = (mpsc::Receiver<Letter>, oneshot::Receiver<()>);

impl Exchanges {
    /// It ends an earlier exchange with the same client.
    fn open(&mut self, source: IpAddr, client: &Pid) -> Option<Inbox> {
        self.begun += 1;
        let key = (source, client.clone());
        self.open.retain(|own, (letters, _)| *own != key && !letters.is_closed());
        let of_host = self.open.keys().filter(|own| own.0 == source).count();
        if self.open.len() >= MOST_EXCHANGES || of_host >= MOST_OF_ONE_HOST {
            return None;
        }
        let ((sender, letters), (place, replaced)) = (mpsc::channel(2), oneshot::channel());
        self.open.insert(key, (sender, place));
        Some((letters, replaced))
    }
}

/// Why an exchange has given no grant.
enum Failure {
    /// The driver gives up.
    Denied(String),
    /// The driver tries again.
    Confused(String),
    Replaced,
}

impl Schedulers {
    pub(super) fn begin_exchange(self: &Arc<Self>, letter: &Letter) -> Result<(), Fault> {
        let driver = letter.open::<AuthenticateMessage>()?.pid.parse();
        let driver: Pid = driver.map_err(|fault| Refusal::bad_request(format!("pid: {fault}")))?;
        let letters = lock(&self.exchanges).open(letter.source, &letter.from);
        let letters = letters.ok_or_else(|| Fault::Dropped("too many drivers are authenticating at once".into()))?;
        let (own, first) = (self.clone(), letter.clone());
        actix::spawn(async move { own.run_exchange(first, driver, letters).await });
        Ok(())
    }

    pub(super) fn continue_exchange(&self, letter: &Letter) -> Result<(), Fault> {
        let exchanges = lock(&self.exchanges);
        let sent = exchanges
            .open
            .get(&(letter.source, letter.from.clone()))
            .and_then(|own| own.0.try_send(letter.clone()).ok());
        sent.ok_or_else(|| Fault::Dropped("no authentication awaits it".into()))
    }

    async fn run_exchange(&self, first: Letter, driver: Pid, (mut letters, replaced): Inbox) {
        // A client has a new pid for each attempt, so a trouble is the driver's.
        let subject = Subject { pid: driver.clone(), ..Subject::new(&first, None) };
        let peer = tokio::select! {
            peer = self.reach(&first, &subject) => peer,
            _ = replaced => None,
        };
        let Some(peer) = peer else { return };
        let outcome = timeout(PATIENCE, self.converse(&peer, &first, &driver, &mut letters)).await;
        let late = |_| Err(Failure::Confused(format!("it did not answer within {} s", PATIENCE.as_secs())));
        match outcome.unwrap_or_else(late) {
            Ok(principal) => {
                info!(principal, pid = %driver, "a v0 driver has authenticated");
                peer.send(&AuthenticationCompletedMessage {});
            }
            Err(Failure::Denied(cause)) => {
                warn_of_stranger(
                    Some(first.source),
                    None,
                    format_args!("refused: the v0 driver {driver} failed to authenticate: {cause}"),
                );
                peer.send(&AuthenticationFailedMessage {});
            }
            Err(Failure::Confused(cause)) => {
                warn_of_stranger(
                    Some(first.source),
                    None,
                    format_args!("gave up the authentication of the v0 driver {driver}: {cause}"),
                );
                peer.send(&AuthenticationErrorMessage { error: Some(cause) });
            }
            Err(Failure::Replaced) => {}
        }
    }

    /// Returns the principal.
    async fn converse(
        &self,
        peer: &Peer,
        first: &Letter,
        driver: &Pid,
        letters: &mut mpsc::Receiver<Letter>,
    ) -> Result<String, Failure> {
        peer.send(&AuthenticationMechanismsMessage { mechanisms: vec![cram_md5::NAME.into()] });
        let (AuthenticationStartMessage { mechanism, .. }, second) = expect(letters).await?;
        if mechanism != cram_md5::NAME {
            return Err(Failure::Denied(format!("it chose {}, and only CRAM-MD5 is offered", quoted(&mechanism))));
        }
        let challenge = cram_md5::challenge();
        peer.send(&AuthenticationStepMessage { data: challenge.clone().into() });
        let (AuthenticationStepMessage { data }, third) = expect(letters).await?;
        let holder = self.holder(first, driver, [second, third]).await?;
        let credential = cram_md5::verify(&challenge, &data, &self.config.guard.policy().credentials);
        let credential = credential.map_err(|principal| match principal {
            Some(principal) => Failure::Denied(format!("the secret of the principal {} is wrong", quoted(&principal))),
            None => Failure::Denied("its principal is not in --credentials".into()),
        })?;
        let principal = credential.principal().into();
        match lock(&self.grants).add(driver, first.source, holder, credential, Instant::now()) {
            true => Ok(principal),
            false => Err(Failure::Denied("too many drivers are authenticated".into())),
        }
    }

    /// A proof counts only for the one who has said which driver it is for, so a client that keeps a connection must
    /// send all on that. libmesos keeps none once its link has failed, and closes one after each message.
    async fn holder(&self, first: &Letter, driver: &Pid, later: [Line; 2]) -> Result<Holder, Failure> {
        // Two pids at one address are one program, which has the same connections for both.
        let is_one_program = first.from.address() == driver.address();
        if !self.config.is_closed {
            return Ok(Holder::FirstLine);
        }
        if later.iter().all(|line| *line == first.line) {
            return Ok(if is_one_program { Holder::Line(first.line.clone()) } else { Holder::FirstLine });
        }
        let all_closed = join_all(later.into_iter().chain([first.line.clone()]).map(Line::closed));
        match is_one_program && timeout(PARTING, all_closed).await.is_ok() {
            true => Ok(Holder::AnyLine),
            false => Err(Failure::Confused("it has changed its connection during the exchange".into())),
        }
    }
}

/// The next message, and the connection that it came on.
async fn expect<M: Message>(letters: &mut mpsc::Receiver<Letter>) -> Result<(M, Line), Failure> {
    let letter = letters.recv().await.ok_or(Failure::Replaced)?;
    if letter.kind != M::NAME {
        return Err(Failure::Confused(format!("expected a {}", M::NAME)));
    }
    Ok((letter.open().map_err(|refusal| Failure::Confused(refusal.to_string()))?, letter.line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_host_takes_only_its_share_and_a_finished_or_repeated_exchange_makes_room() {
        let mut exchanges = Exchanges::default();
        let mut open = |host: usize, client: usize| {
            exchanges.open([192, 0, 2, host as u8].into(), &format!("c({client})@192.0.2.1:1").parse().unwrap())
        };
        let mut held: Vec<_> = (0..MOST_OF_ONE_HOST).map(|client| open(0, client).unwrap()).collect();
        assert!(open(0, 999).is_none());
        let _again = open(0, 0).unwrap();
        assert!(held[0].0.is_closed() && held[0].1.try_recv() == Err(oneshot::error::TryRecvError::Closed));

        held.extend((MOST_OF_ONE_HOST..MOST_EXCHANGES).map(|client| open(client / MOST_OF_ONE_HOST, client).unwrap()));
        assert!(open(200, 0).is_none());
        held.pop();
        assert!(open(200, 0).is_some());
    }
}
