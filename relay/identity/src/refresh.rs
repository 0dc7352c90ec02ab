//! Rotating refresh tokens, and noticing when an old one comes back.

use std::sync::Arc;

use drover_database as sql;
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    context::Context,
    end_reason::EndReason,
    errors::{database_failed, unknown_sign_in},
    federation::Federation,
    limits::{IDLE_LIFETIME, REPEAT_WINDOW},
    refresh_token::RefreshToken,
    secrets::digest,
    sign_ins, tokens,
    types::Grant,
};

/// A sign-in's row, and when the token that was presented for it was spent.
struct RefreshState {
    id: String,
    ended: Option<String>,
    refresh_hash: String,
    refreshed_at: i64,
    spent_at: Option<i64>,
    vouched_at: Option<i64>,
}

sql::from_row!(RefreshState {
    id,
    ended,
    refresh_hash,
    refreshed_at,
    spent_at,
    vouched_at
});

/// Trades a refresh token for its successor. `listener` is the plain HTTP listener that served
/// the page which asks, if one did.
pub(crate) async fn refresh(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    token: &RefreshToken,
    listener: Option<&str>,
) -> Result<Grant, Problem> {
    let successor = token.successor(&cx.keys.current());
    let mut state = load_live(cx, token).await?;
    if token.listener() != listener {
        sign_ins::end(cx, &state.id, EndReason::ListenerGone).await?;
        return Err(EndReason::ListenerGone.problem());
    }
    if state.vouched_at.is_some() {
        if let Some(federation) = federation {
            federation.recheck_briefly(cx, &state.id).await;
        }
        state = load_live(cx, token).await?;
    }
    if state.refresh_hash == digest(&token.0) {
        if rotate(cx, &state.id, token, &successor).await? {
            return tokens::grant(cx, &state.id, successor);
        }
        // Another request came between the read and the write.
        state = load_live(cx, token).await?;
    }
    // A client that lost the reply sends the old token again at once. Later, only a thief
    // would.
    if state
        .spent_at
        .is_some_and(|spent_at| spent_at >= cx.clock.ago(REPEAT_WINDOW))
    {
        return tokens::grant(cx, &state.id, successor);
    }
    sign_ins::end(cx, &state.id, EndReason::TokenReused).await?;
    Err(EndReason::TokenReused.problem())
}

/// Ends the sign-in that a refresh or access token belongs to. Other text is no error (RFC
/// 7009, 2.2).
pub(crate) async fn revoke(cx: &Context, token: String) -> Result<(), Problem> {
    let sign_in = match tokens::sign_in_of_access_token(cx, &token) {
        Some(id) => Some(id),
        None => load(cx, &RefreshToken(token)).await?.map(|state| state.id),
    };
    match sign_in {
        Some(id) => sign_ins::end(cx, &id, EndReason::Logout).await,
        None => Ok(()),
    }
}

pub(crate) async fn prune_spent_tokens(cx: &Context) -> Result<(), Problem> {
    let delete = sql::query("DELETE FROM spent_refresh_tokens WHERE spent_at < $1")
        .bind(cx.clock.ago(REPEAT_WINDOW));
    delete
        .execute(&cx.database)
        .await
        .map_err(database_failed)?;
    Ok(())
}

async fn load_live(cx: &Context, token: &RefreshToken) -> Result<RefreshState, Problem> {
    let state = load(cx, token).await?.ok_or_else(unknown_sign_in)?;
    if let Some(reason) = &state.ended {
        return Err(EndReason::explain(reason));
    }
    if state.refreshed_at <= cx.clock.ago(IDLE_LIFETIME) {
        if !cx.clock.is_trusted() {
            // With this code a client keeps its tokens, which work again once the clock is
            // right.
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "this sign-in has expired by the relay's clock, which has just jumped \
                 ahead; have its admin check the clock, or run `drover login`",
            ));
        }
        sign_ins::end(cx, &state.id, EndReason::Idle).await?;
        return Err(EndReason::Idle.problem());
    }
    Ok(state)
}

async fn load(cx: &Context, token: &RefreshToken) -> Result<Option<RefreshState>, Problem> {
    let select = sql::query_as(
        "SELECT id, ended, refresh_hash, refreshed_at, vouched_at,
                (SELECT spent_at FROM spent_refresh_tokens WHERE hash = $2) AS spent_at
         FROM sign_ins WHERE family_hash = $1",
    );
    select
        .bind(token.family_hash())
        .bind(digest(&token.0))
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)
}

/// Returns false if `old` is no longer the unused token of a live sign-in.
async fn rotate(
    cx: &Context,
    id: &str,
    old: &RefreshToken,
    new: &RefreshToken,
) -> Result<bool, Problem> {
    let mut tx = cx.begin().await?;
    let now = cx.clock.now();
    let update = sql::query(
        "UPDATE sign_ins SET refresh_hash = $3, refreshed_at = $4
         WHERE id = $1 AND refresh_hash = $2 AND ended IS NULL",
    );
    let update = update
        .bind(id)
        .bind(digest(&old.0))
        .bind(digest(&new.0))
        .bind(now);
    if update.execute(&mut tx).await.map_err(database_failed)? == 0 {
        return Ok(false);
    }
    let spend = sql::query("INSERT INTO spent_refresh_tokens (hash, spent_at) VALUES ($1, $2)");
    spend
        .bind(digest(&old.0))
        .bind(now)
        .execute(&mut tx)
        .await
        .map_err(database_failed)?;
    tx.commit().await.map_err(database_failed)?;
    Ok(true)
}
