//! JSON text to protobuf bytes, in one pass and without a tree.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::scalar::{self, Token, mismatch};
use super::skip::Skip;
use crate::ignored::{Skipped, closest, did_you_mean};
use crate::limits::{Budget, deeper};
use crate::path::{Path, quote};
use crate::protobuf::{Value, close, open, put};
use crate::schema::{EnumSchema, FieldSet, Kind, MessageSchema, Shape};
use crate::{DecodeError, Ignored};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const DUPLICATE: &str = "the key appears twice";

/// The message as protobuf, checked and ready for prost.
pub(crate) fn read(
    schema: &'static MessageSchema,
    json: &[u8],
    max_decoded_bytes: usize,
) -> Result<(Vec<u8>, Vec<Ignored>), DecodeError> {
    let mut input = serde_json::Deserializer::from_slice(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json));
    let out = Vec::with_capacity(json.len().min(max_decoded_bytes));
    let mut reader = Reader { out, budget: Budget::new(max_decoded_bytes), skipped: Skipped::default(), fault: None };
    let target = Target { number: OUTERMOST, shape: Shape::Single, kind: Kind::Message(schema), required: true };
    let root = Slot { reader: &mut reader, target, path: &Path::Root, depth: 0 };
    match root.deserialize(&mut input).and_then(|set| input.end().map(|()| set)) {
        Ok(true) => Ok((reader.out, reader.skipped.into_list())),
        Ok(false) => Err(DecodeError::new(&Path::Root, mismatch(target.kind.noun(), Token::Null))),
        Err(error) => Err(reader.fault.unwrap_or_else(|| syntax(&Path::Root, error))),
    }
}

fn syntax(path: &Path<'_>, error: impl Display) -> DecodeError {
    DecodeError::new(path, format_args!("invalid JSON: {error}"))
}

pub(super) struct Reader {
    out: Vec<u8>,
    budget: Budget,
    skipped: Skipped,
    /// serde's errors carry only text, so the real one waits here.
    fault: Option<DecodeError>,
}

impl Reader {
    pub fn fail<E: Error>(&mut self, error: DecodeError) -> E {
        self.fault = Some(error);
        E::custom("refused")
    }

    /// Gives a syntax error the path of the innermost value that it passes through.
    pub fn blame(&mut self, path: &Path<'_>, error: impl Display) {
        self.fault.get_or_insert_with(|| syntax(path, error));
    }
}

/// No field has this number. The outermost message is written without a record around it.
const OUTERMOST: u32 = 0;

/// The field that a value is for.
#[derive(Clone, Copy)]
struct Target {
    number: u32,
    shape: Shape,
    kind: Kind,
    required: bool,
}

/// Reads one JSON value into a field, and yields whether that set it.
struct Slot<'a> {
    reader: &'a mut Reader,
    target: Target,
    path: &'a Path<'a>,
    depth: usize,
}

impl Slot<'_> {
    fn inner<'b>(&'b mut self, target: Target, path: &'b Path<'b>) -> Slot<'b> {
        Slot { reader: self.reader, target, path, depth: self.depth }
    }

    fn refuse<E: Error>(&mut self, path: &Path<'_>, cause: impl Display) -> E {
        self.reader.fail(DecodeError::new(path, cause))
    }

    /// Pays for the room of one value that is not in an array. Elements and entries are paid for by their owners.
    fn make_room(&mut self) -> Result<(), DecodeError> {
        match (self.target.shape, self.path) {
            (Shape::List, _) => self.reader.budget.grow_list(self.target.kind, 0, self.path),
            (_, Path::Index(..) | Path::Key(..)) => Ok(()),
            _ => self.reader.budget.spend(self.target.kind.boxed_size(), self.path),
        }
    }

    fn token<E: Error>(mut self, token: Token<'_>) -> Result<bool, E> {
        self.make_room().and_then(|()| self.scalar(token)).map_err(|error| self.reader.fail(error))
    }

    fn scalar(&mut self, token: Token<'_>) -> Result<bool, DecodeError> {
        let Target { number, shape, kind, .. } = self.target;
        let Reader { out, budget, .. } = self.reader;
        let refuse = |cause: String| DecodeError::new(self.path, cause);
        match (kind, token) {
            _ if shape == Shape::Map => return Err(refuse(mismatch(Token::Object, token))),
            (Kind::Enum(values), Token::Text(name)) => return self.enum_name(values, name),
            (Kind::String, Token::Text(text)) => {
                budget.spend(text.len(), self.path)?;
                put(number, Value::Delimited(text.as_bytes()), out);
            }
            (Kind::Bytes, Token::Text(text)) => {
                budget.spend(text.len() / 4 * 3, self.path)?;
                let start = open(number, out);
                scalar::base64(text, out).map_err(refuse)?;
                close(start, out);
            }
            _ => put(number, scalar::number_or_bool(kind, token).map_err(refuse)?, out),
        }
        Ok(true)
    }

    fn enum_name(&mut self, values: &'static EnumSchema, name: &str) -> Result<bool, DecodeError> {
        let number = values.number(name);
        match number {
            Some(number) => put(self.target.number, Value::Varint(number as u64), &mut self.reader.out),
            None if self.target.required => {
                let hint = did_you_mean(closest(name, values.names()));
                return Err(DecodeError::new(self.path, format_args!("unknown enum value {}{hint}", quote(name))));
            }
            None => self.reader.skipped.enum_value(values, name, self.path),
        }
        Ok(number.is_some())
    }

    fn message<'de, A: MapAccess<'de>>(mut self, schema: &'static MessageSchema, members: A) -> Result<(), A::Error> {
        let depth = self.make_room().and_then(|()| deeper(self.depth, self.path));
        self.depth = depth.map_err(|error| self.reader.fail(error))?;
        let start = (self.target.number != OUTERMOST).then(|| open(self.target.number, &mut self.reader.out));
        let set = self.fields(schema, members)?;
        if let Some(field) = schema.members(schema.required & !set).next() {
            let error = DecodeError::missing(self.path, field, self.reader.skipped.misspelling(self.path, field));
            return Err(self.reader.fail(error));
        }
        if let Some(start) = start {
            close(start, &mut self.reader.out);
        }
        Ok(())
    }

    /// Yields the fields that were set.
    fn fields<'de, A: MapAccess<'de>>(
        &mut self,
        schema: &'static MessageSchema,
        mut members: A,
    ) -> Result<FieldSet, A::Error> {
        let (mut named, mut set): (FieldSet, FieldSet) = (0, 0);
        while let Some(key) = members.next_key_seed(Key)? {
            let path = &Path::Field(self.path, &key);
            let Some(index) = schema.index_of_name(&key) else {
                if members.next_value_seed(Skip { reader: self.reader, path, depth: self.depth })? {
                    self.reader.skipped.field(schema, &key, path);
                }
                continue;
            };
            if named & (1 << index) != 0 {
                return Err(self.refuse(path, DUPLICATE));
            }
            named |= 1 << index;
            let (field, required) = (&schema.fields[index], schema.requires(index));
            let target = Target { number: field.number, shape: field.shape, kind: field.kind, required };
            if members.next_value_seed(self.inner(target, path))? {
                if let Some(rival) = schema.members(set & field.rivals).next() {
                    return Err(self.refuse(path, format_args!("cannot be set together with \"{}\"", rival.name)));
                }
                set |= 1 << index;
            }
        }
        Ok(set)
    }

    fn list<'de, A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let (target, path) = (Target { shape: Shape::Single, ..self.target }, self.path);
        let (mut index, mut length) = (0, 0);
        while let Some(set) = elements.next_element_seed(self.inner(target, &Path::Index(path, index)))? {
            if set {
                self.reader.budget.grow_list(target.kind, length, path).map_err(|error| self.reader.fail(error))?;
                length += 1;
            }
            index += 1;
        }
        Ok(())
    }

    fn map<'de, A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let target = Target { number: 2, shape: Shape::Single, ..self.target };
        let mut keys = BTreeSet::new();
        while let Some(key) = entries.next_key_seed(Key)? {
            let path = &Path::Key(self.path, &key);
            if keys.contains(&key) {
                return Err(self.refuse(path, DUPLICATE));
            }
            let paid = self.reader.budget.grow_map(target.kind, keys.len(), &key, self.path);
            paid.map_err(|error| self.reader.fail(error))?;
            let before = self.reader.out.len();
            let start = open(self.target.number, &mut self.reader.out);
            put(1, Value::Delimited(key.as_bytes()), &mut self.reader.out);
            if entries.next_value_seed(self.inner(target, path))? {
                close(start, &mut self.reader.out);
            } else {
                self.reader.out.truncate(before);
            }
            keys.insert(key);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(mut self, input: D) -> Result<bool, D::Error> {
        let (target, path) = (self.target, self.path);
        input.deserialize_any(self.inner(target, path)).inspect_err(|error| self.reader.blame(path, error))
    }
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.target.kind.noun())
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<bool, E> {
        self.token(Token::Bool(value))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<bool, E> {
        self.token(Token::Integer(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<bool, E> {
        self.token(Token::Integer(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<bool, E> {
        self.token(Token::Double(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
        self.token(Token::Text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<bool, A::Error> {
        match self.target.shape {
            Shape::List => self.list(elements).map(|()| true),
            _ => self.token(Token::Array),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<bool, A::Error> {
        match (self.target.shape, self.target.kind) {
            (Shape::Map, _) => self.map(members).map(|()| true),
            (_, Kind::Message(schema)) => self.message(schema, members).map(|()| true),
            _ => self.token(Token::Object),
        }
    }
}

/// Reads an object's key, and copies it only if it has escapes.
struct Key;

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Key {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.to_owned()))
    }
}
