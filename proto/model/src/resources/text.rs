//! Resources as people write them: the `--resources` flag.

use std::{collections::BTreeMap, str::FromStr};

use mesolith_wire::{json, v1};

use super::{Amount, Name, Resource, Resources};
use crate::{Invalid, Role, invalid::refuse, quoted};

impl Resource {
    /// Reads `name(role):amount` entries that are separated by `;` or line ends, or else a JSON array of resources.
    /// What names no role is reserved for `default_role`. Empty amounts are kept, to show that a name was given.
    ///
    /// ```
    /// use mesolith_model::{Resource, Role};
    ///
    /// let listed = Resource::parse_list("cpus:2;disk(*):0", &Role::parse("web")?)?;
    /// assert_eq!(listed.iter().map(Resource::to_string).collect::<Vec<_>>(), ["cpus(web):2", "disk:0"]);
    /// # Ok::<(), mesolith_model::Invalid>(())
    /// ```
    pub fn parse_list(text: &str, default_role: &Role) -> Result<Vec<Self>, Invalid> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let listed = if text.starts_with('[') {
            from_json(text, default_role)?
        } else {
            let parse = |entry| from_entry(entry, default_role).map_err(|fault| fault.within(quoted(entry)));
            entries(text).map(parse).collect::<Result<_, _>>()?
        };
        let mut types = BTreeMap::new();
        for resource in &listed {
            let kind = resource.amount.shape().0;
            if *types.entry(&resource.name).or_insert(kind) != kind {
                refuse!(
                    "{} is given with two types; it must be a number, ranges or a set",
                    quoted(resource.name.as_str())
                );
            }
        }
        Ok(listed)
    }
}

/// A line end separates entries too, except within brackets.
fn entries(text: &str) -> impl Iterator<Item = &str> {
    let mut open = false;
    let ends_entry = move |c: char| {
        open = matches!(c, '[' | '{') || (open && !matches!(c, ']' | '}' | ';'));
        c == ';' || (matches!(c, '\n' | '\r') && !open)
    };
    text.split(ends_entry).map(str::trim).filter(|entry| !entry.is_empty())
}

fn from_entry(entry: &str, default_role: &Role) -> Result<Resource, Invalid> {
    let Some((label, amount)) = entry.split_once(':') else {
        refuse!("expected a name and an amount, such as cpus:4");
    };
    let (name, role) = match label.trim().split_once('(') {
        None if !label.contains(')') => (label, default_role.clone()),
        Some((name, role)) if role.ends_with(')') => (name, Role::parse(role[..role.len() - 1].trim())?),
        _ => refuse!("expected the role in parentheses after the name, such as cpus(web):4"),
    };
    let name = Name::parse(name.trim())?;
    let amount = match amount.trim() {
        text if text.starts_with('[') => Amount::Ranges(text.parse()?),
        text if text.starts_with('{') => Amount::Set(text.parse()?),
        text if text.parse::<f64>().is_ok() => Amount::Scalar(text.parse()?),
        _ if name == Name::MEM || name == Name::DISK => refuse!("expected a number of MB without a unit, such as 1024"),
        _ => refuse!("expected a number, ranges or a set"),
    };
    Resource::new(name, &role, amount)
}

fn from_json(text: &str, default_role: &Role) -> Result<Vec<Resource>, Invalid> {
    let items: Vec<&serde_json::value::RawValue> =
        serde_json::from_str(text).map_err(|fault| Invalid(format!("not a JSON array of resources: {fault}")))?;
    let parse = |item: &str| {
        let decoded = json::from_slice::<v1::Resource>(item.as_bytes()).map_err(|fault| Invalid(fault.to_string()))?;
        if let Some(ignored) = decoded.ignored.first() {
            refuse!("{ignored}");
        }
        let mut wire = decoded.message;
        if wire.role.is_none() && wire.reservations.is_empty() {
            wire.role = Some(default_role.to_string());
        }
        Resource::from_wire(&wire)
    };
    let numbered = items.iter().zip(1..);
    numbered.map(|(item, number)| parse(item.get()).map_err(|fault| fault.within(format!("entry {number}")))).collect()
}

impl FromStr for Resources {
    type Err = Invalid;

    /// Reads the notation of [`Resource::parse_list`].
    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ok(Resource::parse_list(text, &Role::any())?.into_iter().collect())
    }
}
