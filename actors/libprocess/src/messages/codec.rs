//! Reads and writes the fields of a v0 message. Each value of a v1 type goes through the checks of the v1 API.

use mesolith_model::Invalid;
use mesolith_wire::{Encoding, MAX_DECODED_BYTES, Wire, v1};
use prost::encoding::{self, DecodeContext, WireType};

/// A value as it lies in the input.
#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    Varint(u64),
    Fixed(u64),
    Bytes(&'a [u8]),
    Other,
}

/// How much memory the rest of a message may take once it is decoded.
pub(super) struct Budget(pub usize);

impl Budget {
    fn spend(&mut self, bytes: usize) -> Result<(), Invalid> {
        let fault =
            || Invalid(format!("the message would take more than {} MiB once decoded", MAX_DECODED_BYTES >> 20));
        self.0 = self.0.checked_sub(bytes).ok_or_else(fault)?;
        Ok(())
    }
}

/// The type of a field.
pub(super) trait Value: Sized {
    fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid>;

    fn write(&self, number: u32, out: &mut Vec<u8>);
}

/// Splits the next field off `input`.
pub(super) fn next_field<'a>(input: &mut &'a [u8]) -> Result<(u32, Raw<'a>), Invalid> {
    let broken = || Invalid("it is cut off, or is no protobuf".into());
    let (number, kind) = encoding::decode_key(input).map_err(|_| broken())?;
    let raw = match kind {
        WireType::Varint => encoding::decode_varint(input).ok().map(Raw::Varint),
        WireType::SixtyFourBit => {
            input.split_off(..8).and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes).map(Raw::Fixed)
        }
        WireType::LengthDelimited => prost::decode_length_delimiter(&mut *input)
            .ok()
            .and_then(|length| input.split_off(..length))
            .map(Raw::Bytes),
        _ => encoding::skip_field(kind, number, input, DecodeContext::default()).ok().map(|()| Raw::Other),
    };
    Ok((number, raw.ok_or_else(broken)?))
}

/// Reads one more element of a list, whose room doubles as it grows.
pub(super) fn push<T: Value>(list: &mut Vec<T>, raw: Raw<'_>, budget: &mut Budget) -> Result<(), Invalid> {
    budget.spend(if list.len() == list.capacity() { list.len().max(4) * size_of::<T>() } else { 0 })?;
    list.push(T::read(raw, budget)?);
    Ok(())
}

/// Like [`push`], but leaves a faulty element out.
pub(super) fn sift<T: Value>(list: &mut Vec<T>, raw: Raw<'_>, budget: &mut Budget) -> Result<(), Invalid> {
    // A fault has its price too, so that a message cannot hold millions.
    push(list, raw, budget).or_else(|_| budget.spend(size_of::<T>()))
}

impl<'a> Raw<'a> {
    pub fn bytes(self) -> Result<&'a [u8], Invalid> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(mistyped()) }
    }

    fn varint(self) -> Result<u64, Invalid> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(mistyped()) }
    }
}

fn mistyped() -> Invalid {
    Invalid("it has the wrong wire type".into())
}

/// The v1 decoder does not say how much it has spent, so it gets twice as much until that is enough.
fn read_v1<M: Wire>(bytes: &[u8], budget: &mut Budget) -> Result<M, Invalid> {
    let mut share = bytes.len() + 2 * size_of::<M>();
    loop {
        match Encoding::Protobuf.decode_within(bytes, share.min(budget.0)) {
            Ok(decoded) => return budget.spend(share.min(budget.0)).map(|()| decoded.message),
            Err(fault) if !fault.is_too_large() => return Err(Invalid(fault.to_string())),
            Err(_) if share >= budget.0 => budget.spend(usize::MAX)?,
            Err(_) => share *= 2,
        }
    }
}

macro_rules! v1_values {
    ($($name:ty),* $(,)?) => {$(
        impl Value for $name {
            fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid> {
                read_v1(raw.bytes()?, budget)
            }

            fn write(&self, number: u32, out: &mut Vec<u8>) {
                encoding::message::encode(number, self, out);
            }
        }
    )*};
}

#[rustfmt::skip]
v1_values!(
    v1::AgentId, v1::AgentInfo, v1::ExecutorId, v1::ExecutorInfo, v1::Filters, v1::FrameworkId, v1::FrameworkInfo,
    v1::KillPolicy, v1::MasterInfo, v1::Offer, v1::OfferId, v1::Request, v1::ResourceProviderId, v1::TaskId,
    v1::TaskInfo, v1::Uuid, v1::scheduler::OfferConstraints,
);

use v1::scheduler::call;

#[rustfmt::skip]
v1_values!(
    call::Accept, call::AcceptInverseOffers, call::Acknowledge, call::AcknowledgeOperationStatus, call::Decline,
    call::DeclineInverseOffers, call::Kill, call::Message, call::Reconcile, call::ReconcileOperations, call::Request,
    call::Revive, call::Shutdown, call::Suppress, call::UpdateFramework,
);

/// libmesos sends any bytes as a status's message, such as a program's output that is cut off within a character.
impl Value for v1::TaskStatus {
    fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid> {
        let bytes = raw.bytes()?;
        read_v1(bytes, budget).or_else(|fault| read_v1(&with_mended_message(bytes).ok_or(fault)?, budget))
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::message::encode(number, self, out);
    }
}

/// A status with U+FFFD for what is not UTF-8 in its message, if there is any of that.
fn with_mended_message(mut input: &[u8]) -> Option<Vec<u8>> {
    const MESSAGE: u32 = 4;
    let (mut out, mut is_mended) = (Vec::new(), false);
    while !input.is_empty() {
        let before = input;
        match next_field(&mut input).ok()? {
            (MESSAGE, Raw::Bytes(text)) if str::from_utf8(text).is_err() => {
                String::from_utf8_lossy(text).into_owned().write(MESSAGE, &mut out);
                is_mended = true;
            }
            _ => out.extend_from_slice(&before[..before.len() - input.len()]),
        }
    }
    is_mended.then_some(out)
}

impl Value for bool {
    fn read(raw: Raw<'_>, _: &mut Budget) -> Result<Self, Invalid> {
        Ok(raw.varint()? != 0)
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::bool::encode(number, self, out);
    }
}

impl Value for i32 {
    fn read(raw: Raw<'_>, _: &mut Budget) -> Result<Self, Invalid> {
        Ok(raw.varint()? as i32)
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::int32::encode(number, self, out);
    }
}

impl Value for f64 {
    fn read(raw: Raw<'_>, _: &mut Budget) -> Result<Self, Invalid> {
        if let Raw::Fixed(bits) = raw { Ok(Self::from_bits(bits)) } else { Err(mistyped()) }
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::double::encode(number, self, out);
    }
}

impl Value for Vec<u8> {
    fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid> {
        let bytes = raw.bytes()?;
        budget.spend(bytes.len()).map(|()| bytes.into())
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::bytes::encode(number, self, out);
    }
}

impl Value for String {
    fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid> {
        Self::from_utf8(Value::read(raw, budget)?).map_err(|_| Invalid("it is not UTF-8".into()))
    }

    fn write(&self, number: u32, out: &mut Vec<u8>) {
        encoding::string::encode(number, self, out);
    }
}

/// Declares messages of one package, with fields written as `number label name: type`. Beside protobuf's labels
/// there is `sifted`, for a list of which the sound elements count.
macro_rules! messages {
    ($package:literal $($(#[$doc:meta])* $name:ident { $($number:literal $label:ident $field:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[allow(missing_docs)]
        pub struct $name { $(pub $field: messages!(@type $label $kind),)* }

        #[allow(unused_variables, unused_mut, clippy::match_single_binding, clippy::single_match)]
        impl $name {
            fn read_fields(mut input: &[u8], budget: &mut Budget) -> Result<Self, Invalid> {
                $(let mut $field = Default::default();)*
                while !input.is_empty() {
                    let (number, raw) = codec::next_field(&mut input)?;
                    match number {
                        $($number => messages!(@read $label $kind, $field, raw, budget)
                            .map_err(|fault| fault.within(stringify!($field)))?,)*
                        _ => {}
                    }
                }
                Ok(Self { $($field: messages!(@finish $label $kind, $field),)* })
            }
        }

        #[allow(unused_mut)]
        impl Message for $name {
            const NAME: &str = concat!($package, ".", stringify!($name));

            fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
                Self::read_fields(bytes, &mut Budget(mesolith_wire::MAX_DECODED_BYTES))
            }

            fn encode(&self) -> Vec<u8> {
                let mut out = Vec::new();
                $(messages!(@each $label self.$field).for_each(|value| value.write($number, &mut out));)*
                out
            }
        }

        impl Value for $name {
            fn read(raw: Raw<'_>, budget: &mut Budget) -> Result<Self, Invalid> {
                Self::read_fields(raw.bytes()?, budget)
            }

            fn write(&self, number: u32, out: &mut Vec<u8>) {
                self.encode().write(number, out);
            }
        }
    )*};
    (@type required $kind:ty) => { $kind };
    (@type optional $kind:ty) => { Option<$kind> };
    (@type repeated $kind:ty) => { Vec<$kind> };
    (@type sifted $kind:ty) => { Vec<$kind> };
    (@read sifted $kind:ty, $field:ident, $raw:ident, $budget:ident) => { codec::sift::<$kind>(&mut $field, $raw, $budget) };
    (@read repeated $kind:ty, $field:ident, $raw:ident, $budget:ident) => { codec::push::<$kind>(&mut $field, $raw, $budget) };
    (@read $single:ident $kind:ty, $field:ident, $raw:ident, $budget:ident) => {
        <$kind as Value>::read($raw, $budget).map(|value| $field = Some(value))
    };
    (@finish required $kind:ty, $field:ident) => {
        Option::<$kind>::ok_or_else($field, || Invalid(concat!(stringify!($field), ": required field is missing").into()))?
    };
    (@finish $other:ident $kind:ty, $field:ident) => { $field };
    (@each required $field:expr) => { std::iter::once(&$field) };
    (@each $other:ident $field:expr) => { $field.iter() };
}
