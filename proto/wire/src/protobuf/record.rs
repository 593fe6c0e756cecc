//! The wire format itself: a message is a run of records, each a field number and a value.

use prost::encoding::encode_varint;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

/// A length that is filled in later is padded to this width, so that the content never has to move.
const LENGTH_WIDTH: usize = 5;

const TRUNCATED: &str = "the input ends inside a value";

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Delimited(&'a [u8]),
    Fixed32(u32),
}

impl Value<'_> {
    pub fn wire_type(self) -> &'static str {
        match self {
            Value::Varint(_) => "varint",
            Value::Fixed64(_) => "64-bit",
            Value::Delimited(_) => "length-delimited",
            Value::Fixed32(_) => "32-bit",
        }
    }
}

/// Takes a field number and a wire type off the front.
#[inline]
pub(super) fn take_key(bytes: &mut &[u8]) -> Result<(u32, u64), &'static str> {
    let key = take_varint(bytes)?;
    match u32::try_from(key).map(|key| key >> 3) {
        Ok(number @ 1..) => Ok((number, key & 7)),
        _ => Err("a field number is out of range"),
    }
}

#[inline]
pub(super) fn take_value<'a>(wire_type: u64, bytes: &mut &'a [u8]) -> Result<Value<'a>, &'static str> {
    match wire_type {
        VARINT => take_varint(bytes).map(Value::Varint),
        FIXED64 => take_array(bytes).map(|bits| Value::Fixed64(u64::from_le_bytes(bits))),
        FIXED32 => take_array(bytes).map(|bits| Value::Fixed32(u32::from_le_bytes(bits))),
        DELIMITED => {
            let length = usize::try_from(take_varint(bytes)?).map_err(|_| TRUNCATED)?;
            bytes.split_off(..length).map(Value::Delimited).ok_or(TRUNCATED)
        }
        3 | 4 => Err("groups are not supported"),
        _ => Err("a wire type is unknown"),
    }
}

/// Takes one element off a packed list of the values that `like` is one of.
pub(super) fn take_packed<'a>(like: Value<'_>, bytes: &mut &'a [u8]) -> Result<Value<'a>, &'static str> {
    take_value(if matches!(like, Value::Fixed64(_)) { FIXED64 } else { VARINT }, bytes)
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, &'static str> {
    let [byte @ ..0x80, ref rest @ ..] = **bytes else { return take_long_varint(bytes) };
    *bytes = rest;
    Ok(byte.into())
}

fn take_long_varint(bytes: &mut &[u8]) -> Result<u64, &'static str> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err("a varint has more than 64 bits");
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(TRUNCATED)
}

fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], &'static str> {
    let (array, rest) = bytes.split_first_chunk().ok_or(TRUNCATED)?;
    *bytes = rest;
    Ok(*array)
}

fn put_key(number: u32, wire_type: u64, out: &mut Vec<u8>) {
    encode_varint((u64::from(number) << 3) | wire_type, out);
}

/// Appends one record.
pub(crate) fn put(number: u32, value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Varint(value) => {
            put_key(number, VARINT, out);
            encode_varint(value, out);
        }
        Value::Fixed64(bits) => {
            put_key(number, FIXED64, out);
            out.extend_from_slice(&bits.to_le_bytes());
        }
        Value::Fixed32(bits) => {
            put_key(number, FIXED32, out);
            out.extend_from_slice(&bits.to_le_bytes());
        }
        Value::Delimited(bytes) => {
            put_key(number, DELIMITED, out);
            encode_varint(bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
    }
}

/// Begins a record whose length is not known yet, and returns where its content starts, for [`close`].
pub(crate) fn open(number: u32, out: &mut Vec<u8>) -> usize {
    put_key(number, DELIMITED, out);
    out.extend_from_slice(&[0; LENGTH_WIDTH]);
    out.len()
}

pub(crate) fn close(start: usize, out: &mut [u8]) {
    let mut length = out.len() - start;
    for byte in &mut out[start - LENGTH_WIDTH..start] {
        *byte = length as u8 | 0x80;
        length >>= 7;
    }
    out[start - 1] &= 0x7f;
}
