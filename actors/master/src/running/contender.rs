//! One of several masters: it stands, waits, leads until it is deposed, and stands again under a new id.

use std::{convert::Infallible, fs, io, net::TcpListener, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use futures::{FutureExt, future::pending};
use mesolith_detector::{
    Backoff,
    zookeeper::{Candidate, Url},
};
use mesolith_registry::{
    Registry,
    zookeeper::{self, Candidacy, Journal},
};
use mesolith_runtime::{Clock, http::Server};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{info, warn};
use uuid::Uuid;

use super::{
    leader::{self, Founding, Leader},
    standby::Standby,
};
use crate::{
    Config,
    term::{End, Moment, Term},
};

const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const TIME_TO_WITHDRAW: Duration = Duration::from_secs(1);
const CONFIRMATIONS_PER_SESSION_TIMEOUT: u32 = 10;
const IDS_REMEMBERED: usize = 4;

/// How a leader is elected. The durations are the flags of the same names.
#[derive(Clone, Debug)]
pub struct Election {
    /// `--zk`.
    pub url: Url,
    /// How long a leader may be silent.
    pub zk_session_timeout: Duration,
    /// How long a new leader may take to read the registry.
    pub registry_fetch_timeout: Duration,
    /// How long a write may take.
    pub registry_store_timeout: Duration,
    /// A file for the ids under which this master has stood lately. No other running master may have it.
    pub id_file: PathBuf,
}

enum Office {
    Standby(Server),
    Leader(Leader),
}

pub(super) struct Contender {
    election: Election,
    listener: TcpListener,
    standby: Standby,
    office: Option<Office>,
    candidacy: Option<Rc<Candidacy>>,
    /// The newest is first.
    ids: Vec<String>,
}

impl Contender {
    pub fn new(config: Config, election: Election, listener: TcpListener) -> Self {
        let (clock, directions) = (Clock::new(), watch::Sender::new(Err("ZooKeeper has not answered yet".into())));
        let standby = Standby { config: Arc::new(config), started: clock.now(), clock, directions };
        let ids = fs::read_to_string(&election.id_file).unwrap_or_default().lines().map(String::from).collect();
        Self { election, listener, standby, office: None, candidacy: None, ids }
    }

    /// Returns only with what the process cannot get over.
    pub async fn run(&mut self) -> String {
        let (mut backoff, mut last_cause) = (Backoff::new(LONGEST_PAUSE), String::new());
        loop {
            if let Err(error) = self.stand_by().await {
                return format!("cannot serve: {error}");
            }
            if self.candidacy.is_some() {
                self.withdraw().await;
                // A master that can never read the registry in time must not spin.
                sleep(LONGEST_PAUSE / 5).await;
            }
            let id = self.new_id();
            let cause = loop {
                let Err(end) = self.contend(id).await;
                let cause = match end {
                    End::Failed(cause) => return cause,
                    End::Deposed(cause) => cause,
                };
                self.standby.directions.send_modify(|directions| *directions = Err(cause.clone()));
                if self.candidacy.is_some() {
                    break cause;
                } else if cause != last_cause {
                    warn!(zk = %self.election.url, cause, "cannot stand for election; trying until it works");
                    last_cause = cause;
                }
                sleep(backoff.next_delay()).await;
            };
            let what = if matches!(self.office, Some(Office::Leader(_))) { "the leader" } else { "a candidate" };
            warn!(cause, "no longer {what}; standing again");
            last_cause.clear();
            backoff.reset();
        }
    }

    /// Stops serving, and then lets the next candidate know.
    pub async fn retire(mut self) {
        self.leave_office().await;
        self.withdraw().await;
    }

    async fn contend(&mut self, id: Uuid) -> Result<Infallible, End> {
        let Standby { config, directions, .. } = self.standby.clone();
        let Election { url, zk_session_timeout, .. } = self.election.clone();
        let info = config.master_info(id);
        let candidacy = Candidacy::new(&url, zk_session_timeout, &info, &self.ids).await;
        let candidacy = Rc::new(candidacy.map_err(|error| self.end_for(error))?);
        self.candidacy = Some(candidacy.clone());
        let session_timeout = candidacy.session_timeout();
        info!(%id, zk = %url, ?session_timeout, "standing for election");

        let own_address = config.node.address.to_string();
        let follow = |first: Option<Candidate>| {
            // Redirecting to an earlier process on this address would go round in circles.
            let leader = first.filter(|first| first.address() != own_address).map(|first| first.authority());
            let new = leader.ok_or_else(|| "an election is under way".to_owned());
            if let (true, Ok(leader)) = (directions.send_replace(new.clone()) != new, &new) {
                info!(leader, "standing by");
            }
        };
        candidacy.await_election(follow).await.map_err(|error| self.end_for(error))?;
        directions.send_modify(|directions| *directions = Err("this master is reading the registry".into()));

        let asked = Moment::now();
        candidacy.confirm().await.map_err(|error| self.end_for(error))?;
        let term = Term::elected(asked, session_timeout);
        let error = tokio::select! {
            end = term.ended() => return Err(end),
            error = candidacy.lost() => error,
            Err(error) = keep_confirming(&candidacy, &term) => error,
            Err(error) = self.lead(id, &candidacy, &term) => error,
        };
        term.end(self.end_for(error));
        Err(term.ended().await)
    }

    async fn lead(&mut self, id: Uuid, candidacy: &Candidacy, term: &Term) -> Result<Infallible, zookeeper::Error> {
        let Election { registry_fetch_timeout: patience, registry_store_timeout, .. } = self.election;
        let Standby { config, clock, started, .. } = self.standby.clone();
        let slow = |_| {
            zookeeper::Error::Passing(format!("reading the registry took over --registry_fetch_timeout, {patience:?}"))
        };
        let (journal, facts) = timeout(patience, Journal::claim(candidacy)).await.map_err(slow)??;
        let (election, (owner, mailbox)) = (journal.election(), leader::mailbox());
        let ((registry, writing), facts) = match config.registry {
            Some(_) => {
                let (registry, writing) = journal.start(owner.recipient(), registry_store_timeout);
                ((registry, writing.left_future()), facts)
            }
            None => ((Registry::in_memory(owner.recipient()), pending().right_future()), Vec::new()),
        };
        info!(%id, election, facts = facts.len(), "elected as the leader");
        let founding =
            Founding { id, election: Some((election, started)), term: term.clone(), registry, facts, mailbox };
        self.leave_office().await;
        match self.listener.try_clone().and_then(|listener| Leader::start(config, clock, founding, listener)) {
            Ok(leader) => self.office = Some(Office::Leader(leader)),
            Err(error) => term.fail(&format!("cannot start to lead: {error}")),
        }
        Err(writing.await)
    }

    fn end_for(&self, error: zookeeper::Error) -> End {
        match error {
            zookeeper::Error::Passing(cause) => End::Deposed(cause),
            lasting => End::Failed(format!("--zk: {}: {lasting}", self.election.url)),
        }
    }

    async fn stand_by(&mut self) -> io::Result<()> {
        if !matches!(self.office, Some(Office::Standby(_))) {
            self.leave_office().await;
            self.office = Some(Office::Standby(self.standby.serve(self.listener.try_clone()?)?));
        }
        Ok(())
    }

    /// New connections wait in the socket's queue until the next server takes them.
    async fn leave_office(&mut self) {
        match self.office.take() {
            Some(Office::Standby(server)) => server.stop().await,
            Some(Office::Leader(leader)) => leader.stop().await,
            None => {}
        }
    }

    /// If this fails, the node goes with its session or at the next candidacy.
    async fn withdraw(&mut self) {
        if let Some(candidacy) = self.candidacy.take() {
            let _ = timeout(TIME_TO_WITHDRAW, candidacy.withdraw()).await;
        }
    }

    fn new_id(&mut self) -> Uuid {
        let id = Uuid::new_v4();
        self.ids.insert(0, id.to_string());
        self.ids.truncate(IDS_REMEMBERED);
        if let Err(error) = fs::write(&self.election.id_file, self.ids.join("\n")) {
            warn!(file = %self.election.id_file.display(), %error, "after a crash, others will wait for this session");
        }
        id
    }
}

async fn keep_confirming(candidacy: &Candidacy, term: &Term) -> Result<Infallible, zookeeper::Error> {
    loop {
        sleep(candidacy.session_timeout() / CONFIRMATIONS_PER_SESSION_TIMEOUT).await;
        let asked = Moment::now();
        candidacy.confirm().await?;
        term.renew(asked);
    }
}
