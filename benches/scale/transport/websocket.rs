//! An agent's end of the link, without I/O: the handshake, and frames of length-delimited messages.

use httparse::Status;
use mesolith_model::link::PATH;

use crate::Result;

const FINAL_BINARY: u8 = 0x82;
const CLOSE: u8 = 0x8;
const MASKED: u8 = 0x80;

#[derive(Default)]
pub struct Link {
    is_open: bool,
    /// Messages that wait for a frame.
    batch: Vec<u8>,
    /// The start of a frame, or of the answer to the handshake.
    unread: Vec<u8>,
}

impl Link {
    pub fn handshake(headers: &str) -> Vec<u8> {
        let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                       Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: mesolith";
        format!("GET {PATH} HTTP/1.1\r\nHost: localhost\r\n{headers}{upgrade}\r\n\r\n").into()
    }

    pub fn queue(&mut self, message: &[u8]) {
        prost::encoding::encode_varint(message.len() as u64, &mut self.batch);
        self.batch.extend_from_slice(message);
    }

    pub fn has_frame(&self) -> bool {
        self.is_open && !self.batch.is_empty()
    }

    /// Writes what is queued as one frame. Its mask is zero, which saves work here and none in the master.
    pub fn write_frame(&mut self, output: &mut Vec<u8>) {
        match self.batch.len() {
            length @ ..126 => output.extend([FINAL_BINARY, MASKED | length as u8]),
            length @ ..0x1_0000 => {
                output.extend([FINAL_BINARY, MASKED | 126].into_iter().chain((length as u16).to_be_bytes()));
            }
            length => output.extend([FINAL_BINARY, MASKED | 127].into_iter().chain((length as u64).to_be_bytes())),
        }
        output.extend([0; 4]);
        output.append(&mut self.batch);
    }

    /// Takes what has arrived, and hands on each whole message.
    pub fn feed(&mut self, bytes: &[u8], mut message: impl FnMut(&[u8])) -> Result<()> {
        self.unread.extend_from_slice(bytes);
        let mut rest = &self.unread[..];
        if !self.is_open {
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut head = httparse::Response::new(&mut headers);
            let Status::Complete(length) = head.parse(rest)? else { return Ok(()) };
            if head.code != Some(101) {
                return Err(format!("the master refused a link: {}", String::from_utf8_lossy(rest)).into());
            }
            (self.is_open, rest) = (true, &rest[length..]);
        }
        while let Some((kind, mut payload)) = next_frame(&mut rest) {
            if kind != FINAL_BINARY && kind & 0xf != CLOSE {
                return Err(format!("the master sent a frame of the kind {kind:#x}, which is not emulated").into());
            }
            while kind == FINAL_BINARY && !payload.is_empty() {
                let length = prost::decode_length_delimiter(&mut payload)?;
                message(payload.split_off(..length).ok_or("a message is cut off")?);
            }
        }
        let used = self.unread.len() - rest.len();
        self.unread.drain(..used);
        Ok(())
    }
}

/// Takes a frame off `input` if all of it is there, and returns its first byte and its payload.
fn next_frame<'a>(input: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[kind, length], rest) = input.split_first_chunk()?;
    let (length, rest) = match length {
        126 => rest.split_first_chunk().map(|(long, rest)| (u16::from_be_bytes(*long).into(), rest))?,
        127 => rest.split_first_chunk().map(|(long, rest)| (u64::from_be_bytes(*long) as usize, rest))?,
        _ => (length.into(), rest),
    };
    let payload;
    (payload, *input) = rest.split_at_checked(length)?;
    Some((kind, payload))
}
