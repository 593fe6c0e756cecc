//! From `--hooks` and `--modules` to the hooks that one daemon runs.

mod executable;
mod modules;

use std::{fmt, path::PathBuf, sync::Arc};

use mesolith_model::{Invalid, quoted};
use mesolith_tls::{Client, Settings};
use reqwest::Url;

pub(crate) use self::modules::Limits;
pub use self::modules::Modules;
use self::modules::{Definition, Source};
use crate::{Daemon, Parameters, Points, Registry, hook::AnyHook, members::unknown, registry::Built};

/// The hooks that a daemon runs, in order. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub(crate) hooks: Vec<Module>,
    points: Points,
    warnings: Vec<String>,
}

/// One hook of a chain.
#[derive(Clone)]
pub(crate) struct Module {
    pub name: String,
    pub points: Points,
    pub limits: Limits,
    pub kind: Kind,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Rust { builtin: String, hook: Arc<dyn AnyHook>, may_block: bool, warnings: Vec<String> },
    Program { path: PathBuf, arguments: Vec<String>, parameters: Parameters },
    Webhook { url: Url, parameters: Parameters, tls: Option<Client> },
}

impl Chain {
    /// Chooses the hooks that `names` lists, with commas between them, and keeps the points that `daemon` has.
    pub fn load(names: &str, modules: &Modules, registry: &Registry, daemon: Daemon) -> Result<Self, Invalid> {
        let (mut hooks, mut warnings, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        let bare = Definition::default();
        for name in names.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()) {
            if seen.contains(&name) {
                return Err(Invalid(format!("{} is listed twice", quoted(name))));
            }
            seen.push(name);
            let Some(definition) = modules.0.get(name).or(registry.names().any(|own| own == name).then_some(&bare))
            else {
                let known = modules.0.keys().map(String::as_str).chain(registry.names());
                return Err(Invalid(format!("{}; --modules defines further ones", unknown("hook", name, known))));
            };
            match module(name, definition, registry, daemon) {
                Ok(Some(module)) => hooks.push(module),
                Ok(None) => warnings.push(format!("hook \"{name}\" has no point on the {daemon}, and never runs")),
                Err(fault) => return Err(Invalid(format!("hook \"{name}\": {fault}"))),
            }
        }
        if seen.is_empty() && !modules.0.is_empty() {
            warnings.push("--modules defines hooks, but --hooks chooses none".into());
        }
        let mut chain = Self::of(hooks);
        chain.warnings.extend(warnings);
        Ok(chain)
    }

    /// Has its `https` webhooks trust the authorities of `settings` beside the machine's, and present that
    /// certificate to a server that asks for one.
    pub fn with_tls(mut self, settings: &Settings) -> Result<Self, mesolith_tls::Error> {
        let mut shared = None;
        for hook in &mut self.hooks {
            if let Kind::Webhook { url, tls, .. } = &mut hook.kind
                && url.scheme() == "https"
            {
                *tls = Some(shared.clone().map_or_else(|| Client::public(settings), Ok)?);
                shared.clone_from(tls);
            }
        }
        Ok(self)
    }

    /// What [`with_tls`](Self::with_tls) has made, if a hook needs it. The webhooks follow its reloads.
    pub fn tls(&self) -> Option<&Client> {
        self.hooks.iter().find_map(|hook| if let Kind::Webhook { tls, .. } = &hook.kind { tls.as_ref() } else { None })
    }

    fn of(hooks: Vec<Module>) -> Self {
        let warnings = |hook: &Module| match &hook.kind {
            Kind::Rust { warnings, .. } => {
                warnings.iter().map(|own| format!("hook \"{}\": {own}", hook.name)).collect()
            }
            _ => Vec::new(),
        };
        let points = hooks.iter().flat_map(|hook| hook.points.iter()).collect();
        Self { points, warnings: hooks.iter().flat_map(warnings).collect(), hooks }
    }

    /// The points at which it has a hook.
    pub fn points(&self) -> Points {
        self.points
    }

    /// What was given and has no effect, or may be a mistake.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The same hooks at no other points than these, with the warnings of those that are left.
    #[must_use]
    pub fn only(&self, points: Points) -> Self {
        let narrow = |hook: &Module| Module { points: hook.points.filter(|point| points.has(point)), ..hook.clone() };
        Self::of(self.hooks.iter().map(narrow).filter(|hook| !hook.points.is_empty()).collect())
    }
}

/// `None` for a hook that has no point on this daemon, whose program need not be on this machine.
fn module(name: &str, definition: &Definition, registry: &Registry, daemon: Daemon) -> Result<Option<Module>, String> {
    let here = |points: Points| points.filter(|point| point.daemon() == daemon);
    if definition.points.is_some_and(|points| here(points).is_empty()) {
        return Ok(None);
    }
    let (parameters, listed) = (definition.parameters.clone(), definition.points.unwrap_or_default());
    let (kind, points) = match &definition.source {
        Some(Source::Program(words)) => {
            let path = executable::find(&words[0]).map_err(|fault| format!("program: {fault}"))?;
            (Kind::Program { path, arguments: words[1..].to_vec(), parameters }, listed)
        }
        Some(Source::Url(url)) => (Kind::Webhook { url: url.clone(), parameters, tls: None }, listed),
        Some(Source::Builtin(builtin)) => rust(builtin, definition, registry)?,
        None if registry.names().any(|own| own == name) => rust(name, definition, registry)?,
        None => return Err(r#"it needs one of "program", "url" and "builtin""#.into()),
    };
    let module = Module { name: name.into(), points: here(points), limits: definition.limits, kind };
    Ok(Some(module).filter(|module| !module.points.is_empty()))
}

fn rust(builtin: &str, definition: &Definition, registry: &Registry) -> Result<(Kind, Points), String> {
    let built = registry.build(builtin, &definition.parameters);
    let built = built.ok_or_else(|| unknown("builtin", builtin, registry.names()))?;
    let built = built.map_err(|fault| format!("parameters: {fault}"))?;
    let points = definition.points.unwrap_or(built.default_points);
    if let Some(idle) = points.iter().find(|point| !built.points.has(*point)) {
        return Err(format!("points: it has nothing to do at {idle}, only at {}", built.points));
    }
    let Built { hook, may_block, warnings, .. } = built;
    Ok((Kind::Rust { builtin: builtin.into(), hook, may_block, warnings }, points))
}

impl Kind {
    /// Its key in `--modules` and its target, without the parts that may be secrets: arguments, and all of a URL but
    /// its origin.
    pub fn describe(&self) -> (&'static str, String) {
        match self {
            Kind::Rust { builtin, .. } => ("builtin", builtin.clone()),
            Kind::Program { path, .. } => ("program", path.display().to_string()),
            Kind::Webhook { url, .. } => ("url", url.origin().ascii_serialization()),
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut module = f.debug_struct("Module");
        module.field("name", &self.name).field("kind", &self.kind.describe()).field("points", &self.points).finish()
    }
}
