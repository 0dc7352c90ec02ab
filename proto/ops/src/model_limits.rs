//! Checks the limits that a caller sets for a model.

use data_encoding::BASE64_NOPAD;
use drover_proto::v1::{ModelLimits, Problem};
use prost::Message;

use crate::selector::Selector;

const MAX_ORIGINS: usize = 64;
const MAX_NAME_BYTES: usize = 40;
pub fn from_header(text: &[u8]) -> Result<ModelLimits, Problem> {
    let bytes = BASE64_NOPAD.decode(
        text.strip_suffix(b"==")
            .or(text.strip_suffix(b"="))
            .unwrap_or(text),
    );
    let model_limits = bytes
        .ok()
        .and_then(|bytes| ModelLimits::decode(&*bytes).ok());
    checked(
        model_limits
            .ok_or_else(|| Problem::invalid("the model's header is no `ModelLimits` in base64"))?,
    )
}

/// With its origins as `HOST:PORT`.
pub fn checked(mut limits: ModelLimits) -> Result<ModelLimits, Problem> {
    for selector in &limits.selectors {
        let selector: Selector = selector.parse()?;
        if selector.job().is_some() || selector.labels().any(|key| key == "state") {
            return Err(Problem::invalid(
                "a model's nodes cannot depend on `state` or `job`; use names or labels",
            ));
        }
    }
    if !(1..=MAX_NAME_BYTES).contains(&limits.name.len())
        || !limits.name.chars().all(drover_proto::names::is_name_char)
    {
        return Err(Problem::invalid(format!(
            "a model's name is 1 to {MAX_NAME_BYTES} of A-Z a-z 0-9 . _ -"
        )));
    }
    if limits.origins.len() > MAX_ORIGINS {
        return Err(Problem::invalid(format!(
            "give at most {MAX_ORIGINS} origins; `*.example.com` covers many"
        )));
    }
    limits.origins = limits
        .origins
        .iter()
        .map(|origin| origin_of(origin))
        .collect::<Result<_, _>>()?;
    Ok(limits)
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
            .all(|part| !part.is_empty() && part.chars().all(drover_proto::names::is_name_char))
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
    use drover_proto::{model_limits::covers, v1::PermissionClass};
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
        let ModelLimits { origins, .. } = checked(ModelLimits {
            origins: typed.into(),
            ..ModelLimits::usual()
        })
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

    fn model_limits() -> impl Strategy<Value = ModelLimits> {
        let classes = || prop::collection::vec(1..12, 0..6);
        let origins = prop::sample::subsequence(vec!["a.x:1", "*.x:1", "b.y:2"], 0..3);
        (classes(), classes(), any::<bool>(), 0..4u32, origins).prop_map(
            |(unasked, denied, browses, max_nodes, origins)| {
                let origins = origins.into_iter().map(String::from).collect();
                ModelLimits {
                    unasked,
                    denied,
                    browses,
                    max_nodes,
                    origins,
                    ..ModelLimits::usual()
                }
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_second_narrowing_never_widens_the_first(first in model_limits(), second in model_limits()) {
            let second = from_header(second.to_header().as_bytes()).unwrap();
            if let Ok(both) = first.clone().and(second) {
                for class in PermissionClass::ALL {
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
