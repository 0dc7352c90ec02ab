//! Keys by name, as on a US keyboard.

use drover_engine::{
    KeyPress,
    modifiers::{ALT, CONTROL, META, SHIFT},
};

use crate::error::{Error, Result, excerpt};

/// Each has the `key`, the `code` and the `keyCode` of the DOM's `KeyboardEvent`.
const NAMED: &[(&str, &str, u32)] = &[
    ("Backspace", "Backspace", 8),
    ("Tab", "Tab", 9),
    ("Enter", "Enter", 13),
    ("Shift", "ShiftLeft", 16),
    ("Control", "ControlLeft", 17),
    ("Alt", "AltLeft", 18),
    ("Escape", "Escape", 27),
    ("PageUp", "PageUp", 33),
    ("PageDown", "PageDown", 34),
    ("End", "End", 35),
    ("Home", "Home", 36),
    ("ArrowLeft", "ArrowLeft", 37),
    ("ArrowUp", "ArrowUp", 38),
    ("ArrowRight", "ArrowRight", 39),
    ("ArrowDown", "ArrowDown", 40),
    ("Insert", "Insert", 45),
    ("Delete", "Delete", 46),
    ("Meta", "MetaLeft", 91),
];

/// Each has the characters on a key without and with Shift, its `code` and its `keyCode`.
const PUNCTUATION: &[(&str, &str, u32)] = &[
    (" ", "Space", 32),
    (";:", "Semicolon", 186),
    ("=+", "Equal", 187),
    (",<", "Comma", 188),
    ("-_", "Minus", 189),
    (".>", "Period", 190),
    ("/?", "Slash", 191),
    ("`~", "Backquote", 192),
    ("[{", "BracketLeft", 219),
    ("\\|", "Backslash", 220),
    ("]}", "BracketRight", 221),
    ("'\"", "Quote", 222),
];
const SHIFTED_DIGITS: &str = ")!@#$%^&*(";
const BEFORE_F1: u32 = 111;

#[derive(Debug, PartialEq)]
pub struct Key(pub(super) KeyPress);

/// There are none if one of the names is no modifier.
pub fn modifier_bits<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<u8> {
    names.into_iter().try_fold(0, |bits, name| match name {
        "Alt" => Some(bits | ALT),
        "Control" | "ControlOrMeta" => Some(bits | CONTROL),
        "Meta" => Some(bits | META),
        "Shift" => Some(bits | SHIFT),
        _ => None,
    })
}

impl Key {
    /// Parses a chord, or says what would have done.
    pub fn read(chord: &str) -> Result<Self> {
        Self::parse(chord).ok_or_else(|| {
            let chord = excerpt(chord);
            Error::invalid(format!(
                "there is no key {chord:?}; give one character, or a name such as Enter or \
                 Control+a"
            ))
        })
    }

    pub fn with_code(mut self, code: Option<&str>) -> Self {
        if let Some(code) = code {
            code.clone_into(&mut self.0.code);
        }
        self
    }

    /// Reads a name such as `Enter`, `é` or `Control+Shift+ArrowLeft`.
    fn parse(mut chord: &str) -> Option<Self> {
        let mut modifiers = 0;
        while let Some((held, rest)) = chord.split_once('+').filter(|(held, _)| !held.is_empty()) {
            modifiers |= modifier_bits([held])?;
            chord = rest;
        }
        let Self(mut key) = match chord.parse::<char>() {
            Ok(letter) if modifiers & SHIFT != 0 => Self::typing(letter.to_ascii_uppercase())?,
            Ok(letter) => Self::typing(letter)?,
            Err(_) => Self::named(chord)?,
        };
        if modifiers & !SHIFT != 0 {
            key.text.clear();
        }
        Some(Self(KeyPress { modifiers, ..key }))
    }

    /// Returns the key that types this character. Control characters have none.
    pub fn typing(character: char) -> Option<Self> {
        let upper = character.to_ascii_uppercase();
        let digit = SHIFTED_DIGITS
            .find(character)
            .map(|digit| digit as u32)
            .or(character.to_digit(10));
        let (code, number) = match (
            digit,
            PUNCTUATION.iter().find(|key| key.0.contains(character)),
        ) {
            _ if character.is_control() => return None,
            _ if upper.is_ascii_uppercase() => (format!("Key{upper}"), upper.into()),
            (Some(digit), _) => (format!("Digit{digit}"), u32::from('0') + digit),
            (_, Some((_, code, number))) => ((*code).to_owned(), *number),
            _ => (String::new(), 0),
        };
        Some(Self(KeyPress {
            key: character.into(),
            code,
            key_code: number,
            text: character.into(),
            modifiers: 0,
        }))
    }

    fn named(name: &str) -> Option<Self> {
        if name == "Space" {
            return Self::typing(' ');
        }
        let function = (1..=12)
            .find(|n| name == format!("F{n}"))
            .map(|n| (name, name, BEFORE_F1 + n));
        let (_, code, number) =
            function.or_else(|| NAMED.iter().copied().find(|key| key.0 == name))?;
        let text = if name == "Enter" { "\r" } else { "" };
        Some(Self(KeyPress {
            key: name.into(),
            code: code.into(),
            key_code: number,
            text: text.into(),
            modifiers: 0,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_can_be_the_key_as_well_as_the_joint() {
        let Key(key) = Key::parse("Control++").unwrap();
        assert_eq!(
            (key.key.as_str(), key.modifiers, key.text.as_str()),
            ("+", CONTROL, "")
        );
        assert_eq!(Key::parse("+").unwrap().0.text, "+");
    }

    #[test]
    fn unknown_names_are_no_keys() {
        for name in ["", "Control+", "Hyper+a", "F13", "enter", "\n"] {
            assert_eq!(Key::parse(name), None, "{name:?}");
        }
    }
}
