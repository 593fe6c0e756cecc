//! The Rust hooks that a binary knows by name.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::{
    Hook, Points,
    hook::AnyHook,
    shipped::{Audit, Policy, Stamp},
};

/// The `parameters` of a hook in `--modules`.
pub type Parameters = serde_json::Map<String, serde_json::Value>;

type Factory = dyn Fn(&Parameters) -> Result<Built, String> + Send + Sync;

/// A Rust hook that has accepted its parameters.
pub(crate) struct Built {
    pub hook: Arc<dyn AnyHook>,
    pub points: Points,
    pub default_points: Points,
    pub warnings: Vec<String>,
    /// If not, it never waits either, and needs no thread.
    pub may_block: bool,
}

/// Rust hooks by name. The default has the shipped ones: `audit`, `policy` and `stamp`.
#[derive(Clone)]
pub struct Registry(BTreeMap<String, Arc<Factory>>);

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self(BTreeMap::new());
        registry.insert("audit", true, Audit::new);
        registry.insert("policy", false, Policy::new);
        registry.insert("stamp", false, Stamp::new);
        registry
    }
}

impl Registry {
    /// Makes a hook known to `--hooks` and to `"builtin"`, in place of any that has this name. `make` runs when a
    /// daemon that chose the hook starts, and its error stops the start. [`Hook`] has an example.
    pub fn register<H: Hook>(
        &mut self,
        name: &str,
        make: impl Fn(&Parameters) -> Result<H, String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.insert(name, true, make);
        self
    }

    fn insert<H: Hook>(
        &mut self,
        name: &str,
        may_block: bool,
        make: impl Fn(&Parameters) -> Result<H, String> + Send + Sync + 'static,
    ) {
        let build = move |parameters: &Parameters| {
            let hook = make(parameters)?;
            let (points, default_points, warnings) = (hook.points(), hook.default_points(), hook.warnings());
            Ok(Built { hook: Arc::new(hook), points, default_points, warnings, may_block })
        };
        self.0.insert(name.into(), Arc::new(build));
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn build(&self, name: &str, parameters: &Parameters) -> Option<Result<Built, String>> {
        self.0.get(name).map(|build| build(parameters))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
