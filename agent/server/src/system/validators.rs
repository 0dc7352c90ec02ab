//! The programs that can tell whether a file is still good.

use std::path::Path;

use super::program::is_installed;

/// Where some files are, the command that reads them all, and the service that loads them at a reload.
type Family = (&'static str, &'static str, Option<&'static str>);

const FAMILIES: &[Family] = &[
    ("/etc/nginx/", "nginx -t", Some("nginx")),
    ("/etc/apache2/", "apache2ctl configtest", Some("apache2")),
    ("/etc/httpd/", "apachectl configtest", Some("httpd")),
    ("/etc/ssh/sshd_config", "sshd -t", Some("sshd")),
    ("/etc/sudoers", "visudo -c", None),
    ("/etc/nftables.conf", "nft -c -f /etc/nftables.conf", None),
];
const PHP: &str = "php -l \"$DROVER_FILE\"";

fn family_of(path: &Path) -> Option<&'static Family> {
    FAMILIES.iter().find(|(start, ..)| path.to_string_lossy().starts_with(start))
}

/// A shell command, which finds the path in `$DROVER_FILE`. `stays` is whether the path will be a file.
pub(crate) fn usual(path: &Path, stays: bool) -> Option<&'static str> {
    let text = path.to_string_lossy();
    let by_folder = family_of(path).map(|(_, command, _)| *command);
    let command = by_folder.or((stays && text.to_lowercase().ends_with(".php")).then_some(PHP))?;
    is_installed(command.split(' ').next()?).then_some(command)
}

/// The service that loads this file when it is reloaded.
pub(crate) fn reader_of(path: &Path) -> Option<&'static str> {
    family_of(path)?.2
}

/// Whether two failures say the same, apart from times, process ids and line numbers.
pub(crate) fn are_alike(before: &str, after: &str) -> bool {
    let words = |text: &'_ str| text.chars().filter(|c| !c.is_ascii_digit()).collect::<String>();
    words(before) == words(after)
}
