//! A JSON object whose keys are checked one by one. Its errors quote no value, since that may be a secret.

use std::{collections::BTreeMap, fmt};

use mesolith_model::{nearest, quoted};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// More than any object here can use.
const MOST_KEYS: usize = 64;

pub struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Members<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        if !text.trim_start().starts_with('{') {
            return Err("expected a JSON object".into());
        }
        serde_json::from_str(text).map_err(|error| format!("expected a JSON object: {error}"))
    }

    /// Refuses any key but these.
    pub fn allow(&self, keys: &[&str]) -> Result<(), String> {
        only(self.0.keys(), keys)
    }

    /// A value as text. `null` counts as absent.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|value| value.get()).filter(|text| *text != "null")
    }

    /// A value, of which `expected` names the type for the error.
    pub fn get<T: Deserialize<'a>>(&self, key: &str, expected: &str) -> Result<Option<T>, String> {
        self.raw(key).map(serde_json::from_str).transpose().map_err(|_| format!("{key}: expected {expected}"))
    }
}

/// Refuses a key that is not among the known ones.
pub fn only<'a>(mut keys: impl Iterator<Item = &'a String>, known: &[&str]) -> Result<(), String> {
    match keys.find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(unknown("key", key, known.iter().copied())),
        None => Ok(()),
    }
}

/// Says that a word is unknown, and what may have been meant.
pub fn unknown<'a>(what: &str, word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(&word.to_ascii_lowercase().replace("slave", "agent"), known.clone()) {
        Some(meant) => format!("unknown {what} {} (did you mean \"{meant}\"?)", quoted(word)),
        None => format!("unknown {what} {}: expected one of {}", quoted(word), known.collect::<Vec<_>>().join(", ")),
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(BTreeMap::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            if self.0.contains_key(&key) {
                return Err(A::Error::custom(format!("the key {} is given twice", quoted(&key))));
            }
            if self.0.len() == MOST_KEYS {
                return Err(A::Error::custom(format!("more than {MOST_KEYS} keys")));
            }
            self.0.insert(key, value);
        }
        Ok(self)
    }
}
