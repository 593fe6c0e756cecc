//! The lenient reading of numbers, booleans and bytes. An error is the cause alone, without its path.

use std::fmt::{self, Display, Formatter};

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use serde_json::Number;

use crate::path::quote;
use crate::protobuf::Value;
use crate::schema::Kind;

const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// The start of a JSON value.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Double(f64),
    Text(&'a str),
    Array,
    Object,
}

impl Display for Token<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Token::Null => f.write_str("null"),
            Token::Bool(value) => write!(f, "{value}"),
            Token::Integer(number) => write!(f, "the number {number}"),
            Token::Double(number) => write!(f, "the number {number:?}"),
            Token::Text(text) => write!(f, "the string {}", quote(text)),
            Token::Array => f.write_str("an array"),
            Token::Object => f.write_str("an object"),
        }
    }
}

pub(super) fn mismatch(expected: impl Display, found: Token<'_>) -> String {
    format!("expected {expected}, found {found}")
}

/// The value of a number or a boolean field. For any other kind, the token is the wrong one.
pub(super) fn number_or_bool(kind: Kind, token: Token<'_>) -> Result<Value<'static>, String> {
    let value = match (kind, token) {
        (Kind::Bool, Token::Bool(true) | Token::Text("true")) => Some(Value::Varint(1)),
        (Kind::Bool, Token::Bool(false) | Token::Text("false")) => Some(Value::Varint(0)),
        (Kind::Double, _) => double(token).map(|number| Value::Fixed64(number.to_bits())),
        (Kind::Int32, _) => return integer(token, i32::MIN.into(), i32::MAX.into()),
        (Kind::Int64, _) => return integer(token, i64::MIN.into(), i64::MAX.into()),
        (Kind::Uint32, _) => return integer(token, 0, u32::MAX.into()),
        (Kind::Uint64, _) => return integer(token, 0, u64::MAX.into()),
        _ => None,
    };
    value.ok_or_else(|| mismatch(kind.noun(), token))
}

/// The number that a string holds, or else the token as it is.
fn unquote(token: Token<'_>) -> Token<'_> {
    let Token::Text(text) = token else { return token };
    let Ok(number) = text.parse::<Number>() else { return token };
    number.as_i128().map(Token::Integer).or(number.as_f64().map(Token::Double)).unwrap_or(token)
}

fn double(token: Token<'_>) -> Option<f64> {
    match unquote(token) {
        Token::Double(number) => Some(number),
        Token::Integer(number) => Some(number as f64),
        Token::Text("Infinity") => Some(f64::INFINITY),
        Token::Text("-Infinity") => Some(f64::NEG_INFINITY),
        Token::Text("NaN") => Some(f64::NAN),
        _ => None,
    }
}

fn integer(token: Token<'_>, min: i128, max: i128) -> Result<Value<'static>, String> {
    let number = match unquote(token) {
        Token::Integer(number) => number,
        // The integers just below the least `i64` arrive as doubles that were rounded up to it.
        Token::Double(number) if number == i64::MIN as f64 => i128::MIN,
        Token::Double(number) if number.fract() == 0.0 => number as i128,
        _ => return Err(mismatch(Kind::Int64.noun(), token)),
    };
    if !(min..=max).contains(&number) {
        return Err(mismatch(format_args!("an integer from {min} to {max}"), token));
    }
    Ok(Value::Varint(number as u64))
}

/// Appends the bytes that `text` stands for. They may be a secret, so an error quotes one character at most.
pub(super) fn base64(text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let text = text.trim_end_matches(|c: char| c == '=' || c.is_ascii_whitespace());
    let decoded = if text.bytes().any(|byte| byte.is_ascii_whitespace()) {
        BASE64.decode_vec(text.split_ascii_whitespace().collect::<String>(), out)
    } else {
        BASE64.decode_vec(text, out)
    };
    decoded.map_err(|_| {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || matches!(c, '+' | '/');
        match text.char_indices().find(|&(_, c)| !is_legal(c)) {
            Some((offset, found)) => format!("invalid base64: {found:?} at byte {offset}"),
            None => "invalid base64: its last group has only one character".into(),
        }
    })
}
