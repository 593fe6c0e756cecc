//! Rewrites unusual but valid protobuf. Input from ordinary encoders never comes here.

use std::collections::BTreeMap;

use super::fields::{Fields, map_entry};
use super::record::{Value, put};
use crate::schema::{Field, Kind, MessageSchema, Shape};

/// What has been read of one field.
#[derive(Default)]
struct Gathered<'a> {
    /// Finished records.
    records: Vec<u8>,
    /// The parts of a single message, end to end, which is how protobuf merges them.
    parts: Option<Vec<u8>>,
    entries: BTreeMap<&'a str, Option<Value<'a>>>,
}

/// The same message without unknown fields or enum numbers, each field in one place. `bytes` has passed the check.
pub(super) fn normalize(schema: &'static MessageSchema, bytes: &[u8]) -> Vec<u8> {
    let mut gathered: BTreeMap<usize, Gathered<'_>> = BTreeMap::new();
    for (index, value) in Fields::new(schema, bytes).map_while(Result::ok) {
        let field = &schema.fields[index];
        if matches!((field.kind, value), (Kind::Enum(values), Value::Varint(n)) if values.name(n as i32).is_none()) {
            continue;
        }
        if field.rivals != 0 {
            gathered.retain(|other, _| field.rivals & (1 << other) == 0);
        }
        gathered.entry(index).or_default().add(field, value);
    }
    let mut out = Vec::with_capacity(bytes.len());
    for (index, values) in gathered {
        values.finish(&schema.fields[index], &mut out);
    }
    out
}

impl<'a> Gathered<'a> {
    fn add(&mut self, field: &Field, value: Value<'a>) {
        match (field.shape, field.kind, value) {
            (Shape::Map, _, Value::Delimited(entry)) => self.entries.extend(map_entry(field.kind, entry).ok()),
            (Shape::Single, Kind::Message(_), Value::Delimited(part)) => {
                self.parts.get_or_insert_default().extend_from_slice(part);
            }
            (Shape::Single, ..) => {
                self.records.clear();
                put(field.number, value, &mut self.records);
            }
            _ => put_normal(field.number, field.kind, value, &mut self.records),
        }
    }

    fn finish(self, field: &Field, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.records);
        if let Some(parts) = self.parts {
            put_normal(field.number, field.kind, Value::Delimited(&parts), out);
        }
        for (key, value) in self.entries {
            let mut entry = Vec::new();
            put(1, Value::Delimited(key.as_bytes()), &mut entry);
            if let Some(value) = value {
                put_normal(2, field.kind, value, &mut entry);
            }
            put(field.number, Value::Delimited(&entry), out);
        }
    }
}

fn put_normal(number: u32, kind: Kind, value: Value<'_>, out: &mut Vec<u8>) {
    match (kind, value) {
        (Kind::Message(schema), Value::Delimited(bytes)) => {
            put(number, Value::Delimited(&normalize(schema, bytes)), out)
        }
        _ => put(number, value, out),
    }
}
