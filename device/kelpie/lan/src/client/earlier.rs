//! The first release paired with Drover's own devices by Kelpie's protocol. Such a pairing is
//! exchanged for a pinned key when the device is next used.

use std::net::SocketAddr;

use drover_proto::v1::Problem;
use drover_transport::RelayUrl;

use super::{Client, Device, keyring::Entry};

pub enum EarlierPairing {
    Token(String),
    /// It is by this relay's sign-in.
    Account(RelayUrl),
}

impl Client {
    /// This goes by what was stored, and not by what the network now says that the device is.
    pub(super) fn earlier_entry(&self, device: &Device) -> Result<Option<Entry>, Problem> {
        let entry = self.keyring.entry(device)?;
        Ok(entry.filter(|entry| entry.device.is_drover()))
    }

    /// Where the device answers now, and what this computer has to show there.
    pub async fn earlier_pairing(
        &self,
        device: &Device,
    ) -> Result<Option<(SocketAddr, EarlierPairing)>, Problem> {
        let Some(entry) = self.earlier_entry(device)? else {
            return Ok(None);
        };
        let contact = self.find(device).await?;
        let address = contact.address;
        let pairing = match entry.account {
            Some(relay) => Some(EarlierPairing::Account(relay)),
            // A device that has moved has no token yet, and a new one would cross in the clear.
            None => contact.token.map(EarlierPairing::Token),
        };
        Ok(pairing.map(|pairing| (address, pairing)))
    }

    /// Forgets a pairing without telling the device.
    pub fn forget(&self, device: &Device) -> Result<(), Problem> {
        self.keyring.set(device, None)
    }
}
