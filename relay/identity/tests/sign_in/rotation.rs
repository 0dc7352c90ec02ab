//! Refresh tokens: rotation, repeats, reuse and idleness.

use std::{collections::BTreeSet, time::Duration};

use drover_database as sql;
use drover_identity::limits::{IDLE_LIFETIME, REPEAT_WINDOW};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::relay::{Relay, assert_invalid_grant, encode, post};

#[tokio::test]
async fn a_repeat_gets_the_same_successor_until_it_counts_as_reuse() {
    let mut relay = Relay::start().await;
    let first = relay.authority.sign_in_owner().await.unwrap().refresh_token;
    let second = relay.refresh(&first).await.unwrap();
    assert_ne!(first, second.refresh_token);

    relay.restart().await;
    relay.advance(REPEAT_WINDOW);
    assert_eq!(
        relay.refresh(&first).await.unwrap().refresh_token,
        second.refresh_token
    );

    relay.advance(Duration::from_millis(1));
    assert_invalid_grant(relay.refresh(&first).await, "used again");
    assert_invalid_grant(relay.refresh(&second.refresh_token).await, "used again");
    assert!(!relay.accepts(&second.access_token).await);
    assert_eq!(relay.endings(), ["refresh_token_reused"]);
}

#[tokio::test]
async fn refreshes_that_race_all_get_one_successor() {
    let relay = Relay::start().await;
    let token = relay.authority.sign_in_owner().await.unwrap().refresh_token;
    let form = encode(&[
        ("client_id", "drover"),
        ("grant_type", "refresh_token"),
        ("refresh_token", &token),
    ]);
    let racers = (0..16).map(|_| {
        let (connection, form) = (relay.connection.clone(), form.clone());
        async move {
            let reply: Value =
                serde_json::from_str(post(&connection, "/oauth/token", form).await.body()).unwrap();
            reply["refresh_token"].as_str().unwrap().to_owned()
        }
    });
    let successors = BTreeSet::from_iter(JoinSet::from_iter(racers).join_all().await);
    assert_eq!(successors.len(), 1);
    assert!(relay.refresh(successors.first().unwrap()).await.is_ok());
}

#[tokio::test]
async fn pruning_leaves_nothing_of_idle_sign_ins() {
    let relay = Relay::start().await;
    let token = relay.authority.sign_in_owner().await.unwrap().refresh_token;
    relay.refresh(&token).await.unwrap();
    relay.code(&[]).await;
    let rows = || {
        sql::query_as::<(i64, i64, i64)>(
            "SELECT (SELECT count(*) FROM sign_ins), (SELECT count(*) FROM spent_refresh_tokens),
                    (SELECT count(*) FROM authorisation_codes)",
        )
        .fetch_one(&relay.database)
    };
    assert_eq!(rows().await.unwrap(), (1, 1, 1));
    relay.advance(IDLE_LIFETIME);
    relay.authority.prune().await.unwrap();
    assert_eq!(rows().await.unwrap(), (0, 0, 0));
    assert_eq!(relay.endings(), ["idle"]);
}

#[derive(Debug, Clone)]
enum Step {
    /// Sends the token this many before the newest.
    Refresh(usize),
    Wait(Duration),
    Prune,
    Restart,
}

/// Tokens are numbered as they are issued, and each but the newest has been spent.
#[derive(Default)]
struct Model {
    now: Duration,
    spent_at: Vec<Duration>,
    ended: bool,
}

impl Model {
    /// The number of the token that is given in return.
    fn refresh(&mut self, token: usize) -> Option<usize> {
        let is_idle = self.now - self.spent_at.last().copied().unwrap_or_default() >= IDLE_LIFETIME;
        if token == self.spent_at.len() {
            self.spent_at.push(self.now);
        }
        self.ended |= is_idle || self.now - self.spent_at[token] > REPEAT_WINDOW;
        (!self.ended).then_some(token + 1)
    }
}

fn step() -> impl Strategy<Value = Step> {
    let waits = [
        Duration::from_millis(1),
        REPEAT_WINDOW / 2,
        REPEAT_WINDOW,
        IDLE_LIFETIME / 2,
    ];
    prop_oneof![
        6 => Just(Step::Refresh(0)),
        3 => (1..4usize).prop_map(Step::Refresh),
        5 => prop::sample::select(waits.to_vec()).prop_map(Step::Wait),
        2 => Just(Step::Prune),
        1 => Just(Step::Restart),
    ]
}

async fn compare(steps: Vec<Step>) {
    let (mut relay, mut model) = (Relay::start().await, Model::default());
    let mut tokens = vec![relay.authority.sign_in_owner().await.unwrap().refresh_token];
    for step in steps {
        match step {
            Step::Refresh(age) => {
                let sent = (tokens.len() - 1).saturating_sub(age);
                let given = relay
                    .refresh(&tokens[sent])
                    .await
                    .ok()
                    .map(|grant| grant.refresh_token);
                tokens.extend(given.clone().filter(|given| !tokens.contains(given)));
                assert_eq!(
                    given.and_then(|given| tokens.iter().position(|token| *token == given)),
                    model.refresh(sent)
                );
            }
            Step::Wait(duration) => {
                relay.advance(duration);
                model.now += duration;
            }
            Step::Prune => relay.authority.prune().await.unwrap(),
            Step::Restart => relay.restart().await,
        }
    }
    assert!(relay.endings().len() <= 1, "a sign-in ends once");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rotation_agrees_with_a_plain_model(steps in prop::collection::vec(step(), 10..30)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(compare(steps));
    }
}
