//! The two encodings of a message, behind one interface.

use crate::path::Path;
use crate::{DecodeError, Ignored, MAX_DECODED_BYTES, Wire, json, protobuf};

/// How a message is written on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Encoding {
    /// Mesos's JSON dialect: see [`json`].
    Json,
    /// Binary protobuf.
    Protobuf,
}

/// A message, and what its input held that the message does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoded<M> {
    /// It has every required field, and no unknown enum number.
    pub message: M,
    /// Unknown JSON fields and unknown optional enum values: the first 8 distinct ones.
    pub ignored: Vec<Ignored>,
}

impl Encoding {
    /// The value of `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Encoding::Json => "application/json",
            Encoding::Protobuf => "application/x-protobuf",
        }
    }

    /// Reads one message, which may take up to [`MAX_DECODED_BYTES`] of memory.
    pub fn decode<M: Wire>(self, bytes: &[u8]) -> Result<Decoded<M>, DecodeError> {
        self.decode_within(bytes, MAX_DECODED_BYTES)
    }

    /// Reads one message, which may take up to `max_decoded_bytes` of memory.
    pub fn decode_within<M: Wire>(self, bytes: &[u8], max_decoded_bytes: usize) -> Result<Decoded<M>, DecodeError> {
        let (checked, ignored) = match self {
            Encoding::Json => json::read(M::schema(), bytes, max_decoded_bytes).map(|(b, notes)| (b.into(), notes))?,
            Encoding::Protobuf => protobuf::check(M::schema(), bytes, max_decoded_bytes)?,
        };
        let message = M::decode(&checked[..]).map_err(|error| DecodeError::new(&Path::Root, error))?;
        Ok(Decoded { message, ignored })
    }

    /// Writes one message.
    pub fn encode<M: Wire>(self, message: &M) -> Vec<u8> {
        match self {
            Encoding::Json => json::to_vec(message),
            Encoding::Protobuf => message.encode_to_vec(),
        }
    }
}
