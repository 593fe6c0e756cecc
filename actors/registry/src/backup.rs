//! A registry as text: a JSON object on each line. The first has the format, the last marks the end, and those between
//! have a fact each.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, Read, Write},
};

use mesolith_model::{Invalid, quoted};
use mesolith_wire::Encoding;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{Fact, fact::FORMAT};

/// Why a backup is not restored.
pub const OCCUPIED: &str = "the registry is not empty; export it first, and give --replace to overwrite it";

const LONGEST_LINE: u64 = 256 << 20;
const END: &str = r#"{"end":true}"#;

#[derive(Deserialize)]
struct First {
    mesolith_registry: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    key: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(default)]
    end: bool,
}

/// Writes a backup of `facts`.
pub fn write(facts: &[Fact], output: impl Write) -> io::Result<()> {
    let mut output = io::BufWriter::new(output);
    writeln!(output, r#"{{"mesolith_registry":{FORMAT}}}"#)?;
    for fact in facts {
        let (key, Some(value)) = fact.spell(Encoding::Json) else { continue };
        writeln!(output, r#"{{"key":{},"value":{}}}"#, Value::String(key), String::from_utf8_lossy(&value))?;
    }
    writeln!(output, "{END}")?;
    output.flush()
}

/// Reads and checks a whole backup.
pub fn read(input: impl BufRead) -> Result<Vec<Fact>, Invalid> {
    let mut lines = Lines { input, number: 0, text: Vec::new() };
    let facts = read_lines(&mut lines);
    facts.map_err(|fault| fault.within(format!("line {}", lines.number)))
}

fn read_lines(lines: &mut Lines<impl BufRead>) -> Result<Vec<Fact>, Invalid> {
    let first = lines.next(1 << 10).ok().flatten().and_then(|text| serde_json::from_slice::<First>(text).ok());
    let found = first.ok_or(Invalid("this is not the output of `mesolith registry export`".into()))?.mesolith_registry;
    if found > FORMAT {
        return Err(Invalid(format!(
            "the backup has format version {found}, and this release reads only up to {FORMAT}; run a newer release"
        )));
    }
    let (mut facts, mut keys) = (Vec::new(), BTreeSet::new());
    loop {
        let cut_short = || Invalid(format!("the backup is cut short: its last line must be {END}"));
        let line = serde_json::from_slice(lines.next(LONGEST_LINE)?.ok_or_else(cut_short)?);
        match line.map_err(|fault| if fault.is_eof() { cut_short() } else { Invalid(fault.to_string()) })? {
            Line { key: None, value: None, end: true } => break,
            Line { key: Some(key), value: Some(value), end: false } => {
                let fact = Fact::read(&key, value.get().as_bytes(), Encoding::Json)?;
                let (own, _) = fact.spell(Encoding::Protobuf);
                if own != key {
                    return Err(Invalid(format!(
                        "the key is {}, and the value is about {}",
                        quoted(&key),
                        quoted(&own)
                    )));
                } else if !keys.insert(own) {
                    return Err(Invalid(format!("{} occurs twice", quoted(&key))));
                }
                facts.push(fact);
            }
            _ => return Err(Invalid("expected \"key\" and \"value\"".into())),
        }
    }
    if lines.next(LONGEST_LINE)?.is_some() { Err(Invalid(format!("there is more after {END}"))) } else { Ok(facts) }
}

struct Lines<R> {
    input: R,
    number: usize,
    text: Vec<u8>,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank.
    fn next(&mut self, longest: u64) -> Result<Option<&[u8]>, Invalid> {
        const MARK: &[u8] = "\u{feff}".as_bytes();
        loop {
            self.text.clear();
            self.number += 1;
            let read = self.input.by_ref().take(longest + 1).read_until(b'\n', &mut self.text);
            match read.map_err(|error| Invalid(format!("cannot read it: {error}")))? as u64 {
                0 => return Ok(None),
                length if length > longest => return Err(Invalid(format!("it is longer than {longest} bytes"))),
                _ if self.text.starts_with(MARK) => _ = self.text.drain(..MARK.len()),
                _ => {}
            }
            if !self.text.trim_ascii().is_empty() {
                return Ok(Some(&self.text));
            }
        }
    }
}
