//! What holds for every message type and any input.

use std::fmt::Debug;

use fastrand::Rng;
use proptest::prelude::*;

use super::{random, seeded};
use crate::v1::{TaskInfo, agent, master, scheduler};
use crate::{Encoding, Wire, json};

const ENCODINGS: [Encoding; 2] = [Encoding::Json, Encoding::Protobuf];

fn round_trip<M: Wire + PartialEq + Debug>() {
    for seed in 0..12 {
        let bytes = random::message(M::schema(), &mut Rng::with_seed(seed), 0);
        let message = M::decode(&bytes[..]).unwrap();
        assert_eq!(message.encoded_len(), message.encode_to_vec().len());
        for encoding in ENCODINGS {
            let decoded = encoding.decode::<M>(&encoding.encode(&message)).unwrap();
            assert_eq!(decoded.message, message, "{:?} in {encoding:?}, seed {seed}", M::schema());
            assert_eq!(decoded.ignored, []);
        }
        assert_transcodes_like(&bytes, &message);
    }
}

/// The output is also checked to be one line of ASCII that another parser takes.
fn assert_transcodes_like<M: Wire>(protobuf: &[u8], message: &M) {
    let (mut transcoded, written) = (Vec::new(), json::to_vec(message));
    json::transcode(M::schema(), protobuf, &mut transcoded).unwrap();
    assert!(written.iter().all(|byte| matches!(byte, b' '..=b'~')));
    json::from_slice::<M>(&transcoded).unwrap();
    // prost gives `Duration`, the one proto3 message, no explicit zeros.
    if !String::from_utf8_lossy(&transcoded).contains("\"max_grace_period\"") && M::schema().name() != DURATION {
        let parse = |text| serde_json::from_slice::<serde_json::Value>(text).unwrap();
        assert_eq!(parse(&transcoded), parse(&written), "{:?}", M::schema());
    }
}

const DURATION: &str = "google.protobuf.Duration";

/// Input is refused in a few words, or else yields a message that can be written and read again.
fn survives<M: Wire>(encoding: Encoding, bytes: &[u8]) {
    match encoding.decode::<M>(bytes) {
        Ok(decoded) => {
            for encoding in ENCODINGS {
                assert_eq!(encoding.decode::<M>(&encoding.encode(&decoded.message)).unwrap().ignored, []);
            }
            if encoding == Encoding::Protobuf {
                assert_transcodes_like(bytes, &decoded.message);
            }
        }
        Err(error) => {
            let text = error.to_string();
            assert!(text.len() < 512 && !text.contains('\n') && !text.contains("failed to decode"), "{text}");
        }
    }
}

fn survives_damage<M: Wire>(rng: &mut Rng) {
    let message = M::decode(&random::message(M::schema(), rng, 0)[..]).unwrap();
    for encoding in ENCODINGS {
        let mut bytes = encoding.encode(&message);
        random::damage(&mut bytes, rng);
        survives::<M>(encoding, &bytes);
    }
}

fn merges_as_prost_does<M: Wire>(rng: &mut Rng) {
    let bytes = [(); 3].map(|()| random::message(M::schema(), rng, 0)).concat();
    assert_transcodes_like(&bytes, &M::decode(&bytes[..]).unwrap());
}

#[test]
fn every_message_type_survives_a_round_trip_in_both_encodings() {
    for_each_message!(round_trip);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn damaged_messages_never_panic(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        survives_damage::<scheduler::Call>(rng);
        survives_damage::<agent::Call>(rng);
        survives_damage::<master::Event>(rng);
        survives_damage::<TaskInfo>(rng);
    }

    #[test]
    fn random_bytes_never_panic(bytes in prop::collection::vec(prop_oneof![0..32_u8, any::<u8>()], 0..24)) {
        for encoding in ENCODINGS {
            survives::<scheduler::Call>(encoding, &bytes);
        }
    }

    #[test]
    fn messages_laid_end_to_end_transcode_as_prost_merges_them(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        merges_as_prost_does::<TaskInfo>(rng);
        merges_as_prost_does::<scheduler::AttributeConstraint>(rng);
    }
}
