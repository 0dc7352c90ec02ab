use drover_proto::{facts::NodeFacts, v1::Machine};
use proptest::{prelude::*, test_runner::RngSeed};
use wildmatch::WildMatch;

use super::*;

struct Node<'a>(&'a str, &'a str);

impl Candidate for Node<'_> {
    fn id(&self) -> &str {
        if self.0 == "db-1" {
            "n_0123456789ab"
        } else {
            "n_zzzzzzzzzzzz"
        }
    }

    fn name(&self) -> &str {
        self.0
    }

    fn label(&self, key: &str) -> Option<&str> {
        (key == "env" && !self.1.is_empty()).then_some(self.1)
    }
}

const FLEET: [(&str, &str); 6] = [
    ("web-01", "prod"),
    ("web-02", "test"),
    ("web-03", "prod"),
    ("web-3", "prod"),
    ("db-1", "prod"),
    ("Mail", ""),
];

fn pick(selector: &str) -> String {
    let selector: Selector = selector.parse().unwrap();
    let picked = FLEET
        .iter()
        .filter(|(name, env)| selector.matches(&Node(name, env)));
    picked.map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
}

#[test]
fn names_add_up_labels_narrow_and_bang_excludes() {
    for (selector, expected) in [
        ("web-[01-20],db-*,env=prod,!web-03", "web-01 db-1"),
        ("web-[1-20]", "web-3"),
        ("web-[01,03]", "web-01 web-03"),
        ("env=prod", "web-01 web-03 web-3 db-1"),
        ("all,!env=prod", "web-02 Mail"),
        ("all, ENV != Prod", "web-02 Mail"),
        ("env=t*", "web-02"),
        ("web-0?,env=Test | prod", "web-01 web-02 web-03"),
        ("all,env!=test|prod", "Mail"),
        ("mail,N_0123456789AB", "db-1 Mail"),
        ("web-?", "web-3"),
        ("n_*", ""),
        ("web", ""),
    ] {
        assert_eq!(pick(selector), expected, "{selector}");
    }
}

#[test]
fn facts_narrow_and_a_label_of_the_same_name_comes_first() {
    struct Known(Option<Machine>, Option<&'static str>);
    impl Candidate for Known {
        fn id(&self) -> &str {
            "n_0123456789ab"
        }
        fn name(&self) -> &str {
            "web"
        }
        fn label(&self, key: &str) -> Option<&str> {
            self.1.filter(|_| key == "arch")
        }
        fn facts(&self) -> NodeFacts<'_> {
            NodeFacts {
                machine: self.0.as_ref(),
                linked_from: "",
                uptime_ms: self.0.as_ref().map(|_| 3 * 86_400_000),
            }
        }
    }
    let machine = Machine {
        addresses: vec!["10.0.1.7".into(), "fd00::7".into()],
        os_version: "12".into(),
        kernel: "6.6.31+rpt".into(),
        arch: "aarch64".into(),
        cores: 4,
        memory_bytes: 8 << 30,
        reboot_required: true,
    };
    let node = Known(Some(machine.clone()), None);
    let old = Known(None, None);
    for (text, expected) in [
        ("address=10.0.1.*,address=FD00::7", true),
        ("address=10.0.1.70", false),
        ("os_version=11|12,kernel=6.6.31+rpt,arch=aarch64", true),
        ("cores=4,cores>=4,cores<=4,cores>3,cores<5", true),
        ("cores>4", false),
        ("cores<4", false),
        ("memory >= 8GiB,memory<8.5g,memory>512M", true),
        ("memory>8G", false),
        ("uptime>2d,uptime<73h", true),
        ("uptime<1h", false),
        ("reboot_required=yes,reboot_required=true", true),
        ("reboot_required=no", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.matches(&node), expected, "{text}");
        assert!(
            !selector.matches(&old) && selector.depends_on_machine(&old),
            "{text}"
        );
    }
    for text in ["db,cores>1", "env=prod,cores>1", "web"] {
        assert!(!text.parse::<Selector>().unwrap().depends_on_machine(&old));
    }
    let labelled = Known(Some(machine), Some("arm"));
    assert!("arch=arm".parse::<Selector>().unwrap().matches(&labelled));
    assert!(
        !"arch=aarch64"
            .parse::<Selector>()
            .unwrap()
            .matches(&labelled)
    );
}

#[test]
fn an_unset_variable_never_widens_a_selector() {
    for selector in [
        "",
        ",",
        " ",
        "web-*,",
        ",env=prod",
        "env=",
        "env=prod|",
        "env=|prod",
        "cores>",
        "=prod",
        "!",
        "all,!",
        "!web-03",
        "env!=prod",
    ] {
        assert!(selector.parse::<Selector>().is_err(), "{selector:?}");
    }
}

#[test]
fn mistakes_are_named() {
    for (selector, hint) in [
        ("web-[1-", "closing"),
        ("web-[9-1]", "backwards"),
        ("web-[a-c]", "numbers"),
        ("web-1 web-2", "commas"),
        ("kind=browser", "server, device"),
        ("outcome=failed", "job=ID"),
        ("job=7", "drover jobs"),
        ("job=j_4x9k2m7qv1tb|j_7b1d0c9xk2mq", "only one job"),
        ("state=ready|asleep", "ready, busy"),
        ("kernel>6", "`cores`, `memory` and `uptime`"),
        ("memory>8", "8G"),
        ("cores>many", "whole number"),
    ] {
        let message = selector.parse::<Selector>().unwrap_err().message;
        assert!(message.contains(hint), "{selector}: {message}");
    }
}

#[test]
fn terms_that_fit_nothing_are_pointed_out() {
    let selector: Selector = "web-*,wbe-01,!web-4,!web-3,env=prod".parse().unwrap();
    assert_eq!(
        selector.idle_terms(FLEET.iter().map(|(name, env)| Node(name, env))),
        ["wbe-01", "!web-4"]
    );
}

#[test]
fn names_fold_on_their_last_number() {
    let names = [
        "web-01", "web-02", "web-03", "web-10", "db", "r1-9.eu", "r1-10.eu", "x7",
    ];
    assert_eq!(fold_names(names), "db,r1-[9-10].eu,web-[01-03,10],x7");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn folded_names_select_exactly_themselves(
        fleet in prop::collection::btree_map("[ab]-?[019]{0,3}x?", any::<bool>(), 1..60),
    ) {
        let chosen: Vec<&str> = fleet.iter().filter(|(_, chosen)| **chosen).map(|(name, _)| name.as_str()).collect();
        prop_assume!(!chosen.is_empty());
        let selector: Selector = fold_names(chosen).parse().unwrap();
        for (name, chosen) in &fleet {
            prop_assert_eq!(selector.matches(&Node(name, "")), *chosen, "{}", name);
        }
    }

    #[test]
    fn globs_agree_with_a_glob_library(glob in "[ab*?]{1,8}", name in "[ab]{1,63}|[ab]{1,5}") {
        prop_assert_eq!(Pattern::parse(&glob).unwrap().matches(&name), WildMatch::new(&glob).matches(&name));
    }

    #[test]
    fn no_text_makes_it_panic(text in "(memory|uptime|)[-a1g\\[\\],!=<>|*? é]{0,16}") {
        match text.parse::<Selector>() {
            Ok(selector) => drop(selector.matches(&Node("a1", "a"))),
            Err(problem) => prop_assert_eq!(problem.code, "invalid"),
        }
    }
}
