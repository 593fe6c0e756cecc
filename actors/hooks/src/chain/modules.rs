//! Reads `--modules`. These checks need no file and no registry, so they also cover the hooks that are not chosen.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::{Invalid, quoted, units::parse_duration};
use reqwest::Url;
use serde_json::value::RawValue;

use crate::{
    Parameters, Point, Points,
    members::{Members, unknown},
};

const KEYS: [&str; 9] =
    ["name", "program", "url", "builtin", "points", "parameters", "timeout", "on_failure", "max_in_flight"];
const MOST_IN_FLIGHT: usize = 4096;

/// The hooks that `--modules` defines.
#[derive(Clone, Default)]
pub struct Modules(pub(super) BTreeMap<String, Definition>);

#[derive(Clone)]
pub(super) struct Definition {
    /// Without one, the name is that of a Rust hook.
    pub source: Option<Source>,
    pub points: Option<Points>,
    pub parameters: Parameters,
    pub limits: Limits,
}

#[derive(Clone)]
pub(super) enum Source {
    Builtin(String),
    Program(Vec<String>),
    Url(Url),
}

/// How much the manager puts up with from one hook.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub timeout: Duration,
    pub ignore_failures: bool,
    /// At each of its points.
    pub max_in_flight: usize,
}

impl Default for Definition {
    fn default() -> Self {
        let limits = Limits { timeout: Duration::from_secs(5), ignore_failures: false, max_in_flight: 64 };
        Self { source: None, points: None, parameters: Parameters::new(), limits }
    }
}

impl Modules {
    /// Adds the definitions of one JSON document. Empty text has none.
    pub fn add(&mut self, text: &str) -> Result<(), Invalid> {
        for (index, entry) in entries(text).map_err(Invalid)?.into_iter().enumerate() {
            let named = Members::parse(entry.get()).and_then(|members| Ok((name(&members)?, members)));
            let (name, members) = named.map_err(|fault| Invalid(fault).within(format!("hooks[{index}]")))?;
            let definition = definition(&members).map_err(|fault| Invalid(format!("hook \"{name}\": {fault}")))?;
            if self.0.insert(name.clone(), definition).is_some() {
                return Err(Invalid(format!("hook \"{name}\" is defined twice")));
            }
        }
        Ok(())
    }
}

fn entries(text: &str) -> Result<Vec<&RawValue>, String> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let document = Members::parse(text)?;
    if document.get::<Vec<&RawValue>>("libraries", "a list")?.is_some_and(|list| !list.is_empty()) {
        return Err("libraries: C++ modules are not supported; docs/hooks.md shows how a program, a webhook or Rust \
            code takes the place of a hook module"
            .into());
    }
    document.allow(&["hooks", "libraries"]).map_err(|fault| match document.raw("name") {
        Some(_) => r#"a hook goes in a list: {"hooks": [...]}"#.into(),
        None => fault,
    })?;
    Ok(document.get("hooks", "a list of objects")?.unwrap_or_default())
}

fn name(members: &Members<'_>) -> Result<String, String> {
    let Some(name) = members.get::<String>("name", "a string")? else {
        return members.allow(&KEYS).and(Err("\"name\" is missing".into()));
    };
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if !plain || !(1..=100).contains(&name.len()) {
        return Err(format!("name: {}: expected 1 to 100 letters, digits, '_', '-' and '.'", quoted(&name)));
    }
    Ok(name)
}

fn definition(members: &Members<'_>) -> Result<Definition, String> {
    members.allow(&KEYS)?;
    let source = source(members)?;
    let points = members.get::<Vec<String>>("points", "a list of strings")?.map(points).transpose()?;
    if points.is_none() && matches!(source, Some(Source::Program(_) | Source::Url(_))) {
        return Err(r#""points" is missing: it lists where the hook runs, such as ["pre_master_launch_task"]"#.into());
    }
    let parameters = members.get("parameters", r#"an object, such as {"team": "x"}"#)?.unwrap_or_default();
    Ok(Definition { source, points, parameters, limits: limits(members)? })
}

fn source(members: &Members<'_>) -> Result<Option<Source>, String> {
    let program = members.get::<Vec<String>>("program", r#"a list of strings, such as ["/opt/hook.py"]"#)?;
    match (program, members.get::<String>("url", "a string")?, members.get("builtin", "a string")?) {
        (None, None, name) => Ok(name.map(Source::Builtin)),
        (Some(words), None, None) if words.first().is_none_or(String::is_empty) => Err("program: it is empty".into()),
        (Some(words), None, None) if words.iter().any(|word| word.contains('\0')) => {
            Err("program: no argument can hold a NUL character".into())
        }
        (Some(words), None, None) => Ok(Some(Source::Program(words))),
        (None, Some(url), None) => match Url::parse(&url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(Source::Url(url))),
            Ok(_) => Err("url: expected one that starts with http:// or https://".into()),
            Err(error) => Err(format!("url: {error}; expected one such as http://localhost:8000/hook")),
        },
        _ => Err(r#"a hook has only one of "program", "url" and "builtin""#.into()),
    }
}

fn points(names: Vec<String>) -> Result<Points, String> {
    let mut points = Vec::new();
    for name in &names {
        let point: Point = name.parse().map_err(|fault| format!("points: {fault}"))?;
        if points.contains(&point) {
            return Err(format!("points: \"{point}\" is listed twice"));
        }
        points.push(point);
    }
    if points.is_empty() { Err("points: the list is empty".into()) } else { Ok(points.into_iter().collect()) }
}

fn limits(members: &Members<'_>) -> Result<Limits, String> {
    let mut limits = Definition::default().limits;
    if let Some(text) = members.get::<String>("timeout", r#"a duration in a string, such as "5secs""#)? {
        limits.timeout = parse_duration(&text).map_err(|fault| format!("timeout: {fault}"))?;
        if limits.timeout < Duration::from_millis(1) {
            return Err(format!("timeout: {}: expected at least 1ms", quoted(&text)));
        }
    }
    limits.ignore_failures = match members.get::<String>("on_failure", r#""reject" or "ignore""#)?.as_deref() {
        None | Some("reject") => false,
        Some("ignore") => true,
        Some(word) => return Err(format!("on_failure: {}", unknown("value", word, ["reject", "ignore"].into_iter()))),
    };
    let expected = format!("a whole number from 1 to {MOST_IN_FLIGHT}");
    limits.max_in_flight = members.get("max_in_flight", &expected)?.unwrap_or(limits.max_in_flight);
    if !(1..=MOST_IN_FLIGHT).contains(&limits.max_in_flight) {
        return Err(format!("max_in_flight: {}: expected {expected}", limits.max_in_flight));
    }
    Ok(limits)
}
