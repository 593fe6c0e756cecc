//! Tells an export from the other calls of the executor API by the start of its body.

use std::fmt;

use mesolith_wire::v1::executor::call::Type;
use prost::encoding::{self, DecodeContext, WireType};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

const TYPE_FIELD: u32 = 3;
const EXPORT_FIELD: u32 = 1000;

/// Whether `start` has the type or the arguments of an export, in JSON or protobuf.
pub(super) fn is_export(start: &[u8], is_json: bool) -> bool {
    let mut found = false;
    if is_json {
        // The text is cut off, so the answer cannot come as the visitor's value.
        let _ = serde_json::Deserializer::from_slice(start).deserialize_map(Members(&mut found));
    } else {
        found = in_protobuf(start).unwrap_or(false);
    }
    found
}

fn in_protobuf(mut start: &[u8]) -> Result<bool, prost::DecodeError> {
    loop {
        match encoding::decode_key(&mut start)? {
            (TYPE_FIELD, WireType::Varint) => return Ok(encoding::decode_varint(&mut start)? == Type::Export as u64),
            (EXPORT_FIELD, _) => return Ok(true),
            (field, kind) => encoding::skip_field(kind, field, &mut start, DecodeContext::default())?,
        }
    }
}

struct Members<'a>(&'a mut bool);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a call")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == "type" {
                *self.0 = members.next_value::<String>()? == Type::Export.as_str_name();
                break;
            }
            // Arguments that are too long to get past must be the call's own.
            *self.0 = name == "export";
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mesolith_wire::{
        Encoding,
        v1::executor::{Call, call},
    };
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_start_of_a_call_shows_whether_it_is_an_export() {
        let text = r#"{"type":"EXPORT","export":"#.repeat(100);
        let export = Some(call::Export { json: text.clone(), task_id: None });
        let export = Call { r#type: Some(Type::Export.into()), export, ..Default::default() };
        let message = Some(call::Message { data: text.into() });
        let message = Call { r#type: Some(Type::Message.into()), message, ..Default::default() };
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            let sniff = |call: &Call| is_export(&encoding.encode(call)[..500], encoding == Encoding::Json);
            assert!(sniff(&export) && sniff(&Call { r#type: None, ..export.clone() }));
            assert!(!sniff(&message) && !sniff(&Call { r#type: None, ..message.clone() }));
        }
        assert!(!is_export(br#"{"export":null,"update":{"status":{"#, true));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_bytes_get_an_answer(start in vec(any::<u8>(), 0..40), is_json: bool) {
            is_export(&start, is_json);
        }
    }
}
