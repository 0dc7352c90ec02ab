//! Hashes passwords with Argon2id, off the async threads and a few at a time.

use std::{fmt::Display, sync::Arc};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use drover_proto::{ErrorCode, v1::Problem};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits::{MAX_RUNNING_HASHES, MAX_WAITING_HASHES};

#[derive(Clone)]
pub(crate) struct Hasher {
    waiting: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

/// The right to compute one hash now.
pub(crate) struct HashPermit(OwnedSemaphorePermit);

impl Default for Hasher {
    fn default() -> Self {
        Self {
            waiting: Semaphore::new(MAX_WAITING_HASHES).into(),
            running: Semaphore::new(MAX_RUNNING_HASHES).into(),
        }
    }
}

impl Hasher {
    pub(crate) async fn permit(&self) -> Result<HashPermit, Problem> {
        let _queued = self.waiting.try_acquire().map_err(|_| {
            let message = format!(
                "{MAX_WAITING_HASHES} passwords are waiting to be checked; try again in a moment"
            );
            Problem::new(ErrorCode::Unreachable, message)
        })?;
        self.running
            .clone()
            .acquire_owned()
            .await
            .map(HashPermit)
            .map_err(failed)
    }
}

impl HashPermit {
    pub(crate) async fn hash(self, password: &str) -> Result<String, Problem> {
        let hashed = self
            .run(password, |password| {
                Argon2::default().hash_password(password)
            })
            .await?;
        hashed.map(|hash| hash.to_string()).map_err(failed)
    }

    /// Says whether the password fits the stored hash. With nothing stored it says no, after as
    /// much work.
    pub(crate) async fn verify(
        self,
        password: &str,
        stored: Option<String>,
    ) -> Result<bool, Problem> {
        let Some(stored) = stored else {
            return self.hash(password).await.map(|_| false);
        };
        let stored = PasswordHash::new(&stored).map_err(failed)?;
        self.run(password, move |password| {
            Argon2::default().verify_password(password, &stored).is_ok()
        })
        .await
    }

    async fn run<T: Send + 'static>(
        self,
        password: &str,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let password = password.to_owned();
        let task = tokio::task::spawn_blocking(move || {
            // The thread holds the permit, since it goes on even if the client hangs up.
            let _permit = self.0;
            work(password.as_bytes())
        });
        task.await.map_err(failed)
    }
}

fn failed(error: impl Display) -> Problem {
    tracing::error!(%error, "hashing a password failed");
    Problem::new(
        ErrorCode::Unreachable,
        "the relay could not check the password; try again, or see the relay's log",
    )
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn a_full_queue_refuses_at_once_and_recovers() {
        let hasher = Hasher::default();
        let running = hasher
            .running
            .clone()
            .acquire_many_owned(MAX_RUNNING_HASHES as u32)
            .await
            .unwrap();
        let mut waiting: Vec<_> = (0..MAX_WAITING_HASHES)
            .map(|_| Box::pin(hasher.permit()))
            .collect();
        for permit in &mut waiting {
            assert!(
                permit
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
        }
        assert_eq!(
            hasher.permit().await.err().unwrap().code(),
            ErrorCode::Unreachable
        );
        drop((waiting, running));
        assert!(
            hasher
                .permit()
                .await
                .unwrap()
                .hash("a password")
                .await
                .unwrap()
                .starts_with("$argon2id$")
        );
    }
}
