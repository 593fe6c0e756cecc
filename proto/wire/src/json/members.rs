//! Single fields of an encoded message, for documents that show it in a shape of their own.

use super::write;
use crate::protobuf::{Fields, Value};
use crate::schema::{Field, Kind, MessageSchema, Shape};

/// The value of a field, or one element of a list.
pub struct Member<'a> {
    field: &'static Field,
    value: Value<'a>,
}

/// The values in a message that prost has encoded, without those of maps and of unknown enum numbers.
pub fn members<'a>(schema: &'static MessageSchema, protobuf: &'a [u8]) -> impl Iterator<Item = Member<'a>> {
    let all = Fields::new(schema, protobuf).map_while(Result::ok);
    all.map(|(index, value)| Member { field: &schema.fields[index], value })
        .filter(|own| own.field.shape != Shape::Map && !write::is_unknown(own.field.kind, own.value))
}

impl<'a> Member<'a> {
    /// The field's name.
    pub fn name(&self) -> &'static str {
        self.field.name
    }

    /// Appends the value as JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        write::value(self.field.kind, self.value, out);
    }

    /// The [`members`] of the value, if that is a message.
    pub fn members(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let inner = match (self.field.kind, self.value) {
            (Kind::Message(schema), Value::Delimited(bytes)) => Some(members(schema, bytes)),
            _ => None,
        };
        inner.into_iter().flatten()
    }
}
