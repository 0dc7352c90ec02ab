//! A way back in for the owner, for whoever can write to the relay's home.

use argon2::password_hash::phc::PasswordHash;
use drover_proto::v1::Problem;
use serde::{Deserialize, Serialize};

use crate::{
    Authority, Hasher, OWNER,
    passwords::{hash_new, store_password},
    sign_ins::{Ending, Reach, end_all},
    store_failed,
    totp::forget_totp,
};

/// The owner's next password, in a form that can wait on disk.
#[derive(Serialize, Deserialize)]
pub struct Recovery {
    password_hash: String,
}

impl Recovery {
    pub async fn new(password: &str) -> Result<Self, Problem> {
        Ok(Self {
            password_hash: hash_new(&Hasher::default(), password).await?,
        })
    }
}

impl Authority {
    /// Also removes the owner's second factor and ends their operator sign-ins.
    pub async fn recover_owner(
        &self,
        Recovery { password_hash }: &Recovery,
    ) -> Result<(), Problem> {
        PasswordHash::new(password_hash)
            .map_err(|_| Problem::invalid("it holds no hash of a password"))?;
        let owner = self.find(OWNER).await?.id;
        let mut tx = self.begin().await?;
        store_password(&mut tx, &owner, password_hash).await?;
        forget_totp(&mut tx, &owner).await?;
        let ended = end_all(
            &mut tx,
            &owner,
            Reach::OperatorsBut(""),
            Ending::PasswordChanged,
        )
        .await?;
        tx.commit().await.map_err(store_failed)?;
        self.acted("relay", "recover_owner", OWNER, "from the relay's own host");
        self.report_ended(ended, Ending::PasswordChanged);
        Ok(())
    }
}
