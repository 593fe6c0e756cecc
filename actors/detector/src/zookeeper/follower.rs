//! Watches an election from outside.

use std::{
    convert::Infallible,
    fmt,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use zookeeper_client::{Error, SessionState};

use super::{Candidate, Url, candidates, explain};
use crate::{Backoff, CONNECT_TIMEOUT, address::Address, dial_either};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The watch begins at the first use and ends with the last clone. It has a thread of its own, since its users may come
/// with several runtimes, none of which need last or keep running.
#[derive(Clone)]
pub(crate) struct Follower(Arc<Shared>);

struct Shared {
    url: Url,
    session_timeout: Duration,
    view: OnceLock<watch::Receiver<View>>,
}

#[derive(Clone, Default)]
struct View {
    leader: Option<Candidate>,
    is_current: bool,
    /// Why it is not current, once that is known.
    fault: Option<String>,
}

impl Follower {
    pub fn new(url: Url, session_timeout: Duration) -> Self {
        Self(Arc::new(Shared { url, session_timeout, view: OnceLock::new() }))
    }

    pub fn url(&self) -> &Url {
        &self.0.url
    }

    /// With TLS, a handshake shows whether the certificate has the leader's address or its name.
    pub async fn leader(&self, tls: Option<&mesolith_tls::Client>) -> Result<Address, String> {
        loop {
            let Candidate { by_ip, by_name, .. } = self.elected().await?;
            if tls.is_none() || by_ip == by_name {
                return Ok(by_ip);
            }
            let (ip, name) = (by_ip.to_string(), by_name.to_string());
            let is_by_name = tokio::select! {
                dialled = dial_either([&ip, &name], tls) => dialled.is_ok_and(|(_, verified)| verified == name),
                () = self.superseded(&by_ip) => continue,
            };
            return Ok(if is_by_name { by_name } else { by_ip });
        }
    }

    /// Whether the last leader that was seen is on that host.
    pub fn names(&self, address: &Address) -> bool {
        let is_there = |own: &Candidate| own.by_ip.shares_host(address) || own.by_name.shares_host(address);
        self.0.view.get().is_some_and(|view| view.borrow().leader.as_ref().is_some_and(is_there))
    }

    async fn elected(&self) -> Result<Candidate, String> {
        let mut view = self.view();
        let _ = timeout(CONNECT_TIMEOUT, view.wait_for(|view| view.leader.is_some() || view.fault.is_some())).await;
        let View { leader, is_current, fault } = view.borrow().clone();
        let silence = || if is_current { "no master is registered there".into() } else { explain(&Error::Timeout) };
        leader.ok_or_else(|| fault.unwrap_or_else(silence))
    }

    pub async fn superseded(&self, leader: &Address) {
        let leads = |own: &Candidate| own.by_ip == *leader || own.by_name == *leader;
        if self.view().wait_for(|view| view.is_current && !view.leader.as_ref().is_some_and(leads)).await.is_err() {
            std::future::pending().await
        }
    }

    fn view(&self) -> watch::Receiver<View> {
        let start = || {
            let (url, session_timeout) = (self.0.url.clone(), self.0.session_timeout);
            let (view, seen) = watch::channel(View::default());
            let started = tokio::runtime::Builder::new_current_thread().enable_time().build().and_then(|runtime| {
                let (view, thread) = (view.clone(), thread::Builder::new().name("detector".into()));
                thread.spawn(move || runtime.block_on(follow(&url, session_timeout, &view)))
            });
            if let Err(error) = started {
                view.send_modify(|view| view.fault = Some(format!("cannot start a thread: {error}")));
            }
            seen
        };
        self.0.view.get_or_init(start).clone()
    }
}

async fn follow(url: &Url, session_timeout: Duration, view: &watch::Sender<View>) {
    let mut backoff = Backoff::new(LONGEST_PAUSE);
    let sessions = async {
        loop {
            let Err(fault) = session(url, session_timeout, view, &mut backoff).await;
            view.send_modify(|view| (view.is_current, view.fault) = (false, Some(fault)));
            sleep(backoff.next_delay()).await;
        }
    };
    tokio::select! {
        () = view.closed() => {}
        () = sessions => {}
    }
}

async fn session(
    url: &Url,
    session_timeout: Duration,
    view: &watch::Sender<View>,
    backoff: &mut Backoff,
) -> Result<Infallible, String> {
    let explained = |error| explain(&error);
    let client = url.connect(session_timeout).await.map_err(explained)?;
    // The server may lag behind the one of the last session.
    client.sync("/").await.map_err(explained)?;
    let mut state = client.state_watcher();
    loop {
        let (names, watch) = candidates(&client).await.map_err(explained)?;
        let leader = match names.first() {
            None => None,
            Some(name) => match client.get_data(&format!("/{name}")).await {
                Ok((data, _)) => Some(Candidate::read(&data).ok_or(format!("the node {name} holds no MasterInfo"))?),
                Err(Error::NoNode) => continue,
                Err(other) => return Err(explained(other)),
            },
        };
        view.send_replace(View { leader, is_current: true, fault: None });
        backoff.reset();
        tokio::select! {
            _ = watch.changed() => {}
            // A follower has nothing in its session to lose, and a new one comes about sooner than this one expires.
            state = state.changed() => if state != SessionState::SyncConnected {
                return Err(explained(Error::ConnectionLoss));
            },
        }
    }
}

impl PartialEq for Follower {
    fn eq(&self, other: &Self) -> bool {
        self.url() == other.url()
    }
}

impl Eq for Follower {}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url().fmt(f)
    }
}
