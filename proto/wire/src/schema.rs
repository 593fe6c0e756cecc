//! What the codec knows of a message. The build script writes one such table for each.

use std::fmt::{self, Debug, Formatter};

/// A message that can be read and written in both encodings. Every generated message is one.
pub trait Wire: prost::Message + Default + 'static {
    /// The table that describes this message.
    fn schema() -> &'static MessageSchema;
}

/// A set of one message's fields: bit `i` stands for `fields[i]`.
pub(crate) type FieldSet = u64;

/// The fields of a message, their types and their defaults.
pub struct MessageSchema {
    pub(crate) name: &'static str,
    /// Of the generated struct.
    pub(crate) size: usize,
    /// In the order of their numbers.
    pub(crate) fields: &'static [Field],
    pub(crate) required: FieldSet,
    /// The fields that have a `default`.
    pub(crate) defaulted: FieldSet,
}

pub(crate) struct Field {
    pub name: &'static str,
    pub number: u32,
    pub shape: Shape,
    /// Of one element, for a list or a map.
    pub kind: Kind,
    /// The other members of its oneof.
    pub rivals: FieldSet,
    /// The JSON text that is written when it is unset.
    pub default: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Single,
    List,
    /// Keys are strings.
    Map,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Double,
    String,
    Bytes,
    Enum(&'static EnumSchema),
    Message(&'static MessageSchema),
}

pub(crate) struct EnumSchema {
    pub values: &'static [(&'static str, i32)],
}

impl MessageSchema {
    /// The message's full name, such as `mesos.v1.scheduler.Call`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn index_of_name(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub(crate) fn index_of_number(&self, number: u32) -> Option<usize> {
        // Most messages number their fields from 1, without gaps.
        let guess = (number as usize).wrapping_sub(1);
        match self.fields.get(guess) {
            Some(field) if field.number == number => Some(guess),
            _ => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
        }
    }

    pub(crate) fn requires(&self, index: usize) -> bool {
        self.required & (1 << index) != 0
    }

    pub(crate) fn members(&self, mut set: FieldSet) -> impl Iterator<Item = &'static Field> + use<> {
        let fields = self.fields;
        std::iter::from_fn(move || {
            let field = fields.get(set.trailing_zeros() as usize)?;
            set &= set - 1;
            Some(field)
        })
    }
}

impl Debug for MessageSchema {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Kind {
    /// Of one value in Rust, without what it holds on the heap.
    pub fn size(self) -> usize {
        match self {
            Kind::Bool => 1,
            Kind::Int32 | Kind::Uint32 | Kind::Enum(_) => 4,
            Kind::Int64 | Kind::Uint64 | Kind::Double => 8,
            Kind::String | Kind::Bytes => size_of::<Vec<u8>>(),
            Kind::Message(schema) => schema.size,
        }
    }

    /// What a single field may take beyond its owner's struct. The tables do not say which messages are boxed.
    pub fn boxed_size(self) -> usize {
        if let Kind::Message(schema) = self { schema.size } else { 0 }
    }

    /// What an error says was expected.
    pub fn noun(self) -> &'static str {
        match self {
            Kind::Bool => "true or false",
            Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 => "an integer",
            Kind::Double => "a number",
            Kind::String => "a string",
            Kind::Bytes => "a base64 string",
            Kind::Enum(_) => "an enum name",
            Kind::Message(_) => "an object",
        }
    }
}

impl EnumSchema {
    pub fn number(&self, name: &str) -> Option<i32> {
        self.values.iter().find(|value| value.0 == name).map(|value| value.1)
    }

    pub fn name(&self, number: i32) -> Option<&'static str> {
        self.values.iter().find(|value| value.1 == number).map(|value| value.0)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.values.iter().map(|value| value.0)
    }
}
