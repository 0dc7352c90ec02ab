//! What a model may do, of all that its person may.

use data_encoding::BASE64_NOPAD;
use prost::Message;

use crate::{
    selector::Selector,
    v1::{Class, Narrowing, Problem},
};

const MAX_ORIGINS: usize = 64;
const MAX_NAME_BYTES: usize = 40;
/// A model is joined to no stream.
pub const NEVER: [Class; 3] = [Class::Shell, Class::Copy, Class::Forward];

impl Narrowing {
    /// Looks run, and so does browsing in its own tabs.
    pub fn usual() -> Self {
        Self {
            name: "mcp".to_owned(),
            unasked: vec![Class::Look.into()],
            browses: true,
            ..Self::default()
        }
    }

    /// One that takes nothing away from another.
    pub fn widest() -> Self {
        Self {
            unasked: Class::ALL.map(Into::into).into(),
            ..Self::usual()
        }
    }

    pub fn to_header(&self) -> String {
        BASE64_NOPAD.encode(&self.encode_to_vec())
    }

    pub fn from_header(text: &[u8]) -> Result<Self, Problem> {
        let bytes = BASE64_NOPAD.decode(
            text.strip_suffix(b"==")
                .or(text.strip_suffix(b"="))
                .unwrap_or(text),
        );
        let narrowing = bytes.ok().and_then(|bytes| Self::decode(&*bytes).ok());
        narrowing
            .ok_or_else(|| Problem::invalid("the model's header is no `Narrowing` in base64"))?
            .checked()
    }

    /// With its origins as `HOST:PORT`.
    pub fn checked(mut self) -> Result<Self, Problem> {
        for selector in &self.selectors {
            let selector: Selector = selector.parse()?;
            if selector.job().is_some() || selector.labels().any(|key| key == "state") {
                return Err(Problem::invalid(
                    "a model's nodes cannot depend on `state` or `job`; use names or labels",
                ));
            }
        }
        if !(1..=MAX_NAME_BYTES).contains(&self.name.len())
            || !self.name.chars().all(crate::names::is_name_char)
        {
            return Err(Problem::invalid(format!(
                "a model's name is 1 to {MAX_NAME_BYTES} of A-Z a-z 0-9 . _ -"
            )));
        }
        if self.origins.len() > MAX_ORIGINS {
            return Err(Problem::invalid(format!(
                "give at most {MAX_ORIGINS} origins; `*.example.com` covers many"
            )));
        }
        self.origins = self
            .origins
            .iter()
            .map(|origin| origin_of(origin))
            .collect::<Result<_, _>>()?;
        Ok(self)
    }

    /// What both allow. The name is this one's, and the session the other's.
    pub fn and(mut self, other: Self) -> Result<Self, Problem> {
        self.selectors.extend(other.selectors);
        self.denied.extend(other.denied);
        self.unasked.retain(|class| other.unasked.contains(class));
        self.browses &= other.browses;
        self.max_nodes = [self.max_nodes, other.max_nodes]
            .into_iter()
            .filter(|max| *max > 0)
            .min()
            .unwrap_or(0);
        if let Some(beyond) = other
            .origins
            .iter()
            .find(|origin| !covers(&self.origins, origin))
        {
            return Err(Problem::invalid(format!(
                "the credential does not allow the origin {beyond}; leave it out"
            )));
        }
        let origins = if other.origins.is_empty() {
            self.origins
        } else {
            other.origins
        };
        Ok(Self {
            origins,
            session: other.session,
            ..self
        })
    }

    /// Whether the two are one session, or one client that has been started again with the same
    /// bounds.
    pub fn is_same_model(&self, other: &Self) -> bool {
        let bounds = |model: &Self| Self {
            session: String::new(),
            ..model.clone()
        };
        match (self.session.is_empty(), other.session.is_empty()) {
            // The relay's own `/mcp` keeps no sessions, so there each credential is one.
            (true, true) => self.credential == other.credential,
            _ => self.session == other.session || bounds(self) == bounds(other),
        }
    }

    pub fn denies(&self, class: Class) -> bool {
        NEVER.contains(&class) || self.denied.contains(&class.into())
    }

    pub fn runs_unasked(&self, class: Class) -> bool {
        self.unasked.contains(&class.into())
    }

    /// Whether a browser method that needs this class waits for nobody. `is_held` says that it
    /// reaches nothing but the model's own tabs, and `is_fenced` that those may reach only some
    /// origins.
    pub fn browses_unasked(&self, class: Class, is_held: bool, is_fenced: bool) -> bool {
        match class {
            _ if is_fenced && !is_held => false,
            Class::PageRead | Class::PageAct if is_held => self.browses,
            // A script could still leak through a name's lookup.
            Class::PageCookies if is_held => self.browses && !is_fenced,
            // A page can send what is typed into it anywhere.
            Class::Secrets => self.runs_unasked(class) && self.runs_unasked(Class::PageAct),
            _ => self.runs_unasked(class),
        }
    }
}

/// Whether a list of checked origins lets `HOST:PORT` be reached. An empty one lets all.
pub fn covers(origins: &[String], place: &str) -> bool {
    let fits = |origin: &String| {
        origin
            .strip_prefix('*')
            .map_or(origin == place, |end| place.ends_with(end))
    };
    origins.is_empty() || origins.iter().any(fits)
}

fn origin_of(typed: &str) -> Result<String, Problem> {
    let text = typed.trim().trim_end_matches('/').to_ascii_lowercase();
    let (usual_port, rest) = text
        .strip_prefix("http://")
        .map_or((443, text.trim_start_matches("https://")), |it| (80, it));
    let (host, port) = match rest
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
    {
        Some((host, port)) => (host, port.parse::<u16>().ok()),
        None => (rest, Some(usual_port)),
    };
    let is_name = |name: &str| {
        name.split('.')
            .all(|part| !part.is_empty() && part.chars().all(crate::names::is_name_char))
    };
    let is_v6 = host
        .strip_prefix('[')
        .and_then(|it| it.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok())
        .is_some();
    let port = port.filter(|_| is_v6 || is_name(host.strip_prefix("*.").unwrap_or(host)));
    let why = || {
        format!(
            "{typed:.100?} is no origin; write it like https://example.com or http://*.test:8080"
        )
    };
    port.map(|port| format!("{host}:{port}"))
        .ok_or_else(|| Problem::invalid(why()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_origin_covers_its_own_host_and_port_alone() {
        let typed = [
            "HTTPS://Example.com/",
            "http://*.test",
            "localhost:3000",
            "http://[::1]:9",
        ]
        .map(String::from);
        let Narrowing { origins, .. } = Narrowing {
            origins: typed.into(),
            ..Narrowing::usual()
        }
        .checked()
        .unwrap();
        for place in [
            "example.com:443",
            "a.b.test:80",
            "localhost:3000",
            "[::1]:9",
        ] {
            assert!(covers(&origins, place), "{place}");
        }
        for place in [
            "example.com:80",
            "a.example.com:443",
            "notexample.com:443",
            "test:80",
            "atest:80",
        ] {
            assert!(!covers(&origins, place), "{place}");
        }
        for bad in [
            "",
            "*",
            "a;b",
            "https://a/path",
            "ftp://a",
            "a:99999",
            "<local>",
            "a*.b",
        ] {
            assert!(origin_of(bad).is_err(), "{bad}");
        }
    }

    fn narrowing() -> impl Strategy<Value = Narrowing> {
        let classes = || prop::collection::vec(1..12, 0..6);
        let origins = prop::sample::subsequence(vec!["a.x:1", "*.x:1", "b.y:2"], 0..3);
        (classes(), classes(), any::<bool>(), 0..4u32, origins).prop_map(
            |(unasked, denied, browses, max_nodes, origins)| {
                let origins = origins.into_iter().map(String::from).collect();
                Narrowing {
                    unasked,
                    denied,
                    browses,
                    max_nodes,
                    origins,
                    ..Narrowing::usual()
                }
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_second_narrowing_never_widens_the_first(first in narrowing(), second in narrowing()) {
            let second = Narrowing::from_header(second.to_header().as_bytes()).unwrap();
            if let Ok(both) = first.clone().and(second) {
                for class in Class::ALL {
                    prop_assert!(both.runs_unasked(class) <= first.runs_unasked(class));
                    prop_assert!(both.denies(class) >= first.denies(class));
                }
                for place in ["a.x:1", "c.x:1", "b.y:2", "z:3"] {
                    prop_assert!(covers(&both.origins, place) <= covers(&first.origins, place));
                }
                prop_assert!(both.browses <= first.browses);
                prop_assert!(first.max_nodes == 0 || (1..=first.max_nodes).contains(&both.max_nodes));
            }
        }
    }
}
