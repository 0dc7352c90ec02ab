//! Checks the limits that a caller sets for a model.

use std::net::Ipv6Addr;

use data_encoding::BASE64_NOPAD;
use drover_proto::{
    names::is_name_char,
    v1::{ModelLimits, Problem},
};
use prost::Message;

use crate::selector::Selector;

const MAX_ORIGINS: usize = 64;
const MAX_NAME_BYTES: usize = 40;

pub fn from_header(text: &[u8]) -> Result<ModelLimits, Problem> {
    let unpadded = text
        .strip_suffix(b"==")
        .or(text.strip_suffix(b"="))
        .unwrap_or(text);
    if let Ok(bytes) = BASE64_NOPAD.decode(unpadded)
        && let Ok(limits) = ModelLimits::decode(&*bytes)
    {
        return checked(limits);
    }
    Err(Problem::invalid(
        "the model's header is no `ModelLimits` in base64",
    ))
}

/// Checks the limits, and rewrites each of their origins as `HOST:PORT`.
pub fn checked(mut limits: ModelLimits) -> Result<ModelLimits, Problem> {
    for selector in &limits.selectors {
        let selector: Selector = selector.parse()?;
        if selector.job().is_some() || selector.labels().any(|key| key == "state") {
            return Err(Problem::invalid(
                "a model's nodes cannot depend on `state` or `job`; use names or labels",
            ));
        }
    }
    if !(1..=MAX_NAME_BYTES).contains(&limits.name.len()) || !limits.name.chars().all(is_name_char)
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
    match host_and_port(&text) {
        Some((host, port)) if is_host(host) => Ok(format!("{host}:{port}")),
        _ => Err(Problem::invalid(format!(
            "{typed:.100?} is no origin; write it like https://example.com or http://*.test:8080"
        ))),
    }
}

fn host_and_port(origin: &str) -> Option<(&str, u16)> {
    let (usual_port, rest) = match origin.strip_prefix("http://") {
        Some(rest) => (80, rest),
        None => (443, origin.trim_start_matches("https://")),
    };
    match rest.rsplit_once(':') {
        // The last colon of a bare IPv6 address is inside its brackets.
        Some((host, port)) if !port.ends_with(']') => Some((host, port.parse().ok()?)),
        _ => Some((rest, usual_port)),
    }
}

/// Whether it is an IPv6 address in brackets, or a name that may start with `*.`.
fn is_host(host: &str) -> bool {
    if let Some(address) = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    let name = host.strip_prefix("*.").unwrap_or(host);
    name.split('.')
        .all(|part| !part.is_empty() && part.chars().all(is_name_char))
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
        fn a_second_set_of_limits_never_widens_the_first(first in model_limits(), second in model_limits()) {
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
