//! RecordIO, the framing of streams: a record is its length in decimal, a newline, and that many bytes.

use bytes::{Buf, Bytes, BytesMut};

/// Enough for any `u64`.
const MAX_DIGITS: usize = 20;

/// A record with its length in front.
pub fn frame(record: &[u8]) -> Vec<u8> {
    [itoa::Buffer::new().format(record.len()).as_bytes(), b"\n", record].concat()
}

/// Why a stream cannot be read any further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A record does not start with 1 to 20 digits and a newline.
    #[error("expected a record's length in decimal and a newline, found \"{found}\"")]
    BadLength {
        /// The input up to the first wrong byte, escaped.
        found: String,
    },
    /// A record is longer than the decoder allows.
    #[error("a record of {length} bytes is over the limit of {limit} bytes")]
    TooLarge {
        /// What the record declared.
        length: u128,
        /// The decoder's `max_record_bytes`.
        limit: usize,
    },
}

/// Cuts a stream into records, however it was cut into chunks. Take every record after each push, and it holds no more
/// than one record and one chunk.
#[derive(Debug)]
pub struct Decoder {
    buffer: BytesMut,
    max_record_bytes: usize,
}

impl Decoder {
    /// A longer record is refused as soon as its length has arrived.
    pub fn new(max_record_bytes: usize) -> Self {
        Self { buffer: BytesMut::new(), max_record_bytes }
    }

    /// Adds the next bytes of the stream.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next record, or `None` until all of it has been pushed. After an error, every call returns that error.
    pub fn next_record(&mut self) -> Result<Option<Bytes>, Error> {
        let Some((header, length)) = self.header()? else { return Ok(None) };
        if self.buffer.len() - header < length {
            return Ok(None);
        }
        self.buffer.advance(header);
        Ok(Some(self.buffer.split_to(length).freeze()))
    }

    /// Whether bytes are left over. Once [`Self::next_record`] has returned `None` at the end of the input, this means
    /// that the stream was cut short.
    pub fn is_mid_record(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// The lengths of the next header and of its record.
    fn header(&self) -> Result<Option<(usize, usize)>, Error> {
        let mut length = 0_u128;
        for (index, &byte) in self.buffer.iter().enumerate() {
            match byte {
                b'0'..=b'9' if index < MAX_DIGITS => length = length * 10 + u128::from(byte - b'0'),
                b'\n' if index > 0 => {
                    let limit = self.max_record_bytes;
                    let allowed = usize::try_from(length).ok().filter(|&length| length <= limit);
                    return Ok(Some((index + 1, allowed.ok_or(Error::TooLarge { length, limit })?)));
                }
                _ => return Err(Error::BadLength { found: self.buffer[..=index].escape_ascii().to_string() }),
            }
        }
        Ok(None)
    }
}
