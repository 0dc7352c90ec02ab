//! Hides the passwords that the vault does not know, by the settings and commands in which they
//! stand.

use std::{ops::Range, sync::LazyLock};

use drover_ops::mask::GUESSED_MASK;
use regex_lite::Regex;

/// How the name of such a setting ends.
const NAMES: &str = "password|passphrase|secrets?|token|bindpw|rootpw|psk|[_-]pwd?|(?:\
                     sst|cli)_auth|(?:api|secret|access|private)[_-]?key|(?:-|auth_?|db_?)pass";
/// Each pattern needs one of these, which are far quicker to look for.
const HINTS: [&str; 14] = [
    "pass",
    "secret",
    "token",
    "auth",
    "pw",
    "psk",
    "key",
    "://",
    "user",
    "identified",
    "mysql",
    "mariadb",
    "redis",
    "curl",
];
/// These switch something on or off, or begin a block in YAML.
const PLAIN_VALUES: [&str; 13] = [
    "", "yes", "no", "true", "false", "on", "off", "none", "null", "|", "|-", ">", ">-",
];

/// In YAML, the value is on the more indented lines that follow this one.
static BLOCK_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i)(?:{NAMES}):\s*[|>]-?$")).expect("the tests compile it")
});

/// The first group of each is the value.
static SETTINGS: LazyLock<[Regex; 17]> = LazyLock::new(|| {
    let start = r"^[\s#;-]*";
    let name = r"[\w.\[-]*";
    let quoted = r#""(?:\\.|[^"\\])*"|'(?:'\\''|\\.|[^'\\])*'|\\".*?\\""#;
    let word = format!(r#"{quoted}|[^\s"'=:]\S*[^\s;'"]"#);
    [
        // `password = two words` and `password: two words`, but not the `passwd:` of nsswitch.conf.
        format!(r#"{start}{name}(?:(?:{NAMES})\]?(?::\s|\s+=)|(?:passwd|_pass)\]?\s+=)\s*([^\s"'].*)"#),
        // `password=two words`. In capitals it may as well be a variable for the command that
        // follows it.
        format!(r#"{start}(?-i:[a-z_.-]*(?:{NAMES}|passwd|_pass))=([^\s"'].*)"#),
        // `auth_pass one-word`, also after `fastcgi_param`, but not the `password required
        // pam_unix.so` of PAM.
        format!(r"{start}(?:(?:\w+_\w+|setenv|set)\s+\$?)?{name}(?:{NAMES}|passwd)=?\s+({word});?\s*(?:#.*)?$"),
        // Within a command or a connection string.
        format!(r"(?:^|[^\w.?&-])[\w.-]*(?:{NAMES}|passwd|_pass)=({word})"),
        format!(r#"\s--(?:pass|password|token|secret|api-key)\s+({quoted}|[^\s"'-]\S*[^\s;'"])"#),
        // JSON, PHP and Python.
        format!(r#"(?:{NAMES}|passwd|_pass)["']?\]?\s*(?:=>|=|:)\s*({quoted})"#),
        format!(r#"define\(\s*["']\w*(?:{NAMES})["'],\s*({quoted})"#),
        // XML.
        format!(r"<[\w.-]*(?:{NAMES})>([^<]+)</"),
        // SQL.
        format!(r"(?:identified\s+by\s+|\spassword(?:\s+|\(|\s+for\s+\S+\s*=\s*))({quoted})"),
        // A URL, its query, and an HTTP header.
        r"://[^\s/:@]*:((?:\d*[^\d\s/]\S*|\d+))@".to_owned(),
        format!(r#"[?&][\w.-]*(?:{NAMES}|passwd|auth)=([^\s&"']+)"#),
        r"authorization\W+(?:basic|bearer)\s+([\w+/=.~-]+)".to_owned(),
        // redis, which logs a line that it cannot read between `>>> '` and `'`.
        r"(?:^[\s#]*|>>> ')(?:requirepass|masterauth)\s+(\S.*?)(?:\s+#.*)?$".to_owned(),
        format!(r"(?:requirepass|masterauth|sentinel\s+auth-pass\s+\S+|redis-cli\s(?:.*\s)?(?:-a|auth))\s+({word})"),
        // The users of redis and of haproxy.
        r"(?:^\s*user\s(?:.*?\s>|\s*\S+\s+\S*password\s+)|stats\s+auth\s+[^\s:]+:)(\S+)".to_owned(),
        format!(r#"curl\s(?:.*\s)?(?:(?-i:-[a-zA-Z]*u)\s*|--user\s+)[^\s:]+:({word})"#),
        // `-P` gives the port.
        format!(r"(?:mysql|mariadb)[\w-]*\s(?:.*\s)?(?-i:-p)({word})"),
    ]
    .map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("the tests compile each pattern"))
});

/// What a person has typed stays in sight, so that it can be judged: `is_typed` is asked of each
/// value in an added line.
pub(crate) fn hide_in_diff(diff: &str, is_script: bool, is_typed: impl Fn(&str) -> bool) -> String {
    let mut shown = String::new();
    let mut block_indent = None;
    for line in diff.split_inclusive('\n') {
        let Some((sign @ ("+" | "-" | " "), text)) = line.split_at_checked(1) else {
            block_indent = None;
            shown += line;
            continue;
        };
        let is_shown = |value: &str| sign == "+" && is_typed(value);
        let indent = text.len() - text.trim_start().len();
        let words = text.trim();
        shown += sign;
        if block_indent.is_some_and(|outer| indent > outer) {
            shown += &if is_plain(words) || is_shown(words) {
                text.to_owned()
            } else {
                text.replace(words, GUESSED_MASK)
            };
        } else {
            block_indent =
                (words.ends_with(['|', '>', '-']) && BLOCK_START.is_match(words)).then_some(indent);
            shown += &hide_unless(text, is_script, is_shown);
        }
    }
    shown
}

pub(crate) fn hide(text: &str) -> String {
    text.split_inclusive('\n')
        .map(|line| hide_unless(line, false, |_| false))
        .collect()
}

fn hide_unless(line: &str, is_script: bool, is_shown: impl Fn(&str) -> bool) -> String {
    let lower_case = line.to_ascii_lowercase();
    if !HINTS.iter().any(|hint| lower_case.contains(hint)) {
        return line.to_owned();
    }
    let found = SETTINGS
        .iter()
        .flat_map(|setting| setting.captures_iter(line.trim_end()))
        .filter_map(|groups| groups.get(1));
    // Where a shell would see the next command, a configuration file has more of the password.
    let length = |value: &str| match value.find([' ', ';', '&', '|', '<', '>']) {
        Some(end) if is_script && !value.starts_with(['"', '\'', '\\']) => end,
        _ => value.len(),
    };
    let values = found
        .filter(|value| !is_plain(value.as_str()))
        .map(|value| value.start()..value.start() + length(value.as_str()));
    let mut values: Vec<Range<usize>> = values
        .filter(|value| !value.is_empty() && !is_shown(&line[value.clone()]))
        .collect();
    values.sort_by_key(|value| value.start);
    let mut shown = String::new();
    let mut done = 0;
    for value in values {
        if value.start >= done {
            shown.extend([&line[done..value.start], GUESSED_MASK]);
        }
        done = done.max(value.end);
    }
    shown + &line[done..]
}

fn is_plain(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'', ';', ',']);
    let is_placeholder = value.starts_with("{{secret:") && value.ends_with("}}");
    // Whoever approves a script must see what it runs.
    let is_command = value.contains("$(") || value.starts_with('`');
    is_placeholder
        || is_command
        || value.starts_with("# ")
        || PLAIN_VALUES
            .iter()
            .any(|plain| value.eq_ignore_ascii_case(plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_in_the_forms_that_servers_read() {
        let lines = [
            "requirepass VALUE\r\n",
            "# masterauth VALUE",
            "    auth_pass VALUE # keepalived",
            "password = VALUE",
            "  - DB_PASSWORD=VALUE",
            "api_key: VALUE",
            "Environment=SMTP_PASS=VALUE PORT=25",
            "primary_conninfo = 'host=db password=VALUE user=app'",
            r#"{"user": "app", "clientSecret": VALUE, "port": 1}"#,
            "$cfg['password'] = VALUE;",
            "url = postgres://app:VALUE@db/app",
            "  stats auth admin:VALUE",
            "user app on >VALUE ~* +@all",
            "requirepass VALUE # set by hand\n",
            "redis-server: >>> 'requirepass VALUE # set by hand'",
            "tls-key-file-pass VALUE",
            "sentinel auth-pass main VALUE",
            "env[DB_PASS] = VALUE",
            "mysqli.default_pw = VALUE",
            "session.save_path = tcp://127.0.0.1:6379?auth=VALUE",
            "  fastcgi_param DB_PASSWORD VALUE;",
            "  proxy_set_header X-Api-Key VALUE;",
            "  proxy_set_header Authorization \"Bearer VALUE\";",
            "  user al password VALUE groups admins",
            "host all all ::1/128 radius radiusservers=a radiussecrets=VALUE",
            "wsrep_sst_auth = VALUE",
            "PGPASSWORD=VALUE dropdb shop",
            "export MYSQL_PWD=VALUE; dropdb shop",
            "mysqldump -P3306 -pVALUE shop",
            "redis-cli -h db -a VALUE flushall",
            "curl -u app:VALUE https://example.com",
            "curl -fsSuapp:VALUE localhost",
            "curl 'http://localhost/?token=VALUE&action=delete'",
            "redis-cli --pass VALUE ping",
            "define('DB_PASSWORD', VALUE);",
            "<password>VALUE</password>",
            "SET PASSWORD FOR 'a'@'b' = VALUE;",
            "password= VALUE",
            "CREATE USER app IDENTIFIED BY VALUE;",
        ];
        for line in lines {
            let value = if ["{", "$", "BY", "FOR", "define"]
                .iter()
                .any(|mark| line.contains(mark))
            {
                r#""hunter \" 2""#
            } else {
                "hunter2"
            };
            assert_eq!(
                hide(&line.replace("VALUE", value)),
                line.replace("VALUE", GUESSED_MASK)
            );
        }
    }

    #[test]
    fn a_password_is_hidden_though_it_is_written_wrongly() {
        for line in [
            ">>> 'requirepass \"hunter2'",
            "masterauth a hunter2",
            "db.password=a hunter2",
            "mysql://app:a/hunter2@db/shop",
        ] {
            assert!(!hide(line).contains("hunter2"), "{line}");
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
            "TOKEN=$(cat /etc/token) && rm -rf /srv/old",
            "TOKEN= rm -rf /srv/old",
            "secret = # none is needed",
            "password = ",
            "# Give the password in the next line.",
        ];
        assert_eq!(lines.map(hide), lines);
    }

    #[test]
    fn a_block_of_yaml_is_hidden_up_to_its_end() {
        let diff = hide_in_diff(
            " db:\n   password: >-\n-    old\n+    new\n   port: 1\n",
            false,
            |_| false,
        );
        assert_eq!(
            diff,
            " db:\n   password: >-\n-    ********\n+    ********\n   port: 1\n"
        );
    }

    #[test]
    fn a_password_ends_where_the_next_command_begins_only_in_a_script() {
        let diff = "+TOKEN=aa&&reboot\n+TOKEN='a;a'\\''a'\n";
        assert_eq!(
            hide_in_diff(diff, true, |_| false),
            "+TOKEN=********&&reboot\n+TOKEN=********\n"
        );
        assert_eq!(
            hide_in_diff("+token=aa ./deploy\n", true, |_| false),
            "+token=******** ./deploy\n"
        );
        assert_eq!(
            hide_in_diff(diff, false, |_| false),
            "+TOKEN=********\n+TOKEN=********\n"
        );
    }

    #[test]
    fn only_an_added_line_shows_what_was_typed() {
        let diff = hide_in_diff(
            "@@ -1 +1 @@\n-secret=aa\n+secret=aa\n+secret=bb\n",
            false,
            |value| value == "aa",
        );
        assert_eq!(
            diff,
            "@@ -1 +1 @@\n-secret=********\n+secret=aa\n+secret=********\n"
        );
    }
}
