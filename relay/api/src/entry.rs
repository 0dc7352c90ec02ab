//! The addresses of the relay that a caller came to, which in a cluster need not be this one.

use drover_transport::RelayUrl;
use url::Url;

#[derive(Clone)]
pub struct ConsoleUrls {
    /// This one is for a browser on the relay's machine.
    pub local: Url,
    pub public: Url,
}

/// It is among the extensions of a request that another relay has passed on.
#[derive(Clone)]
pub struct EntryRelay {
    pub url: RelayUrl,
    pub consoles: ConsoleUrls,
}

/// The code travels in the fragment, which a browser sends to nobody.
pub fn console_link(console: &Url, code: &str) -> String {
    format!("{console}#code={code}")
}
