//! A person's bookmarks, which their devices replace by compare-and-set. UOA keeps those of its
//! people, where Kelpie's apps see them too; the relay keeps everybody else's.

use std::sync::Arc;

use drover_database as sql;
use drover_proto::{
    ErrorCode, ids,
    v1::{Bookmarks, Problem},
};
use serde_json::Value;

use crate::{
    context::Context,
    errors::database_failed,
    federation::{Federation, ask_uoa},
    limits::MAX_BOOKMARKS_BYTES,
    providers::AccountRequest,
    sign_ins,
    types::Caller,
};

pub(crate) async fn read(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    caller: &Caller,
) -> Result<Bookmarks, Problem> {
    let person_id = sign_ins::live(cx, &caller.sign_in).await?.person_id;
    let request = AccountRequest::read_bookmarks();
    if let Some(reply) = ask_uoa(cx, federation, &caller.sign_in, &request).await? {
        return Ok(Bookmarks {
            person_id,
            ..reply.bookmarks()?
        });
    }
    let select = sql::query_as("SELECT list, version FROM bookmarks WHERE person_id = $1");
    let stored = select
        .bind(&person_id)
        .fetch_optional(&cx.database)
        .await
        .map_err(database_failed)?;
    let (list, version) = stored.unwrap_or(("[]".to_owned(), String::new()));
    Ok(Bookmarks {
        list,
        version,
        person_id,
        keeper: String::new(),
    })
}

pub(crate) async fn replace(
    cx: &Context,
    federation: Option<&Arc<Federation>>,
    caller: &Caller,
    bookmarks: &Bookmarks,
) -> Result<(), Problem> {
    let person_id = sign_ins::live(cx, &caller.sign_in).await?.person_id;
    if bookmarks.list.len() > MAX_BOOKMARKS_BYTES {
        return Err(Problem::invalid(format!(
            "bookmarks may take {} KiB; remove some",
            MAX_BOOKMARKS_BYTES >> 10
        )));
    }
    let list: Vec<Value> = serde_json::from_str(&bookmarks.list)
        .map_err(|_| Problem::invalid("send the bookmarks as a JSON list"))?;
    let request = AccountRequest::write_bookmarks(list, &bookmarks.version);
    let is_stored = match ask_uoa(cx, federation, &caller.sign_in, &request).await? {
        Some(reply) => reply.stored()?,
        None => store(cx, &person_id, bookmarks).await?,
    };
    if !is_stored {
        return Err(Problem::new(
            ErrorCode::Stale,
            "the bookmarks have changed; read them again",
        ));
    }
    Ok(())
}

/// Returns false if the stored version is not the one that `bookmarks` was read at.
async fn store(cx: &Context, person_id: &str, bookmarks: &Bookmarks) -> Result<bool, Problem> {
    let upsert = sql::query(
        "INSERT INTO bookmarks (person_id, list, version)
         SELECT $1, $2, $3
         WHERE $4 = COALESCE((SELECT version FROM bookmarks WHERE person_id = $1), '')
         ON CONFLICT (person_id) DO UPDATE SET list = $2, version = $3",
    );
    let upsert = upsert
        .bind(person_id)
        .bind(&bookmarks.list)
        .bind(ids::secret())
        .bind(&bookmarks.version);
    Ok(upsert
        .execute(&cx.database)
        .await
        .map_err(database_failed)?
        == 1)
}
