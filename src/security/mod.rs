//! Reads the flags that close a daemon, at its start and again on SIGHUP.

pub(crate) mod tls;
pub(crate) mod token_key;

use std::{convert::Infallible, os::unix::fs::PermissionsExt, path::Path, str::FromStr};

use mesolith_access::{Credential, Guard, OwnCredential, Policy, Realm};
use mesolith_hooks::Chain;
use mesolith_model::{Invalid, Node, quoted};
use mesolith_runtime::http::{Browsers, Gate};
use tokio::signal::unix::Signal;

use crate::{
    Error,
    flags::{Flags, Given},
    master::list,
};

/// What tells master and agent apart here.
pub(crate) struct Doors {
    /// The flag that names the principals.
    credentials: &'static str,
    /// The flag of the daemon's own credential.
    own: Option<&'static str>,
    realms: &'static [Realm],
}

pub(crate) const MASTER: Doors = Doors {
    credentials: "credentials",
    own: None,
    realms: &[Realm::ReadOnly, Realm::ReadWrite, Realm::Frameworks, Realm::Agents, Realm::Drivers],
};

pub(crate) const AGENT: Doors = Doors {
    credentials: "http_credentials",
    own: Some("credential"),
    realms: &[Realm::ReadOnly, Realm::ReadWrite, Realm::Executors, Realm::Providers],
};

type Reload = Box<dyn Fn() -> Result<(), Error> + Send + Sync>;

/// A daemon's guard, and the files that it came from.
pub(crate) struct Security {
    guard: Guard,
    own: OwnCredential,
    sources: Sources,
    realms: &'static [Realm],
    hosts: Vec<String>,
    origins: Vec<String>,
    tls: Option<mesolith_tls::Server>,
    others: Vec<Reload>,
}

struct Sources {
    credentials: Option<Given>,
    acls: Option<Given>,
    own: Option<Given>,
}

impl Sources {
    fn load(&self) -> Result<(Policy, Option<Credential>), Error> {
        let credentials = load(&self.credentials)?.unwrap_or_default();
        Ok((Policy { credentials, acls: load(&self.acls)? }, load(&self.own)?))
    }
}

fn load<T: FromStr<Err = Invalid>>(source: &Option<Given>) -> Result<Option<T>, Error> {
    let load =
        |given: &Given| given.document().and_then(|text| text.parse()).map_err(|own| Error(given.complaint(own)));
    source.as_ref().map(load).transpose()
}

/// The warning about a file of secrets that is open to all, in which it is called `name`.
fn exposure(path: impl AsRef<Path>, name: &str) -> Option<String> {
    let is_public = path.as_ref().metadata().is_ok_and(|file| file.permissions().mode() & 0o007 != 0);
    is_public.then(|| format!("every user of this machine, tasks too, may read {name}: chmod o= it"))
}

impl Security {
    pub fn read(flags: &Flags, doors: &Doors) -> Result<Self, Error> {
        let own = doors.own.and_then(|name| flags.source(name));
        let sources = Sources { credentials: flags.source(doors.credentials), acls: flags.source("acls"), own };
        // A provider changes what the agent offers, so its route is never more open than the operator API.
        let is_implied = |realm| realm == Realm::Providers && flags.get(Realm::ReadWrite.flag());
        let closed: Vec<_> =
            doors.realms.iter().copied().filter(|own| flags.get(own.flag()) || is_implied(*own)).collect();
        if let (Some(realm), None) = (closed.iter().find(|realm| **realm != Realm::Executors), &sources.credentials) {
            return Err(flags.error(realm.flag(), format!("it needs --{}, or nobody could get in", doors.credentials)));
        }
        let (policy, own) = sources.load()?;
        Ok(Self {
            guard: Guard::new(closed, policy),
            own: OwnCredential::new(own),
            sources,
            realms: doors.realms,
            hosts: flags.read("allowed_hosts", |text| list(text, ',', Browsers::parse_host))?,
            origins: flags.read("allowed_origins", |text| list(text, ',', Browsers::parse_origin))?,
            tls: tls::server(flags)?,
            others: Vec::new(),
        })
    }

    /// The gate of the daemon that advertises `node`.
    pub fn gate(&self, node: &Node) -> Gate {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let hosts = self.hosts.iter().cloned().chain([node.hostname.clone(), machine]);
        let browsers = Browsers::new(hosts, self.origins.iter().cloned());
        Gate { guard: self.guard.clone(), browsers, tls: self.tls.clone() }
    }

    /// Its certificates, if it speaks TLS.
    pub fn tls(&self) -> Option<&mesolith_tls::Server> {
        self.tls.as_ref()
    }

    /// Has the certificates of `chain`'s webhooks read again with the rest.
    pub fn reload_webhooks(&mut self, chain: &Chain) {
        if let Some(client) = chain.tls().cloned() {
            self.also_reload(move || Ok(client.reload()?));
        }
    }

    /// What is doubtful about the TLS of the daemon that advertises `node`, or about its lack.
    pub fn doubts_on_tls(&self, node: &Node, is_loopback: bool) -> Vec<String> {
        let has_secrets = self.sources.credentials.is_some() || self.sources.own.is_some();
        match &self.tls {
            Some(tls) => tls::doubts(tls, node),
            None if has_secrets && !is_loopback => vec!["without --tls_cert_file, secrets travel in the clear".into()],
            None => Vec::new(),
        }
    }

    /// What an agent shows to its master.
    pub fn own_credential(&self) -> OwnCredential {
        self.own.clone()
    }

    /// Adds to what [`reload`](Self::reload) does. `reload` must leave things as they were if it fails.
    pub fn also_reload(&mut self, reload: impl Fn() -> Result<(), Error> + Send + Sync + 'static) {
        self.others.push(Box::new(reload));
    }

    /// Reads the files again. Credentials and ACLs change together, or not at all.
    pub fn reload(&self) -> Result<(), Error> {
        let own = self.sources.load().map(|(policy, own)| {
            self.guard.replace(policy);
            self.own.replace(own);
            self.warn();
        });
        let tls = self.tls.as_ref().map_or(Ok(()), |tls| Ok(tls.reload()?));
        let outcomes = [own, tls].into_iter().chain(self.others.iter().map(|reload| reload()));
        let mut faults: Vec<_> = outcomes.filter_map(|outcome| Some(outcome.err()?.0)).collect();
        faults.dedup();
        if faults.is_empty() { Ok(()) } else { Err(Error(faults.join("\n"))) }
    }

    /// Reloads at each signal, and logs the outcome.
    pub async fn follow(&self, mut hangups: Signal) -> Infallible {
        while hangups.recv().await.is_some() {
            match self.reload() {
                Ok(()) => tracing::info!(principals = self.guard.policy().credentials.count(), "reloaded on SIGHUP"),
                Err(error) => {
                    error.0.lines().for_each(|line| tracing::error!("the old settings stay in force: {line}"))
                }
            }
        }
        std::future::pending().await
    }

    /// The flags of the realms that are open.
    pub fn open_doors(&self) -> Vec<String> {
        // Drivers must authenticate wherever frameworks must.
        let is_open = |realm: &&Realm| **realm != Realm::Drivers && !self.guard.is_closed(**realm);
        self.realms.iter().filter(is_open).map(|realm| format!("--{}", realm.flag())).collect()
    }

    /// Logs what is allowed, but unlikely to be meant.
    pub fn warn(&self) {
        for given in [&self.sources.credentials, &self.sources.own].into_iter().flatten() {
            if let Some(doubt) = given.path().and_then(|path| exposure(path, "it")) {
                tracing::warn!("{}", given.complaint(doubt));
            }
            if given.path().is_none() && !given.is_from_environment() {
                let doubt = "every user of this machine, tasks too, may read a command line: put it in a file";
                tracing::warn!("{}", given.complaint(doubt));
            }
        }
        let policy = self.guard.policy();
        for (named, known) in policy.acls.iter().flat_map(|acls| acls.near_misses(&policy.credentials)) {
            tracing::warn!("--acls: the rules for {} do not hold for the principal {}", quoted(named), quoted(known));
        }
    }
}

#[cfg(test)]
mod tests;
