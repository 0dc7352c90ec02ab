//! Makes other people's text harmless in a terminal.

use std::fmt::Write;

/// Whether a terminal would act on `c`, or reorder text around it, instead of showing it.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that keeps its newlines and tabs; all else that could act is spelled out.
pub fn inert(text: &str) -> String {
    escape(text, |c| matches!(c, '\n' | '\t'))
}

/// Does as [`inert`] does, but on one line, so that it cannot pass for a line of Drover's own.
pub fn inert_line(text: &str) -> String {
    escape(text, |_| false)
}

/// The same JSON, with the active characters that JSON itself allows written as escapes.
pub fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        // Writing to a string cannot fail.
        let _ = if c > '~' && is_active(c) {
            write!(shown, "\\u{:04x}", c as u32)
        } else {
            shown.write_char(c)
        };
    }
    shown
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // Writing to a string cannot fail.
        let _ = match c {
            _ if !is_active(c) || keep(c) => shown.write_char(c),
            '\n' => shown.write_str("\\n"),
            ..='\u{7f}' => write!(shown, "\\x{:02x}", c as u32),
            _ => write!(shown, "\\u{{{:x}}}", c as u32),
        };
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_spelled_out() {
        assert_eq!(
            inert("a\u{1b}[2J\tb\n\u{9b}\u{202e}é"),
            "a\\x1b[2J\tb\n\\u{9b}\\u{202e}é"
        );
        assert_eq!(inert_json("\"\u{9b}é\""), "\"\\u009bé\"");
        assert_eq!(inert_line("a\r\nb"), "a\\x0d\\nb");
    }
}
