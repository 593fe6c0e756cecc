//! Stands before every route: it turns foreign web pages away, authenticates, and applies rules over whole routes.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpMessage, HttpRequest};
use mesolith_access::{Action, Caller, Credential, Guard, Realm};

use super::{Browsers, Daemon, Refusal};

/// Who may reach a daemon's routes. The default lets in all but web pages from elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    /// The credentials and ACLs.
    pub guard: Guard,
    /// The names and origins that a browser may use.
    pub browsers: Browsers,
    /// The certificates, if the daemon speaks TLS.
    pub tls: Option<mesolith_tls::Server>,
}

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    /// Everybody, since it tells nothing about the cluster.
    Anyone,
    /// Whoever has the secret in its path, or proves itself in the route's own protocol.
    Holder,
    /// Whoever authenticates, if that realm is closed.
    In(Realm),
}

impl Who {
    /// The readers of pages.
    pub const READERS: Self = Self::In(Realm::ReadOnly);
    /// Those who change the cluster.
    pub const WRITERS: Self = Self::In(Realm::ReadWrite);

    /// What `/help` calls it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Anyone => "anyone",
            Self::Holder => "holder",
            Self::In(realm) => realm.name(),
        }
    }
}

/// A caller for whom another daemon vouches. Only a request that comes through no socket has one.
pub(super) struct Vouched(pub Caller);

/// Who makes a request that has passed the gate.
pub fn caller(request: &HttpRequest) -> Caller {
    request.extensions().get::<Caller>().cloned().unwrap_or_default()
}

/// Lets a request through to the route at `path`, and leaves its [`caller`] with it.
pub(super) fn admit(
    request: &HttpRequest,
    (path, who, needs): (&str, Who, Option<Action>),
    daemon: &dyn Daemon,
) -> Result<(), Refusal> {
    let gate = daemon.gate();
    let vouched = request.extensions_mut().remove::<Vouched>();
    let caller = match (vouched, who) {
        (Some(Vouched(caller)), _) => caller,
        (None, who) => {
            gate.browsers.admit(request).inspect_err(|refusal| log(request, None, refusal))?;
            match who {
                Who::In(realm) if gate.guard.is_closed(realm) => authenticate(request, realm, daemon)?,
                _ => gate.guard.caller(None),
            }
        }
    };
    if let Some(action) = needs {
        caller.check(action, (action == Action::GetEndpoint).then(|| rule_path(path)))?;
    }
    if !caller.is_default() {
        request.extensions_mut().insert(caller);
    }
    Ok(())
}

/// Mesos has no `/metrics`, so the rules that close its snapshot close that too.
fn rule_path(path: &str) -> &str {
    if path == "/metrics" { "/metrics/snapshot" } else { path }
}

fn authenticate(request: &HttpRequest, realm: Realm, daemon: &dyn Daemon) -> Result<Caller, Refusal> {
    let guard = &daemon.gate().guard;
    let given = request.headers().get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    let credential = given.filter(|_| realm != Realm::Executors).and_then(Credential::from_basic);
    let admitted = match &credential {
        Some(credential) => guard.authenticate(credential),
        None if matches!(realm, Realm::Executors | Realm::ReadWrite) => {
            given.and_then(bearer).and_then(|token| daemon.admit_token(token))
        }
        None => None,
    };
    admitted.ok_or_else(|| {
        let refusal = challenge(realm, daemon.kind(), given.is_some());
        // An unknown name may be a secret in the wrong field.
        let known = credential.as_ref().map(Credential::principal);
        log(request, known.filter(|name| guard.policy().credentials.get(name).is_some()), &refusal);
        refusal
    })
}

fn bearer(header: &[u8]) -> Option<&str> {
    let (scheme, token) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn challenge(realm: Realm, kind: &str, has_tried: bool) -> Refusal {
    let (scheme, cause) = match (realm, has_tried) {
        (Realm::Executors, false) => ("Bearer", "needs the token in MESOS_EXECUTOR_AUTHENTICATION_TOKEN"),
        (Realm::Executors, true) => ("Bearer", "does not accept this token"),
        (_, false) => ("Basic", "needs a principal and its secret, by HTTP basic authentication"),
        (_, true) => ("Basic", "does not accept these credentials"),
    };
    // One realm for all, or a browser would ask again at the first form.
    let header = HeaderValue::try_from(format!("{scheme} realm=\"mesolith-{kind}\"")).expect("it is ASCII");
    Refusal::new(StatusCode::UNAUTHORIZED, format!("the {kind} {cause} (--{})", realm.flag()))
        .with_header(header::WWW_AUTHENTICATE, header)
}

pub(super) fn log(request: &HttpRequest, principal: Option<&str>, refusal: &Refusal) {
    // The first segments name the route; a later one may be a token.
    let path = mesolith_model::quoted(&Vec::from_iter(request.path().splitn(5, '/').take(4)).join("/"));
    let peer = request.peer_addr().map(|address| address.ip());
    super::warn_of_stranger(peer, principal, format_args!("refused {path}: {refusal}"));
}
