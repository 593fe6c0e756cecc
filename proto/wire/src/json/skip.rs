//! Passes over the value of an unknown field. serde's `IgnoredAny` would not bound its depth.

use std::fmt::{self, Formatter};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::read::Reader;
use crate::limits::deeper;
use crate::path::Path;

/// Yields whether the value was other than `null`.
pub(super) struct Skip<'a> {
    pub reader: &'a mut Reader,
    pub path: &'a Path<'a>,
    pub depth: usize,
}

impl Skip<'_> {
    fn enter<E: Error>(&mut self) -> Result<(), E> {
        self.depth = deeper(self.depth, self.path).map_err(|error| self.reader.fail(error))?;
        Ok(())
    }

    fn inner(&mut self) -> Skip<'_> {
        Skip { reader: self.reader, path: self.path, depth: self.depth }
    }
}

impl<'de> DeserializeSeed<'de> for Skip<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(mut self, input: D) -> Result<bool, D::Error> {
        input.deserialize_any(self.inner()).inspect_err(|error| self.reader.blame(self.path, error))
    }
}

impl<'de> Visitor<'de> for Skip<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E>(self, _: bool) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_i64<E>(self, _: i64) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_u64<E>(self, _: u64) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_f64<E>(self, _: f64) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_str<E>(self, _: &str) -> Result<bool, E> {
        Ok(true)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<bool, A::Error> {
        self.enter()?;
        while elements.next_element_seed(self.inner())?.is_some() {}
        Ok(true)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<bool, A::Error> {
        self.enter()?;
        while members.next_key::<IgnoredAny>()?.is_some() {
            members.next_value_seed(self.inner())?;
        }
        Ok(true)
    }
}
