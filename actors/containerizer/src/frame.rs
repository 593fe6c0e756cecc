//! Framing for the keeper's socket and its journal: a length, a checksum, then a protobuf message.

const HEADER: usize = 8;

/// A choice of messages that can be framed.
pub trait Framed: Sized {
    fn body(&self, out: &mut Vec<u8>);
    fn parse(body: &[u8]) -> Option<Self>;
}

/// Implements [`Framed`] for a prost `Oneof` with the given tags.
macro_rules! framed {
    ($choice:ident, $tags:literal) => {
        impl $crate::frame::Framed for $choice {
            fn body(&self, out: &mut Vec<u8>) {
                self.encode(out);
            }

            fn parse(body: &[u8]) -> Option<Self> {
                #[derive(prost::Message)]
                struct Envelope {
                    #[prost(oneof($choice), tags = $tags)]
                    choice: Option<$choice>,
                }
                <Envelope as prost::Message>::decode(body).ok()?.choice
            }
        }
    };
}
pub(crate) use framed;

/// Appends one frame.
pub fn put(message: &impl Framed, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER]);
    message.body(out);
    let (header, body) = out[start..].split_at_mut(HEADER);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&checksum(body).to_le_bytes());
}

/// The messages before the first incomplete or damaged frame, and their size. Those of unknown kinds are skipped.
pub fn take<M: Framed>(bytes: &[u8]) -> (Vec<M>, usize) {
    let (mut messages, mut used) = (Vec::new(), 0);
    while let Some(body) = first_body(&bytes[used..]) {
        messages.extend(M::parse(body));
        used += HEADER + body.len();
    }
    (messages, used)
}

fn first_body(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize).filter(|body| checksum(body) == u32::from_le_bytes(*sum))
}

/// FNV-1a.
fn checksum(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |sum, byte| (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::protocol::Request;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_torn_or_zeroed_end_loses_only_the_frames_it_touches(
            names in prop::collection::vec("[a-z]{1,20}", 1..8), cut: prop::sample::Index, zeros in 0..40usize,
        ) {
            let sent: Vec<_> = names.into_iter().map(Request::Kill).collect();
            let mut bytes = Vec::new();
            let ends: Vec<_> = sent.iter().map(|request| { put(request, &mut bytes); bytes.len() }).collect();
            let cut = cut.index(bytes.len() + 1);
            bytes.truncate(cut);
            bytes.resize(cut + zeros, 0);
            let whole = ends.iter().filter(|end| **end <= cut).count();
            let (seen, used) = take::<Request>(&bytes);
            prop_assert_eq!(&seen[..], &sent[..whole]);
            prop_assert_eq!(used, ends[..whole].last().copied().unwrap_or(0));
        }
    }
}
