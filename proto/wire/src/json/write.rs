//! Protobuf bytes to JSON text, in one pass.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::protobuf::{Fields, Value, map_entry, zero};
use crate::schema::{Field, FieldSet, Kind, MessageSchema, Shape};

/// `bytes` comes from prost or has been made regular: valid, with no single field twice and each list in one run.
pub(super) fn append(schema: &'static MessageSchema, bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(2 * bytes.len() + 64);
    message(schema, bytes, out);
}

/// Every member and element is followed by a comma, and [`end`] takes the last one back.
fn message(schema: &'static MessageSchema, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'{');
    let mut seen: FieldSet = 0;
    let mut written: FieldSet = 0;
    let mut open = Shape::Single;
    for (index, found) in Fields::new(schema, bytes).map_while(Result::ok) {
        let field = &schema.fields[index];
        seen |= 1 << index;
        if is_unknown(field.kind, found) {
            continue;
        }
        if written & (1 << index) == 0 {
            written |= 1 << index;
            end_field(std::mem::replace(&mut open, field.shape), out);
            begin_field(field, out);
        }
        match (field.shape, found) {
            (Shape::Map, Value::Delimited(bytes)) => entry(field.kind, bytes, out),
            _ => value(field.kind, found, out),
        }
        out.push(b',');
    }
    end_field(open, out);
    // Only the absent value of a map entry lacks required fields.
    for field in schema.members((schema.defaulted & !written) | (schema.required & !seen)) {
        begin_field(field, out);
        match field.default {
            Some(text) => out.extend_from_slice(text.as_bytes()),
            None => value(field.kind, zero(field.kind), out),
        }
        out.push(b',');
    }
    end(b'}', out);
}

pub(super) fn is_unknown(kind: Kind, found: Value<'_>) -> bool {
    matches!((kind, found), (Kind::Enum(values), Value::Varint(n)) if values.name(n as i32).is_none())
}

fn begin_field(field: &Field, out: &mut Vec<u8>) {
    plain_string(field.name, out);
    out.push(b':');
    match field.shape {
        Shape::Single => {}
        Shape::List => out.push(b'['),
        Shape::Map => out.push(b'{'),
    }
}

fn end_field(shape: Shape, out: &mut Vec<u8>) {
    match shape {
        Shape::Single => return,
        Shape::List => end(b']', out),
        Shape::Map => end(b'}', out),
    }
    out.push(b',');
}

fn end(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn entry(kind: Kind, bytes: &[u8], out: &mut Vec<u8>) {
    let (key, found) = map_entry(kind, bytes).unwrap_or_default();
    string(key.as_bytes(), out);
    out.push(b':');
    value(kind, found.unwrap_or(zero(kind)), out);
}

pub(super) fn value(kind: Kind, found: Value<'_>, out: &mut Vec<u8>) {
    match (kind, found) {
        (Kind::Message(schema), Value::Delimited(bytes)) => message(schema, bytes, out),
        (Kind::String, Value::Delimited(bytes)) => string(bytes, out),
        (_, Value::Delimited(bytes)) => base64(bytes, out),
        (_, Value::Fixed64(bits)) => double(f64::from_bits(bits), out),
        (_, Value::Fixed32(bits)) => integer(bits, out),
        (Kind::Enum(values), Value::Varint(n)) => plain_string(values.name(n as i32).unwrap_or_default(), out),
        (Kind::Bool, Value::Varint(n)) => out.extend_from_slice(if n == 0 { b"false" } else { b"true" }),
        (Kind::Int32, Value::Varint(n)) => integer(n as i32, out),
        (Kind::Int64, Value::Varint(n)) => integer(n as i64, out),
        (Kind::Uint32, Value::Varint(n)) => integer(n as u32, out),
        (_, Value::Varint(n)) => integer(n, out),
    }
}

fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn double(number: f64, out: &mut Vec<u8>) {
    match number {
        f64::INFINITY => plain_string("Infinity", out),
        f64::NEG_INFINITY => plain_string("-Infinity", out),
        _ if number.is_nan() => plain_string("NaN", out),
        _ => serde_json::to_writer(out, &number).expect("a Vec takes every write"),
    }
}

fn base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there are four characters of room for every three bytes");
    out.push(b'"');
}

/// For text that needs no escapes.
fn plain_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

fn is_plain(byte: u8) -> bool {
    matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')
}

pub(super) fn string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    // With no early exit, the compiler tests many bytes at once.
    match text.iter().fold(true, |all, byte| all & is_plain(*byte)) {
        true => out.extend_from_slice(text),
        false => escape(text, out),
    }
    out.push(b'"');
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    for unit in String::from_utf8_lossy(text).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if is_plain(byte) => out.push(byte),
            Ok(byte @ (b'"' | b'\\')) => out.extend_from_slice(&[b'\\', byte]),
            Ok(b'\n') => out.extend_from_slice(b"\\n"),
            Ok(b'\r') => out.extend_from_slice(b"\\r"),
            Ok(b'\t') => out.extend_from_slice(b"\\t"),
            _ => {
                out.extend_from_slice(b"\\u");
                out.extend([12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from((unit >> shift) & 0xf)]));
            }
        }
    }
}
