//! Matches the records of one message with its table.

use std::fmt::{self, Display, Formatter};

use super::record::{Value, take_key, take_packed, take_value};
use crate::schema::{Field, Kind, MessageSchema, Shape};

/// Why bytes are not protobuf of the expected type.
pub(crate) enum Malformed {
    Syntax(&'static str),
    WireType { expected: &'static str, found: &'static str },
    Utf8 { offset: usize },
}

impl Display for Malformed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Malformed::Syntax(cause) => write!(f, "invalid protobuf: {cause}"),
            Malformed::WireType { expected, found } => write!(f, "expected wire type {expected}, found {found}"),
            Malformed::Utf8 { offset } => write!(f, "invalid UTF-8 at byte {offset}"),
        }
    }
}

/// Yields each value of a known field, with the field's index. Values have the right wire type, and packed lists come
/// one element at a time. A caller stops at the first error, which names the field if that is known.
pub(crate) struct Fields<'a> {
    schema: &'static MessageSchema,
    rest: &'a [u8],
    packed: (usize, &'a [u8]),
}

type Fault = (Option<&'static Field>, Malformed);

impl<'a> Fields<'a> {
    pub fn new(schema: &'static MessageSchema, bytes: &'a [u8]) -> Self {
        Self { schema, rest: bytes, packed: (0, &[]) }
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<Option<(usize, Value<'a>)>, Fault> {
        let fields = self.schema.fields;
        while self.packed.1.is_empty() {
            if self.rest.is_empty() {
                return Ok(None);
            }
            let (number, wire_type) = take_key(&mut self.rest).map_err(|cause| (None, Malformed::Syntax(cause)))?;
            let index = self.schema.index_of_number(number);
            let value = take_value(wire_type, &mut self.rest)
                .map_err(|cause| (index.map(|index| &fields[index]), Malformed::Syntax(cause)))?;
            let Some(index) = index else { continue };
            let field = &fields[index];
            let expected = if field.shape == Shape::Map { Value::Delimited(&[]) } else { zero(field.kind) };
            match (same_type(expected, value), value) {
                (Ok(value), _) => return Ok(Some((index, value))),
                (_, Value::Delimited(elements)) if field.shape == Shape::List => self.packed = (index, elements),
                (Err(fault), _) => return Err((Some(field), fault)),
            }
        }
        let (index, elements) = &mut self.packed;
        let value = take_packed(zero(fields[*index].kind), elements);
        value.map(|value| Some((*index, value))).map_err(|cause| (Some(&fields[*index]), Malformed::Syntax(cause)))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(usize, Value<'a>), Fault>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// The key of a map entry, and its value if it has one.
pub(crate) fn map_entry(kind: Kind, mut bytes: &[u8]) -> Result<(&str, Option<Value<'_>>), Malformed> {
    let (mut key, mut value) = (None, None);
    while !bytes.is_empty() {
        let (number, wire_type) = take_key(&mut bytes).map_err(Malformed::Syntax)?;
        let found = take_value(wire_type, &mut bytes).map_err(Malformed::Syntax)?;
        let (slot, kind) = match number {
            1 => (&mut key, Kind::String),
            2 => (&mut value, kind),
            _ => continue,
        };
        if slot.replace(same_type(zero(kind), found)?).is_some() {
            return Err(Malformed::Syntax("a map entry has two keys or two values"));
        }
    }
    Ok((if let Some(Value::Delimited(key)) = key { utf8(key)? } else { "" }, value))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|error| Malformed::Utf8 { offset: error.valid_up_to() })
}

/// The value that stands for an absent one. It also shows the kind's wire type.
pub(crate) fn zero(kind: Kind) -> Value<'static> {
    match kind {
        Kind::Double => Value::Fixed64(0),
        Kind::String | Kind::Bytes | Kind::Message(_) => Value::Delimited(&[]),
        Kind::Enum(schema) => Value::Varint(schema.values.first().map_or(0, |value| value.1 as u64)),
        Kind::Bool | Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 => Value::Varint(0),
    }
}

fn same_type<'a>(expected: Value<'a>, found: Value<'a>) -> Result<Value<'a>, Malformed> {
    if std::mem::discriminant(&expected) == std::mem::discriminant(&found) {
        return Ok(found);
    }
    Err(Malformed::WireType { expected: expected.wire_type(), found: found.wire_type() })
}
