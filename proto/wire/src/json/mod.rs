//! Mesos's JSON dialect, which is not protobuf's standard mapping.
//!
//! | | Reading | Writing |
//! |---|---|---|
//! | Keys | Field names, each at most once. Unknown ones are ignored | Field names |
//! | Unset | Absent or `null` | Absent, or its explicit default unless the field is deprecated |
//! | Enums | Names. An unknown one is unset, or an error if the field is required | Names |
//! | Integers | A whole number in range, or a string that holds one | Numbers, also for 64 bits |
//! | Doubles | A number, a string that holds one, `"Infinity"`, `"-Infinity"` or `"NaN"` | `1.0`, or those three |
//! | Booleans | `true`, `false`, or those as strings | `true`, `false` |
//! | Bytes | Standard base64, with any padding and whitespace | Padded base64 |
//! | Lists | An array, or one bare value | An array; absent when empty |
//! | Maps | Objects | Objects; absent when empty |
//!
//! Output is compact and pure ASCII, since some clients split on newlines or count characters for bytes.

mod members;
mod read;
mod scalar;
mod skip;
mod write;

pub use members::{Member, members};
pub(crate) use read::read;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{DecodeError, Decoded, Encoding, MessageSchema, Wire, protobuf};

/// Reads one message.
pub fn from_slice<M: Wire>(json: &[u8]) -> Result<Decoded<M>, DecodeError> {
    Encoding::Json.decode(json)
}

/// Appends a message to `out`. An enum field that holds an unknown number is written as if it were unset.
pub fn write<M: Wire>(message: &M, out: &mut Vec<u8>) {
    write_encoded(M::schema(), &message.encode_to_vec(), out);
}

/// Like [`write()`], for a message that prost has encoded. Bytes from anywhere else need [`transcode`].
pub fn write_encoded(schema: &'static MessageSchema, protobuf: &[u8], out: &mut Vec<u8>) {
    write::append(schema, protobuf, out);
}

/// Appends a string, with its quotes.
pub fn write_str(text: &str, out: &mut Vec<u8>) {
    write::string(text.as_bytes(), out);
}

/// A message as bytes.
pub fn to_vec<M: Wire>(message: &M) -> Vec<u8> {
    let mut out = Vec::new();
    write(message, &mut out);
    out
}

/// A message as text.
pub fn to_string<M: Wire>(message: &M) -> String {
    String::from_utf8(to_vec(message)).expect("the writer emits only ASCII")
}

/// Appends the JSON form of a protobuf message to `out`, without building the message. The input is checked as in
/// [`Encoding::decode`], but has no limit on its size. After an error `out` is as it was.
pub fn transcode(schema: &'static MessageSchema, protobuf: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
    write::append(schema, &protobuf::regular(schema, protobuf)?, out);
    Ok(())
}

/// Embeds a message, in this dialect, in the output of `serde_json`. Other serializers are not supported.
#[derive(Debug)]
pub struct AsJson<'a, M>(pub &'a M);

impl<M: Wire> Serialize for AsJson<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(to_string(self.0)).map_err(S::Error::custom)?.serialize(serializer)
    }
}
