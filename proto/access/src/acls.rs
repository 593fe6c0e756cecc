//! Access control lists, in Mesos's format and with its semantics.

mod excerpt;

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use mesolith_model::{Invalid, quoted};
use serde_json::Value;

use crate::{Action, Credentials, action::Objects, strict};

/// The endpoints that `get_endpoints` governs.
const PATHS: [&str; 6] = [
    "/containerizer/debug",
    "/containers",
    "/files/debug",
    "/logging/toggle",
    "/metrics/snapshot",
    "/monitor/statistics",
];

/// The rules of `--acls`. For each action, the first rule that matches both caller and object decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acls {
    /// The answer where no rule matches.
    permissive: bool,
    /// By action.
    rules: Vec<Vec<Rule>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    principals: Entity,
    objects: Entity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entity {
    /// Matches all, and allows.
    Any,
    /// Matches all, and denies.
    None,
    Some(BTreeSet<String>),
    /// As `Some`, but `a/%` stands for all roles below `a`.
    Roles(BTreeSet<String>),
}

impl Entity {
    fn matches(&self, name: Option<&str>) -> bool {
        match self {
            Self::Any | Self::None => true,
            Self::Some(names) => name.is_some_and(|name| names.contains(name)),
            Self::Roles(roles) => name.is_some_and(|name| {
                let is_above = |own: &String| own.ends_with("/%") && name.starts_with(&own[..own.len() - 1]);
                roles.contains(name) || roles.iter().any(is_above)
            }),
        }
    }
}

impl Acls {
    /// The answer where no rule matches.
    pub fn is_permissive(&self) -> bool {
        self.permissive
    }

    /// The principals of rules that are not in `known`, but differ from one there only in case or in marks at their
    /// ends, each with that one. A rule that was to deny it something misses it.
    pub fn near_misses<'a>(&'a self, known: &'a Credentials) -> BTreeMap<&'a str, &'a str> {
        let plain = |name: &str| name.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let meant = BTreeMap::from_iter(known.principals().map(|name| (plain(name), name)));
        let named = self.rules.iter().flatten().filter_map(|rule| match &rule.principals {
            Entity::Some(names) => Some(names),
            _ => None,
        });
        let unknown = named.flatten().filter(|name| known.get(name).is_none());
        unknown.filter_map(|name| Some((name.as_str(), *meant.get(&plain(name))?))).collect()
    }

    /// Whether `principal` may do `action` to `object`. A missing principal or object matches only ANY and NONE.
    pub fn allows(&self, principal: Option<&str>, action: Action, object: Option<&str>) -> bool {
        let matches = |rule: &&Rule| rule.principals.matches(principal) && rule.objects.matches(object);
        self.rules[action as usize].iter().find(matches).map_or(self.permissive, Rule::allows)
    }

    /// Whether `principal` may do `action` to every object, so that nothing needs to be filtered.
    pub fn allows_all(&self, principal: Option<&str>, action: Action) -> bool {
        let mut own = self.rules[action as usize].iter().filter(|rule| rule.principals.matches(principal));
        own.find(|rule| !rule.allows() || rule.objects == Entity::Any).map_or(self.permissive, Rule::allows)
    }
}

impl Rule {
    fn allows(&self) -> bool {
        self.principals != Entity::None && self.objects != Entity::None
    }

    fn read(value: Value, action: Action) -> Result<Self, Invalid> {
        let row = action.row();
        let expected = || format!("expected an object with principals and {}", row.field);
        let Value::Object(mut members) = value else { return Err(Invalid(expected())) };
        let (principals, objects) = (members.remove("principals"), members.remove(row.field));
        if let Some(key) = members.keys().next() {
            return Err(Invalid(format!("unknown key {}: {}", quoted(key), expected())));
        }
        let (Some(principals), Some(objects)) = (principals, objects) else { return Err(Invalid(expected())) };
        Ok(Self {
            principals: entity(principals, Objects::Names).map_err(|fault| fault.within("principals"))?,
            objects: entity(objects, row.objects).map_err(|fault| fault.within(row.field))?,
        })
    }
}

fn entity(value: Value, objects: Objects) -> Result<Entity, Invalid> {
    let expected = r#"expected {"values": [...]}, {"type": "ANY"} or {"type": "NONE"}"#;
    let Value::Object(mut members) = value else { return Err(Invalid(expected.into())) };
    let (kind, values) = (members.remove("type").unwrap_or_default(), strict::items(members.remove("values")));
    if let Some(key) = members.keys().next() {
        return Err(Invalid(format!("unknown key {}: {expected}", quoted(key))));
    }
    match kind.as_str() {
        Some("ANY") => Ok(Entity::Any),
        Some("NONE") => Ok(Entity::None),
        name if name == Some("SOME") || kind.is_null() => listed(values, objects),
        _ => Err(Invalid(format!("the type is {}; expected SOME, ANY or NONE", quoted(&kind.to_string())))),
    }
}

fn listed(values: Vec<Value>, objects: Objects) -> Result<Entity, Invalid> {
    let name = |value: Value| value.as_str().map(String::from).ok_or_else(|| Invalid("values must be strings".into()));
    let names = values.into_iter().map(name).collect::<Result<BTreeSet<_>, _>>()?;
    let stray_path = names.iter().find(|path| !PATHS.contains(&path.as_str()));
    match (objects, stray_path) {
        (Objects::Whole, ..) => Err(Invalid("the type must be ANY or NONE".into())),
        (Objects::Paths, Some(path)) => {
            Err(Invalid(format!("{} has no rules of this kind; these do: {}", quoted(path), PATHS.join(", "))))
        }
        (Objects::Roles, _) if names.iter().any(|role| role.ends_with("/%")) => Ok(Entity::Roles(names)),
        _ => Ok(Entity::Some(names)),
    }
}

impl FromStr for Acls {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut members = strict::object(text)?;
        let permissive = match members.remove("permissive").unwrap_or_default() {
            Value::Null => true,
            Value::Bool(value) => value,
            Value::String(text) if text == "true" || text == "false" => text == "true",
            _ => return Err(Invalid("permissive: expected true or false".into())),
        };
        let mut read = |&action: &Action| {
            let rule = |(index, value)| {
                Rule::read(value, action).map_err(|fault| fault.within(format!("{}[{index}]", action.key())))
            };
            strict::items(members.remove(action.key())).into_iter().enumerate().map(rule).collect()
        };
        let rules = Action::ALL.iter().map(&mut read).collect::<Result<_, _>>()?;
        members.keys().next().map_or(Ok(Self { permissive, rules }), |key| Err(unknown(key)))
    }
}

fn unknown(key: &str) -> Invalid {
    let hint = match mesolith_model::nearest(key, Action::ALL.iter().map(|action| action.key()).chain(["permissive"])) {
        Some(known) => format!("did you mean {known}?"),
        None => "docs/acls.md lists the keys".into(),
    };
    Invalid(format!("unknown key {}: {hint}", quoted(key)))
}

#[cfg(test)]
mod tests;
