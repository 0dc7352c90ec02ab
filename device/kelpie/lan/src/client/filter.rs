//! The flags that narrow a group of devices.

use drover_proto::names;

// Narrows a group by what Kelpie's own groups take.
#[derive(clap::Args, Clone, Default)]
#[group(id = "group-filter")]
pub struct Filter {
    /// Only devices of this platform: ios, android, macos, linux or windows
    #[arg(long, global = true)]
    pub platform: Option<String>,
    /// Only devices with one of these ids, or one of these in their name
    #[arg(long, global = true, value_name = "A,B", value_delimiter = ',', value_parser = part)]
    pub include: Vec<String>,
    /// No device with one of these in its name
    #[arg(long, global = true, value_name = "A,B", value_delimiter = ',', value_parser = part)]
    pub exclude: Vec<String>,
}

/// An empty part would be in every name.
fn part(text: &str) -> Result<String, &'static str> {
    let part = text.trim().to_lowercase();
    if part.is_empty() {
        return Err("a part is empty (is a variable unset?)");
    }
    Ok(part)
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.platform.is_none() && self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn passes(&self, id: &str, name: &str, platform: &str) -> bool {
        let name = name.to_lowercase();
        let has = |part: &String| {
            let coerced = names::coerce(part);
            name.contains(part) || !coerced.is_empty() && name.contains(&coerced)
        };
        self.platform
            .as_ref()
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(platform))
            && (self.include.is_empty()
                || self
                    .include
                    .iter()
                    .any(|part| has(part) || part.eq_ignore_ascii_case(id)))
            && !self.exclude.iter().any(has)
    }
}
