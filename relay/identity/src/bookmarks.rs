//! A person's bookmarks, which their devices replace by compare-and-set. UOA keeps those of its
//! people, where Kelpie's apps see them too; the relay keeps everybody else's.

use drover_database as sql;
use drover_proto::{
    ErrorCode, ids,
    v1::{Bookmarks, Problem},
};
use serde_json::Value;

use crate::{
    Authority, Caller, limits::MAX_BOOKMARKS_BYTES, providers::AccountRequest, store_failed,
};

impl Authority {
    pub async fn bookmarks(&self, caller: &Caller) -> Result<Bookmarks, Problem> {
        let person_id = self.live_sign_in(&caller.sign_in).await?.person_id;
        if let Some(reply) = self
            .ask_uoa(&caller.sign_in, &AccountRequest::read_bookmarks())
            .await?
        {
            return Ok(Bookmarks {
                person_id,
                ..reply.bookmarks()?
            });
        }
        let select = sql::query_as("SELECT list, version FROM bookmarks WHERE person_id = $1");
        let stored = select
            .bind(&person_id)
            .fetch_optional(&self.database)
            .await
            .map_err(store_failed)?;
        let (list, version) = stored.unwrap_or(("[]".to_owned(), String::new()));
        Ok(Bookmarks {
            list,
            version,
            person_id,
            keeper: String::new(),
        })
    }

    pub async fn replace_bookmarks(
        &self,
        caller: &Caller,
        bookmarks: &Bookmarks,
    ) -> Result<(), Problem> {
        let person_id = self.live_sign_in(&caller.sign_in).await?.person_id;
        if bookmarks.list.len() > MAX_BOOKMARKS_BYTES {
            return Err(Problem::invalid(format!(
                "bookmarks may take {} KiB; remove some",
                MAX_BOOKMARKS_BYTES >> 10
            )));
        }
        let list: Vec<Value> = serde_json::from_str(&bookmarks.list)
            .map_err(|_| Problem::invalid("send the bookmarks as a JSON list"))?;
        let is_stored = match self
            .ask_uoa(
                &caller.sign_in,
                &AccountRequest::write_bookmarks(list, &bookmarks.version),
            )
            .await?
        {
            Some(reply) => reply.stored()?,
            None => self.store_bookmarks(&person_id, bookmarks).await?,
        };
        is_stored.then_some(()).ok_or_else(|| {
            Problem::new(
                ErrorCode::Stale,
                "the bookmarks have changed; read them again",
            )
        })
    }

    async fn store_bookmarks(
        &self,
        person_id: &str,
        bookmarks: &Bookmarks,
    ) -> Result<bool, Problem> {
        let upsert = sql::query(
            "INSERT INTO bookmarks (person_id, list, version)
             SELECT $1, $2, $3 WHERE $4 = COALESCE((SELECT version FROM bookmarks WHERE person_id = $1), '')
             ON CONFLICT (person_id) DO UPDATE SET list = $2, version = $3",
        );
        let upsert = upsert
            .bind(person_id)
            .bind(&bookmarks.list)
            .bind(ids::secret())
            .bind(&bookmarks.version);
        Ok(upsert.execute(&self.database).await.map_err(store_failed)? == 1)
    }
}
