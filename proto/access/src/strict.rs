//! JSON in which a key may not stand twice, since the second list of rules would silently replace the first.

use std::fmt;

use mesolith_model::{Invalid, quoted};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The text without a byte order mark and the spacing around it.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// The errors quote no value, which might be a secret.
pub(crate) fn object(text: &str) -> Result<Map<String, Value>, Invalid> {
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(Strict(Value::Object(members))) => Ok(members),
        Ok(_) => Err(Invalid("expected a JSON object".into())),
        Err(fault) => Err(Invalid(format!("not valid JSON: {fault}"))),
    }
}

/// The items of a repeated field, which may also be one bare value.
pub(crate) fn items(value: Option<Value>) -> Vec<Value> {
    match value {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items,
        Some(one) => vec![one],
    }
}

struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Reader).map(Self)
    }
}

struct Reader;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| source.next_element().transpose()).map(|item| item.map(|Strict(own)| own)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((key, Strict(value))) = source.next_entry::<String, Strict>()? {
            if members.contains_key(&key) {
                return Err(A::Error::custom(format_args!("the key {} stands twice", quoted(&key))));
            }
            members.insert(key, value);
        }
        Ok(Value::Object(members))
    }
}
