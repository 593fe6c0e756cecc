//! Keeps a stranger's text from steering a terminal.

/// Up to `most` characters of a text, with escapes for those that could steer a terminal.
pub fn printable(text: &str, most: usize) -> String {
    let (mut shown, mut characters) = (String::with_capacity(text.len().min(most)), text.chars());
    characters.by_ref().take(most).for_each(|character| push(&mut shown, character));
    shown + if characters.next().is_some() { "..." } else { "" }
}

/// The same JSON, with escapes for the control characters that JSON allows in strings.
pub fn printable_json(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match character < '\x7f' || is_harmless(character) {
            true => shown.push(character),
            false => shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    shown
}

/// Does what [`printable`] does to a file that is read in pieces, but keeps its lines and tabs.
#[derive(Default)]
pub struct Screener {
    /// The start of a character, or a carriage return that may be half of a line's end.
    held: Vec<u8>,
}

impl Screener {
    /// The next piece as text. Its last bytes may be held back for the piece after it.
    pub fn pass(&mut self, piece: &[u8]) -> String {
        self.held.extend_from_slice(piece);
        let unfinished = match self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid()) {
            [] => self.held.ends_with(b"\r").into(),
            rest => rest.len(),
        };
        let rest = self.held.split_off(self.held.len() - unfinished);
        Self { held: std::mem::replace(&mut self.held, rest) }.finish()
    }

    /// What was held back.
    pub fn finish(self) -> String {
        let mut shown = String::with_capacity(self.held.len());
        for chunk in self.held.utf8_chunks() {
            for character in chunk.valid().replace("\r\n", "\n").chars() {
                if matches!(character, '\n' | '\t') { shown.push(character) } else { push(&mut shown, character) }
            }
            shown.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        shown
    }
}

fn push(shown: &mut String, character: char) {
    if is_harmless(character) { shown.push(character) } else { shown.extend(character.escape_debug()) }
}

fn is_harmless(character: char) -> bool {
    match character {
        ..='\x7f' => !character.is_control(),
        // Only after a letter does `escape_debug` spare accents and the vowel signs of Indic scripts.
        _ => character.escape_debug().len() == 1 || format!("a{character}").escape_debug().count() == 2,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn screened(pieces: &[Vec<u8>]) -> String {
        let mut screener = Screener::default();
        pieces.iter().map(|piece| screener.pass(piece)).collect::<String>() + &screener.finish()
    }

    #[test]
    fn control_characters_are_escaped_and_long_text_is_cut() {
        assert_eq!(printable("\"ż\\\x1b[2J\u{9b}\u{202e}\n\x7f", 20), r#""ż\\u{1b}[2J\u{9b}\u{202e}\n\u{7f}"#);
        assert_eq!([printable("abc", 3), printable("abcd", 3)], ["abc", "abc..."]);
        assert_eq!(printable("e\u{301} हिंदी 日本", 20), "e\u{301} हिंदी 日本");
    }

    #[test]
    fn json_keeps_its_meaning_and_loses_its_control_characters() {
        let text = "ż\x1b\x7f\u{9b}\u{202e}\u{e0001}";
        let json = printable_json(serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""ż\u001b\u007f\u009b\u202e\udb40\udc01""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn a_file_keeps_its_lines_and_tabs() {
        assert_eq!(screened(&[b"a\tb\r\nc\rd\x1b\xff\n\xc5".into()]), "a\tb\nc\\rd\\u{1b}\\xff\n\\xc5");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn it_does_not_matter_where_a_file_is_cut(
            pieces in vec(vec(prop::sample::select(&b"a\r\n\x1b\xc2\x9b\xe6\x97\xa5\xff"[..]), 0..5), 0..9),
        ) {
            let shown = screened(&pieces);
            prop_assert_eq!(&shown, &screened(&[pieces.concat()]));
            prop_assert!(shown.chars().all(|character| character == '\n' || !character.is_control()));
        }
    }
}
