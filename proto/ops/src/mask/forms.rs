//! The ways in which a secret's value may be written.

use std::collections::BTreeSet;

use data_encoding::{BASE64, BASE64_NOPAD};
use drover_proto::text::inert;
use serde_json::Value;

/// A shorter line of a secret would mask ordinary words.
const MIN_LINE_BYTES: usize = 8;
/// Fewer characters of base64 would occur by chance.
const MIN_BASE64_CHARS: usize = 7;

/// What a node shows in place of a password that it knows only by where it stands.
pub const GUESSED_MASK: &str = "********";

/// The punctuation that each common URL encoder leaves as it is.
const URL_SAFE: [&str; 13] = [
    // RFC 3986, as in curl, Go and jq.
    "-._~",
    // A form that a browser submits, `URLSearchParams`, and Java.
    "*-._",
    // PHP's `urlencode`.
    "-._",
    // Python's `quote`.
    "-._~/",
    // .NET's `UrlEncode`.
    "!()*-._",
    // `encodeURIComponent`, and the same once a browser has put it in a query.
    "!'()*-._~",
    "!()*-._~",
    // `encodeURI`.
    "!#$&'()*+,-./:;=?@_~",
    // The query, the path and the fragment of a browser's address, and JavaScript's `escape`.
    r"!$%&()*+,-./:;=?@[\]^_`{|}~",
    "!$%&'()*+,-./:;=@[]_~",
    r"!#$%&'()*+,-./:;=?@[\]^_{|}~",
    "*+-./@_",
    // The password in a browser's address.
    "!$%&'()*+,-._~",
];

/// What counts as a value that has several lines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    /// A log or a diff takes it apart.
    EachLine,
}

/// The value with either kind of line end.
pub(super) fn plain(value: &str, extent: Extent) -> BTreeSet<String> {
    let mut forms = whole(value);
    if extent == Extent::EachLine {
        forms.extend(lines(value).map(str::to_owned));
    }
    forms
}

/// The value in base64, in a URL or a form, in JSON, in HTML, quoted for a shell, in servers' logs,
/// and as Drover prints control characters.
pub(super) fn encoded(value: &str, extent: Extent) -> BTreeSet<String> {
    let mut forms = BTreeSet::new();
    for text in whole(value) {
        forms.extend(in_base64(text.as_bytes()));
        // JavaScript's `btoa` takes each character as one byte.
        if let Ok(latin1) = text
            .chars()
            .map(u8::try_from)
            .collect::<Result<Vec<u8>, _>>()
        {
            forms.extend(in_base64(&latin1));
        }
        forms.extend(in_url(&text));
    }
    for text in plain(value, extent) {
        forms.extend(in_json(&text));
        forms.extend(in_html(&text));
        forms.extend(in_shell(&text));
        forms.extend(in_logs(&text));
        forms.insert(inert(&text));
        // A node that was never given the value may take its first word for all of it.
        let text = text.trim();
        if let Some(end) = text.find(char::is_whitespace) {
            forms.insert(format!("{GUESSED_MASK}{}", &text[end..]));
        }
    }
    forms
}

fn whole(value: &str) -> BTreeSet<String> {
    let trimmed = value.trim().replace("\r\n", "\n");
    let forms = [value.to_owned(), trimmed.replace('\n', "\r\n"), trimmed];
    forms.into_iter().filter(|form| !form.is_empty()).collect()
}

fn lines(value: &str) -> impl Iterator<Item = &str> {
    // The frame around a key or a certificate is no secret, and is in many other files.
    value
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"))
}

/// Base64 takes three bytes at a time, so a value inside a longer text has three spellings. Each
/// leaves out the characters at its ends that also depend on the neighbouring bytes.
fn in_base64(value: &[u8]) -> Vec<String> {
    let mut standard = vec![BASE64.encode(value), BASE64_NOPAD.encode(value)];
    for bytes_before in 0..3_usize {
        let encoded = BASE64_NOPAD.encode(&[&[0; 2][..bytes_before], value].concat());
        let first = (bytes_before * 8).div_ceil(6);
        let end = (bytes_before + value.len()) * 8 / 6;
        standard.extend(encoded.get(first..end).map(str::to_owned));
    }
    standard.retain(|form| form.len() >= MIN_BASE64_CHARS);
    let url_safe: Vec<String> = standard
        .iter()
        .map(|form| form.replace('+', "-").replace('/', "_"))
        .collect();
    [standard, url_safe].concat()
}

fn in_url(text: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for safe in URL_SAFE {
        for upper_case in [true, false] {
            let spell = |byte: u8| match byte {
                _ if byte.is_ascii_alphanumeric() || safe.as_bytes().contains(&byte) => {
                    char::from(byte).to_string()
                }
                _ if upper_case => format!("%{byte:02X}"),
                _ => format!("%{byte:02x}"),
            };
            let form: String = text.bytes().map(spell).collect();
            forms.push(form.replace("%20", "+"));
            forms.push(form);
        }
    }
    forms
}

/// The inside of a JSON string: as most encoders write it, in ASCII alone as Python and PHP do, and
/// as Go does.
fn in_json(text: &str) -> Vec<String> {
    let usual = quoted(text);
    let ascii = with_escapes(&usual, |c| !c.is_ascii());
    let for_html = with_escapes(&usual, |c| matches!(c, '<' | '>' | '&'));
    // JSON is often a string in other JSON, as in a request's body or a log.
    vec![
        quoted(&usual),
        usual.replace('/', "\\/"),
        ascii.replace('/', "\\/"),
        usual,
        ascii,
        for_html,
    ]
}

fn quoted(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

fn with_escapes(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_escaped(c) {
            escaped.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Gives the text as a browser writes it between tags, and in an attribute.
fn in_html(text: &str) -> [String; 3] {
    let bare = text.replace('&', "&amp;");
    let as_text = bare.replace('<', "&lt;").replace('>', "&gt;");
    [
        bare.replace('"', "&quot;"),
        as_text.replace('"', "&quot;"),
        as_text,
    ]
}

/// Gives the text as `set -x`, `export -p` and `printf %q` write it: in single quotes, in double
/// quotes, with backslashes, and as `$'…'`.
fn in_shell(text: &str) -> [String; 5] {
    let in_octal = |byte: u8| match byte {
        b'\n' => r"\n".to_owned(),
        b'\t' => r"\t".to_owned(),
        b'\'' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let escaped = |special: &str| {
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            if special.contains(c) {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        escaped
    };
    [
        text.bytes().map(in_octal).collect(),
        text.replace('\'', r"'\''"),
        text.replace('\'', r#"'"'"'"#),
        escaped(r#"\"$`"#),
        escaped(r#" !"$&'()*,;<>?[\]^`{|}"#),
    ]
}

/// Gives the text as a string in SQL, and as nginx and Apache escape a request.
fn in_logs(text: &str) -> [String; 3] {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let by_nginx = |byte: u8| {
        if is_plain(byte) {
            char::from(byte).to_string()
        } else {
            format!("\\x{byte:02X}")
        }
    };
    let by_apache = |byte: u8| match byte {
        _ if is_plain(byte) => char::from(byte).to_string(),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        _ => format!("\\x{byte:02x}"),
    };
    [
        text.replace('\'', "''"),
        text.bytes().map(by_nginx).collect(),
        text.bytes().map(by_apache).collect(),
    ]
}
