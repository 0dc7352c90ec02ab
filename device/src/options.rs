//! The flags of `drover device`.

use std::path::PathBuf;

// What a device's owner decides about its browser.
#[derive(clap::Args, Debug, Clone, Default)]
#[group(id = "device-options")]
pub struct Options {
    /// Run Chromium without a window, as it does anyway when there is no display
    #[arg(long)]
    pub headless: bool,

    /// The Chromium or Chrome program to run, instead of the first found on PATH
    #[arg(long, value_name = "PATH", env = "DROVER_CHROMIUM")]
    pub chromium: Option<PathBuf>,

    /// Let pages of this scheme be opened besides http and https, such as `file`; repeatable
    #[arg(long, value_name = "SCHEME", value_parser = scheme)]
    pub allow_scheme: Vec<String>,

    /// Where a relay in the same process serves plain HTTP, which pages are kept from too.
    #[arg(skip)]
    pub console_port: Option<u16>,

    #[command(flatten, next_help_heading = "On the local network")]
    pub lan: drover_lan::server::Options,
}

impl Options {
    pub(crate) fn has_window(&self) -> bool {
        let mut displays = ["DISPLAY", "WAYLAND_DISPLAY"]
            .iter()
            .filter_map(std::env::var_os);
        !self.headless && displays.any(|name| !name.is_empty())
    }
}

fn scheme(text: &str) -> Result<String, &'static str> {
    let name = text.trim_end_matches([':', '/']);
    let fits = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if !fits {
        return Err("give only the scheme's name, such as `file` or `data`");
    }
    Ok(name.to_ascii_lowercase())
}
