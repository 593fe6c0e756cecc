//! Random valid messages of any type, and random damage to them.

use fastrand::Rng;

use super::nested;
use crate::protobuf::{Value, put};
use crate::schema::{FieldSet, Kind, MessageSchema, Shape};

/// Protobuf bytes. Fields with defaults are always set, since JSON output cannot leave them unset.
pub fn message(schema: &'static MessageSchema, rng: &mut Rng, depth: u32) -> Vec<u8> {
    let mut out = Vec::new();
    let mut set: FieldSet = 0;
    for (index, field) in schema.fields.iter().enumerate() {
        let needed = schema.requires(index) || field.default.is_some();
        if set & field.rivals != 0 || !(needed || rng.u32(..2 + depth * depth) == 0) {
            continue;
        }
        set |= 1 << index;
        for _ in 0..if field.shape == Shape::Single { 1 } else { rng.usize(1..4) } {
            if field.shape == Shape::Map {
                let entry = [value(1, Kind::String, rng, depth), value(2, field.kind, rng, depth)].concat();
                out.extend(nested(field.number, &entry));
            } else {
                out.extend(value(field.number, field.kind, rng, depth));
            }
        }
    }
    out
}

fn value(number: u32, kind: Kind, rng: &mut Rng, depth: u32) -> Vec<u8> {
    let edges = [0, 1, u64::MAX, 1 << 63, (1 << 63) - 1, (1 << 53) + 1, 1 << 31, rng.u64(..), rng.u64(..)];
    let bits = rng.choice(edges).unwrap();
    let value = match kind {
        Kind::Message(schema) => return nested(number, &message(schema, rng, depth + 1)),
        Kind::String => return nested(number, text(rng).as_bytes()),
        Kind::Bytes => return nested(number, &(0..rng.usize(..9)).map(|_| rng.u8(..)).collect::<Vec<_>>()),
        Kind::Enum(schema) => Value::Varint(rng.choice(schema.values).unwrap().1 as u64),
        Kind::Double => {
            let any = Some(f64::from_bits(bits)).filter(|number| !number.is_nan()).unwrap_or(0.1);
            Value::Fixed64(rng.choice([any, any, 3.0, 1e21, f64::INFINITY, f64::NEG_INFINITY]).unwrap().to_bits())
        }
        Kind::Bool | Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 => Value::Varint(bits),
    };
    let mut out = Vec::new();
    put(number, value, &mut out);
    out
}

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..6))
        .map(|_| match rng.u8(..4) {
            0 => rng.char(..),
            1 => rng.choice(['"', '\\', '\n', '\0', '\x7f', ',', 'é']).unwrap(),
            _ => rng.alphanumeric(),
        })
        .collect()
}

pub fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    const TOKENS: [&str; 10] = ["null", "[", "]", "{", "}", "\"", "-", "1e99", ".5", "\\ud800"];
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=bytes.len());
        let end = rng.usize(start..=bytes.len().min(start + 12));
        let (range, replacement) = match rng.u8(..5) {
            0 => (start..end, Vec::new()),
            1 => (start..start, bytes[start..end].to_vec()),
            2 => (start..end, rng.choice(TOKENS).unwrap().into()),
            _ => (start..bytes.len().min(start + 1), vec![rng.u8(..)]),
        };
        bytes.splice(range, replacement);
    }
}
