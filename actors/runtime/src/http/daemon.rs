//! What the shared endpoints and operator calls ask of a daemon.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ok};
use mesolith_access::Caller;

use super::{Gate, Refusal, Sandbox};
use crate::metrics::Metrics;

/// A master or an agent.
pub trait Daemon {
    /// "master" or "agent".
    fn kind(&self) -> &'static str;

    /// Its flags as text, without secrets.
    fn flags(&self) -> &BTreeMap<String, String>;

    /// Who may reach its routes.
    fn gate(&self) -> &Gate;

    /// The caller that a bearer token proves, if the daemon has issued it.
    fn admit_token(&self, _token: &str) -> Option<Caller> {
        None
    }

    /// All of its metrics.
    fn metrics(&self) -> LocalBoxFuture<'_, Result<Metrics, Refusal>>;

    /// Those of its metrics that a caller may see.
    fn metrics_for(&self, _caller: Caller) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        self.metrics()
    }

    /// The sandbox that a path of `/files` lies in, if it has the form of one. It refuses a caller who may not read that.
    fn sandbox<'a>(
        &'a self,
        _path: &'a str,
        _caller: &'a Caller,
    ) -> LocalBoxFuture<'a, Result<Option<Sandbox>, Refusal>> {
        ok(None).boxed_local()
    }

    /// Each path under which a sandbox is served to a caller, with its folder.
    fn sandboxes<'a>(&'a self, _caller: &'a Caller) -> LocalBoxFuture<'a, Result<BTreeMap<String, PathBuf>, Refusal>> {
        ok(BTreeMap::new()).boxed_local()
    }
}
