//! Hides the passwords in a diff that the vault does not know, by the settings that they are the values of.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;

const HIDDEN: &str = "********";
/// How the name of such a setting ends.
const NAMES: &str = "password|passphrase|secret|token|requirepass|masterauth|bindpw|rootpw|psk|\
                     (?:api|secret|access|private)[_-]?key|(?:auth|db|smtp|mail)[_-]?pass";
/// Each pattern needs one of these, which are far quicker to look for.
const HINTS: [&str; 9] = ["pass", "secret", "token", "auth", "pw", "psk", "key", "://", "user"];
/// These switch something on or off.
const PLAIN_VALUES: [&str; 9] = ["", "yes", "no", "true", "false", "on", "off", "none", "null"];

/// The first group of each is the value.
static SETTINGS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    let (start, quoted) = (r"^[\s#;-]*[\w.-]*", r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#);
    [
        // `password = two words` and `password: two words`, but not the `passwd:` of nsswitch.conf.
        format!(r"{start}(?:(?:{NAMES})\s*[=:]|(?:passwd|_pass)\s*=)\s*(\S(?:.*\S)?)"),
        // `requirepass one-word`, but not the `password required pam_unix.so` of PAM.
        format!(r"{start}(?:{NAMES}|passwd)\s+({quoted}|[^\s;]+);?\s*(?:#.*)?$"),
        // JSON, PHP and Python.
        format!(r#"(?:{NAMES}|passwd)["']?\]?\s*(?:=>|=|:)\s*({quoted})"#),
        // Within a command or a connection string.
        format!(r#"(?:{NAMES}|passwd|_pass)=([^\s"']+)"#),
        // A URL, and haproxy's sign-in.
        r"://[^\s/:@]*:([^\s/]+)@".to_owned(),
        r"(?:stats\s+auth\s+[^\s:]+:|insecure-password\s+|^\s*user\s.*?\s>)(\S+)".to_owned(),
    ]
    .map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("the tests compile each pattern"))
});

/// What a person has typed stays in sight, so that it can be judged: `is_typed` is asked of each value in an added line.
pub(super) fn hide_in_diff(diff: &str, is_typed: impl Fn(&str) -> bool) -> String {
    let hide = |line: &str| match line.split_at_checked(1) {
        Some((sign @ ("+" | "-" | " "), text)) => {
            sign.to_owned() + &hide_unless(text, |it| sign == "+" && is_typed(it))
        }
        _ => line.to_owned(),
    };
    diff.split_inclusive('\n').map(hide).collect()
}

pub(super) fn hide_in_line(line: &str) -> String {
    hide_unless(line, |_| false)
}

fn hide_unless(line: &str, is_shown: impl Fn(&str) -> bool) -> String {
    let lower_case = line.to_ascii_lowercase();
    if !HINTS.iter().any(|hint| lower_case.contains(hint)) {
        return line.to_owned();
    }
    let found = SETTINGS.iter().flat_map(|setting| setting.captures_iter(line)).filter_map(|groups| groups.get(1));
    let mut values: Vec<Range<usize>> =
        found.filter(|value| !is_plain(value.as_str()) && !is_shown(value.as_str())).map(|it| it.range()).collect();
    values.sort_by_key(|value| value.start);
    let (mut shown, mut done) = (String::new(), 0);
    for value in values {
        if value.start >= done {
            shown.extend([&line[done..value.start], HIDDEN]);
        }
        done = done.max(value.end);
    }
    shown + &line[done..]
}

fn is_plain(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'', ';', ',']);
    let is_placeholder = value.starts_with("{{secret:") && value.ends_with("}}");
    is_placeholder || PLAIN_VALUES.iter().any(|plain| value.eq_ignore_ascii_case(plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_in_the_forms_that_servers_read() {
        let lines = [
            "requirepass PW\r\n",
            "# masterauth PW",
            "    auth_pass PW # keepalived",
            "password = PW",
            "  - DB_PASSWORD=PW",
            "api_key: PW",
            "Environment=SMTP_PASS=PW PORT=25",
            "primary_conninfo = 'host=db password=PW user=app'",
            r#"{"user": "app", "clientSecret": PW, "port": 1}"#,
            "$cfg['password'] = PW;",
            "url = postgres://app:PW@db/app",
            "  stats auth admin:PW",
            "user app on >PW ~* +@all",
        ];
        for line in lines {
            let value = if line.contains(['{', '$']) { r#""hunter \" 2""# } else { "hunter2" };
            assert_eq!(hide_in_line(&line.replace("PW", value)), line.replace("PW", HIDDEN));
        }
    }

    #[test]
    fn a_setting_that_is_only_about_passwords_is_shown() {
        let lines = [
            "PasswordAuthentication yes",
            "password_encryption = scram-sha-256",
            "password required pam_unix.so",
            "passwd: files systemd",
            "proxy_pass http://127.0.0.1:8080/a@b;",
            "server_tokens off;",
            "use_password = \"off\"",
            "requirepass {{secret:redis}}",
            "# Give the password in the next line.",
        ];
        assert_eq!(lines.map(hide_in_line), lines);
    }

    #[test]
    fn only_an_added_line_shows_what_was_typed() {
        let diff = hide_in_diff("@@ -1 +1 @@\n-secret=a\n+secret=a\n+secret=b\n", |value| value == "a");
        assert_eq!(diff, "@@ -1 +1 @@\n-secret=********\n+secret=a\n+secret=********\n");
    }
}
