//! Random roles, grants, shares and tokens, held to what must be true of any of them.

use drover_proto::v1::{Facts, Kind, NodeSet};
use fastrand::Rng;

use super::*;
use crate::{
    fleet::{Absence, Owner},
    principal::Principal,
};

const PEOPLE: [&str; 3] = ["p_aaaaaaaaaaaa", "p_bbbbbbbbbbbb", "p_cccccccccccc"];
const ROLES: [&str; 4] = ["viewer", "operator", ADMIN, "custom"];
const USERS: [&str; 3] = ["", "app", "root"];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

fn reach(rng: &mut Rng) -> Option<NodeSet> {
    let selector = pick(rng, &["", "", "env=prod", "all,env!=prod", "kind=device"]).to_owned();
    Some(NodeSet {
        selector,
        ..NodeSet::default()
    })
}

fn node(rng: &mut Rng) -> NodeRecord {
    let labels = |rng: &mut Rng| {
        rng.bool()
            .then(|| ("env".to_owned(), "prod".to_owned()))
            .into_iter()
            .collect()
    };
    let owner = rng.bool().then(|| Owner {
        id: pick(rng, &PEOPLE).to_owned(),
        name: String::new(),
    });
    NodeRecord {
        id: "n_1".into(),
        public_key: Default::default(),
        name: "node".into(),
        kind: pick(rng, &[Kind::Server, Kind::Device]),
        admins_only: owner.is_none() && rng.u8(..4) == 0,
        owner,
        admin_labels: labels(rng),
        facts: Facts {
            labels: labels(rng),
            ..Facts::default()
        },
        ephemeral_ms: 0,
        last_seen_ms: 0,
        absence: Absence::None,
        revoked: false,
        lease: Default::default(),
        noted: 0,
    }
}

/// Each person has one token, whose id is theirs.
fn access(rng: &mut Rng) -> Access {
    let mut access = Access::default().with_built_in_roles();
    let rule = |rng: &mut Rng| Rule {
        classes: PermissionClass::ALL
            .into_iter()
            .filter(|_| rng.bool())
            .map(Into::into)
            .collect(),
        reach: reach(rng),
        users: rng.bool().then(|| "app".to_owned()).into_iter().collect(),
    };
    access.roles.insert(
        "custom".into(),
        Role {
            rules: vec![rule(rng), rule(rng)],
            ..Role::default()
        },
    );
    for id in PEOPLE.map(str::to_owned) {
        let groups = rng.bool().then(|| "ops".to_owned()).into_iter().collect();
        access.people.insert(
            id.clone(),
            Person {
                id: id.clone(),
                name: id.clone(),
                groups,
                active: true,
            },
        );
        let token = Token {
            role: pick(rng, &ROLES).into(),
            reach: reach(rng),
            expires_unix_ms: 10,
            ..Token::default()
        };
        access.tokens.insert(id, token);
    }
    for number in 0..rng.u8(..6) {
        let holder = pick(rng, &[PEOPLE[0], PEOPLE[1], "group:ops"]).to_owned();
        let shared_by = if rng.u8(..3) == 0 {
            PEOPLE[2].to_owned()
        } else {
            String::new()
        };
        let grant = Grant {
            holder,
            role: pick(rng, &ROLES).into(),
            reach: reach(rng),
            shared_by,
            ..Grant::default()
        };
        access.grants.insert(number.to_string(), grant);
    }
    access
}

#[test]
fn rights_never_exceed_their_source() {
    let mut allowed_once = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let access = access(rng);
        let node = node(rng);
        let person = pick(rng, &PEOPLE);
        let need = Permission {
            user: pick(rng, &USERS).into(),
            ..Permission::of(pick(rng, &PermissionClass::ALL))
        };
        let allows = |principal: &Principal, node: &NodeRecord, now_ms| {
            access
                .rights(principal, now_ms)
                .is_ok_and(|it| it.allows(node, &need))
        };
        let own = Principal::person(person);
        let token = Principal {
            token: Some(person.into()),
            ..Principal::person(person)
        };
        let held: Vec<&Grant> = access.grants_of(&access.people[person]).collect();
        let (shares, grants): (Vec<&Grant>, Vec<&Grant>) =
            held.iter().partition(|grant| !grant.shared_by.is_empty());

        assert!(!allows(&token, &node, 10), "seed {seed}: an expired token");
        assert!(
            !allows(&token, &node, 0) || allows(&own, &node, 0),
            "seed {seed}: a token exceeds its creator"
        );
        let silent = NodeRecord {
            facts: Facts::default(),
            ..node.clone()
        };
        assert_eq!(
            allows(&own, &node, 0),
            allows(&own, &silent, 0),
            "seed {seed}: a node's own labels count"
        );
        if !allows(&own, &node, 0) {
            continue;
        }
        allowed_once += 1;
        assert!(!grants.is_empty(), "seed {seed}: rights without a role");
        assert!(
            !node.admins_only || access.rights(&own, 0).unwrap().is_admin(),
            "seed {seed}: the relay's own node"
        );
        let is_private = node.owner.as_ref().is_some_and(|owner| owner.id != person);
        assert!(
            !is_private || !shares.is_empty(),
            "seed {seed}: another's private node"
        );
        let gives_secrets = |grant: &&Grant| [ADMIN, "custom"].contains(&grant.role.as_str());
        assert!(
            need.class() != PermissionClass::Secrets || grants.iter().any(gives_secrets),
            "seed {seed}: unearned secrets"
        );
    }
    assert!(
        allowed_once > 300,
        "only {allowed_once} cases were allowed, so little was tested"
    );
}
