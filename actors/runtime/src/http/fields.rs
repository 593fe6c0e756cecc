//! Writes a large message a field at a time, so that the elements of its lists never exist all at once.

use std::io::{self, Write};

use mesolith_wire::{Encoding, Wire, json};
use prost::encoding::{WireType, encode_key, encode_varint, message};

use super::Output;

/// The name and the number of a field, as its .proto file has them.
pub type Field = (&'static str, u32);

/// The fields of one message. Each may be written once.
pub struct Fields<'a> {
    out: &'a mut Output,
    encoding: Encoding,
    is_empty: bool,
}

impl Fields<'_> {
    pub(super) fn write(
        out: &mut Output,
        encoding: Encoding,
        fill: impl FnOnce(&mut Fields) -> io::Result<()>,
    ) -> io::Result<()> {
        let [open, close]: [&[u8]; 2] = if encoding == Encoding::Json { [b"{", b"}"] } else { [b"", b""] };
        out.write_all(open)?;
        fill(&mut Fields { out, encoding, is_empty: true })?;
        out.write_all(close)
    }

    /// Writes the fields that `message` has.
    pub fn merge(&mut self, message: &impl Wire) -> io::Result<()> {
        match (self.encoding, &self.encoding.encode(message)[..]) {
            (Encoding::Json, b"{}") => Ok(()),
            (Encoding::Json, object) => self.separate().and_then(|()| self.out.write_all(&object[1..object.len() - 1])),
            (Encoding::Protobuf, bytes) => self.out.write_all(bytes),
        }
    }

    /// Writes a field that holds a message, whose own fields `fill` gives.
    pub fn nest(&mut self, field: Field, fill: impl FnOnce(&mut Fields) -> io::Result<()>) -> io::Result<()> {
        if self.encoding == Encoding::Json {
            self.name(field)?;
            return Self::write(self.out, Encoding::Json, fill);
        }
        let header = |length| {
            let mut header = Vec::new();
            encode_key(field.1, WireType::LengthDelimited, &mut header);
            encode_varint(length as u64, &mut header);
            header
        };
        self.out.prefixed(header, |out| Self::write(out, Encoding::Protobuf, fill))
    }

    /// Writes a repeated field.
    pub fn list(&mut self, field: Field, items: impl IntoIterator<Item = impl Wire>) -> io::Result<()> {
        let (mut bytes, mut is_open) = (Vec::new(), false);
        for item in items {
            bytes.clear();
            if self.encoding == Encoding::Protobuf {
                message::encode(field.1, &item, &mut bytes);
            } else {
                if !is_open {
                    self.name(field)?;
                }
                bytes.push(if std::mem::replace(&mut is_open, true) { b',' } else { b'[' });
                json::write(&item, &mut bytes);
            }
            self.out.write_all(&bytes)?;
        }
        if is_open { self.out.write_all(b"]") } else { Ok(()) }
    }

    fn name(&mut self, (name, _): Field) -> io::Result<()> {
        self.separate()?;
        write!(self.out, "\"{name}\":")
    }

    fn separate(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_empty) { Ok(()) } else { self.out.write_all(b",") }
    }
}
