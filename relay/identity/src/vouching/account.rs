//! Acts at UOA on behalf of a sign-in.

use drover_proto::v1::Problem;

use super::recheck::is_fresh;
use crate::{
    Authority,
    providers::{AccountReply, AccountRequest, Fault, Provider, Voucher},
    sign_ins::Ending,
    to_the_end,
};

impl Authority {
    /// `None` if the sign-in has no lasting standing at UOA for this request.
    pub(crate) async fn ask_uoa(
        &self,
        sign_in: &str,
        request: &AccountRequest,
    ) -> Result<Option<AccountReply>, Problem> {
        let Some(Provider::Uoa(client)) = self.provider() else {
            return Ok(None);
        };
        let voucher = self
            .usable_voucher(sign_in, None)
            .await?
            .filter(|voucher| voucher.pairs || !request.pairs);
        let Some(voucher) = voucher else {
            return Ok(None);
        };
        request.check_size()?;
        if let Some(reply) = client.uoa.ask(&voucher, request).await? {
            return Ok(Some(reply));
        }
        let voucher = self
            .usable_voucher(sign_in, Some(voucher.access_token))
            .await?;
        let reply = client
            .uoa
            .ask(
                &voucher.ok_or_else(|| Ending::ProviderRefused.problem())?,
                request,
            )
            .await?;
        Ok(Some(reply.ok_or_else(|| {
            Fault::Away("refuses a token that it has just issued".to_owned())
        })?))
    }

    /// Ends the sign-in if UOA will not refresh it.
    async fn usable_voucher(
        &self,
        sign_in: &str,
        rejected: Option<String>,
    ) -> Result<Option<Voucher>, Problem> {
        let Some(federation) = self.federation.clone() else {
            return Ok(None);
        };
        let (this, sign_in) = (self.clone(), sign_in.to_owned());
        to_the_end(async move {
            let _turn = federation.turn(&sign_in).await;
            let held = this
                .vouched(&federation, &sign_in)
                .await?
                .map(|vouched| vouched.voucher);
            let Some(held) = held.filter(|held| held.refresh_token.is_some()) else {
                // One that has just ended must not be taken for one whose things the relay keeps.
                return this.live_sign_in(&sign_in).await.map(|_| None);
            };
            if is_fresh(&held) && rejected.as_ref() != Some(&held.access_token) {
                return Ok(Some(held));
            }
            match this.renew(&federation, &sign_in, &held).await {
                Err(Fault::Refused(_)) => this
                    .end(&sign_in, Ending::ProviderRefused)
                    .await
                    .and(Err(Ending::ProviderRefused.problem())),
                renewed => Ok(Some(renewed?)),
            }
        })
        .await
    }
}
