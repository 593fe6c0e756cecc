//! Checks protobuf input for what prost does not: required fields, enum numbers, depth and decoded size.

use std::borrow::Cow;

use super::fields::{Fields, map_entry, utf8};
use super::normalize::normalize;
use super::record::Value;
use crate::ignored::Skipped;
use crate::limits::{Budget, deeper};
use crate::path::Path;
use crate::schema::{Field, FieldSet, Kind, MessageSchema, Shape};
use crate::{DecodeError, Ignored};

/// The bytes to give to prost: the input, less any unknown enum numbers.
pub(crate) fn check<'a>(
    schema: &'static MessageSchema,
    bytes: &'a [u8],
    max_decoded_bytes: usize,
) -> Result<(Cow<'a, [u8]>, Vec<Ignored>), DecodeError> {
    let ignored = Checker::run(schema, bytes, max_decoded_bytes)?.skipped.into_list();
    Ok((if ignored.is_empty() { bytes.into() } else { normalize(schema, bytes).into() }, ignored))
}

/// The same message in the form that the JSON writer needs: no single field twice, and each list in one run.
pub(crate) fn regular<'a>(schema: &'static MessageSchema, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, DecodeError> {
    let irregular = Checker::run(schema, bytes, usize::MAX)?.irregular;
    Ok(if irregular { normalize(schema, bytes).into() } else { bytes.into() })
}

struct Checker {
    budget: Budget,
    skipped: Skipped,
    irregular: bool,
}

/// Where a value lies.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a Path<'a>,
    depth: usize,
    required: bool,
}

impl Checker {
    fn run(schema: &'static MessageSchema, bytes: &[u8], max_decoded_bytes: usize) -> Result<Self, DecodeError> {
        let mut checker =
            Self { budget: Budget::new(max_decoded_bytes), skipped: Skipped::default(), irregular: false };
        checker.budget.spend(schema.size, &Path::Root)?;
        checker.message(schema, bytes, &Path::Root, 0)?;
        Ok(checker)
    }

    fn message(
        &mut self,
        schema: &'static MessageSchema,
        bytes: &[u8],
        path: &Path<'_>,
        depth: usize,
    ) -> Result<(), DecodeError> {
        let depth = deeper(depth, path)?;
        let mut counts = [0_u32; FieldSet::BITS as usize];
        let (mut seen, mut previous, mut previous_key): (FieldSet, _, _) = (0, None, "");
        for item in Fields::new(schema, bytes) {
            let (index, value) = item.map_err(|(field, cause)| {
                DecodeError::new(&field.map_or(*path, |field| Path::Field(path, field.name)), cause)
            })?;
            let (field, count) = (&schema.fields[index], counts[index] as usize);
            let in_run = field.shape != Shape::Single && previous == Some(index);
            self.irregular |= (count > 0 && !in_run) || seen & field.rivals != 0;
            let place = Place { path: &Path::Field(path, field.name), depth, required: schema.requires(index) };
            match (field.shape, value) {
                (Shape::Map, Value::Delimited(entry)) => {
                    let key = self.entry(field, count, entry, place)?;
                    self.irregular |= count > 0 && key <= previous_key;
                    previous_key = key;
                }
                (Shape::List, _) => {
                    self.budget.grow_list(field.kind, count, place.path)?;
                    self.value(field.kind, value, Place { path: &Path::Index(place.path, count), ..place })?;
                }
                _ => {
                    self.budget.spend(field.kind.boxed_size(), place.path)?;
                    self.value(field.kind, value, place)?;
                }
            }
            counts[index] = counts[index].saturating_add(1);
            seen |= 1 << index;
            previous = Some(index);
        }
        let missing = schema.members(schema.required & !seen).next();
        missing.map_or(Ok(()), |field| Err(DecodeError::missing(path, field, None)))
    }

    /// An entry without a value passes: that is how prost writes a value that equals its default.
    fn entry<'a>(
        &mut self,
        field: &Field,
        count: usize,
        entry: &'a [u8],
        place: Place<'_>,
    ) -> Result<&'a str, DecodeError> {
        let (key, value) = map_entry(field.kind, entry).map_err(|cause| DecodeError::new(place.path, cause))?;
        self.budget.grow_map(field.kind, count, key, place.path)?;
        if let Some(value) = value {
            self.value(field.kind, value, Place { path: &Path::Key(place.path, key), ..place })?;
        }
        Ok(key)
    }

    fn value(&mut self, kind: Kind, value: Value<'_>, place: Place<'_>) -> Result<(), DecodeError> {
        let Place { path, depth, required } = place;
        match (kind, value) {
            (Kind::Message(schema), Value::Delimited(bytes)) => self.message(schema, bytes, path, depth),
            (Kind::Bytes, Value::Delimited(bytes)) => self.budget.spend(bytes.len(), path),
            (Kind::String, Value::Delimited(bytes)) => {
                utf8(bytes).map_err(|cause| DecodeError::new(path, cause))?;
                self.budget.spend(bytes.len(), path)
            }
            (Kind::Enum(values), Value::Varint(number)) if values.name(number as i32).is_none() => {
                if required {
                    return Err(DecodeError::new(path, format_args!("unknown enum number {}", number as i32)));
                }
                self.skipped.enum_value(values, itoa::Buffer::new().format(number as i32), path);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
