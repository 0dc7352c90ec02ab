//! The service that manages who may sign in.

use drover_proto::v1::{
    AccountPairing, AddPersonRequest, Bookmarks, ChangePersonRequest, Empty, ListedPerson,
    PairingVerdict, PersonList, Problem, TotpCode, TotpKey, people_server::People,
};
use tonic::Request;

use crate::{
    auth::{Authenticated, signed_in_person},
    services::{Api, Reply},
};

#[tonic::async_trait]
impl People for Api {
    async fn list_people(&self, request: Request<Empty>) -> Reply<PersonList> {
        Authenticated::admin(&request)?;
        Ok(PersonList {
            people: self.authority.list_people().await?,
        }
        .into())
    }

    async fn add_person(&self, request: Request<AddPersonRequest>) -> Reply<ListedPerson> {
        let admin = Authenticated::admin(&request)?;
        let AddPersonRequest { name, password } = request.into_inner();
        self.once_audited(
            self.authority
                .add_person(admin.name(), &name, &password)
                .await?,
        )
        .await
    }

    async fn change_person(&self, request: Request<ChangePersonRequest>) -> Reply<ListedPerson> {
        let admin = Authenticated::admin(&request)?;
        let ChangePersonRequest { person, act } = request.into_inner();
        let act = act.ok_or_else(|| {
            Problem::invalid("this relay does not know that act on a person; upgrade it")
        })?;
        self.once_audited(
            self.authority
                .change_person(admin.name(), &person, act)
                .await?,
        )
        .await
    }

    async fn read_own_account(&self, request: Request<Empty>) -> Reply<ListedPerson> {
        Ok(self
            .authority
            .find(&Authenticated::in_person(&request)?.caller().person_id)
            .await?
            .into())
    }

    async fn enrol_totp(&self, request: Request<Empty>) -> Reply<TotpKey> {
        Ok(self
            .authority
            .enrol_totp(Authenticated::in_person(&request)?.caller())
            .await?
            .into())
    }

    async fn confirm_totp(&self, request: Request<TotpCode>) -> Reply<Empty> {
        self.authority
            .confirm_totp(
                Authenticated::in_person(&request)?.caller(),
                &request.get_ref().code,
            )
            .await?;
        self.once_audited(Empty {}).await
    }

    async fn remove_totp(&self, request: Request<TotpCode>) -> Reply<Empty> {
        self.authority
            .remove_totp(
                Authenticated::in_person(&request)?.caller(),
                &request.get_ref().code,
            )
            .await?;
        self.once_audited(Empty {}).await
    }

    async fn read_bookmarks(&self, request: Request<Empty>) -> Reply<Bookmarks> {
        Ok(self
            .authority
            .bookmarks(&signed_in_person(&request)?)
            .await?
            .into())
    }

    async fn write_bookmarks(&self, request: Request<Bookmarks>) -> Reply<Empty> {
        self.authority
            .replace_bookmarks(&signed_in_person(&request)?, request.get_ref())
            .await?;
        Ok(Empty {}.into())
    }

    async fn check_pairing_ticket(
        &self,
        request: Request<AccountPairing>,
    ) -> Reply<PairingVerdict> {
        Ok(self
            .authority
            .check_pairing_ticket(&signed_in_person(&request)?, request.get_ref())
            .await?
            .into())
    }

    async fn issue_pairing_ticket(
        &self,
        request: Request<AccountPairing>,
    ) -> Reply<AccountPairing> {
        let operator = Authenticated::in_person(&request)?;
        let pairing = request.into_inner();
        let ticket = self
            .authority
            .issue_pairing_ticket(operator.caller(), &pairing)
            .await?;
        Ok(AccountPairing { ticket, ..pairing }.into())
    }
}

impl Api {
    /// The act itself is stored already, so a failure to store its entry is not the caller's.
    async fn once_audited<T>(&self, reply: T) -> Reply<T> {
        if let Err(problem) = self.state.flush().await {
            tracing::debug!("an act on a person was not audited: {problem}");
        }
        Ok(reply.into())
    }
}
