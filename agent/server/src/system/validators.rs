//! The programs that can tell whether a file is still good.

use std::path::Path;

use super::program::is_installed;

/// Where a service's files are, and the command that reads its whole configuration.
const BY_FOLDER: &[(&str, &str)] = &[
    ("/etc/nginx/", "nginx -t"),
    ("/etc/apache2/", "apache2ctl configtest"),
    ("/etc/httpd/", "apachectl configtest"),
    ("/etc/ssh/sshd_config", "sshd -t"),
    ("/etc/sudoers", "visudo -c"),
    ("/etc/nftables.conf", "nft -c -f /etc/nftables.conf"),
];
const PHP: &str = "php -l \"$DROVER_FILE\"";

/// A shell command, which finds the path in `$DROVER_FILE`. `stays` is whether the path will be a file.
pub(crate) fn usual(path: &Path, stays: bool) -> Option<&'static str> {
    let text = path.to_string_lossy();
    let by_folder = BY_FOLDER.iter().find(|(start, _)| text.starts_with(start)).map(|(_, command)| *command);
    let command = by_folder.or((stays && text.to_lowercase().ends_with(".php")).then_some(PHP))?;
    is_installed(command.split(' ').next()?).then_some(command)
}

/// The service that loads this file when it is reloaded.
pub(crate) fn reader_of(path: &Path) -> Option<&'static str> {
    let readers = [
        ("/etc/nginx/", "nginx"),
        ("/etc/apache2/", "apache2"),
        ("/etc/httpd/", "httpd"),
        ("/etc/ssh/sshd_config", "sshd"),
    ];
    readers.into_iter().find(|(start, _)| path.to_string_lossy().starts_with(start)).map(|(_, service)| service)
}

/// Whether two failures say the same, apart from times, process ids and line numbers.
pub(crate) fn are_alike(before: &str, after: &str) -> bool {
    let words = |text: &'_ str| text.chars().filter(|c| !c.is_ascii_digit()).collect::<String>();
    words(before) == words(after)
}
