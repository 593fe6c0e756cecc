//! Readers that undo compression, in bounded memory.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;

/// `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY_KIB: u32 = 272 * 1024;

pub type Input = BufReader<File>;

/// The content of a file, with whichever compression its first bytes name undone.
pub fn decompressed(mut input: Input) -> io::Result<Box<dyn Read>> {
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(gunzipped(input)),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            Box::new(Members::new(input, b'B', BzDecoder::new, BzDecoder::into_inner))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(XzReader::new_mem_limit(input, true, MAX_XZ_MEMORY_KIB)),
        _ => Box::new(input),
    })
}

pub fn gunzipped(input: Input) -> impl Read {
    Members::new(input, 0x1f, GzDecoder::new, GzDecoder::into_inner)
}

/// Compressed streams one after another, as parallel compressors write them. What follows the last, such as the
/// padding of a tape block, is ignored.
struct Members<D> {
    decoder: Option<D>,
    first_byte: u8,
    open: fn(Input) -> D,
    close: fn(D) -> Input,
}

impl<D> Members<D> {
    fn new(input: Input, first_byte: u8, open: fn(Input) -> D, close: fn(D) -> Input) -> Self {
        Self { decoder: Some(open(input)), first_byte, open, close }
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if let Some(mut input) = self.decoder.take().map(self.close)
                && input.fill_buf()?.first() == Some(&self.first_byte)
            {
                self.decoder = Some((self.open)(input));
            }
        }
        Ok(0)
    }
}

/// Fails once `left` bytes have been read. It bounds the headers that the archive libraries hold in memory.
pub struct Metered<'a, R> {
    pub reader: R,
    pub left: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.left.get().checked_sub(length as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("its list of names and attributes is too long"))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.reader.stream_position()
    }
}
