//! How a relay tells a TCP client that it has no room, without paying for a TLS handshake.
//!
//! It answers with one fatal TLS alert whose number is from the range for private use. Any other
//! client sees a failed handshake. The alert is not authenticated, so a client does nothing on its
//! word except try again later.

use std::io;

use rustls::AlertDescription;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[repr(u8)]
pub enum NoRoom {
    #[error("too many others are connecting at once")]
    Crowded = 224,
    #[error("it has reached its limit of open files, which its admin can raise")]
    OutOfFiles = 225,
}

impl NoRoom {
    /// The TLS record, as in RFC 8446, sections 5.1 and 6.
    pub(crate) fn to_alert(self) -> [u8; 7] {
        const ALERT: u8 = 21;
        const FATAL: u8 = 2;
        [ALERT, 3, 3, 0, 2, FATAL, self as u8]
    }

    /// Recognises the error with which that record ends a handshake.
    pub(crate) fn from_handshake(error: &io::Error) -> Option<Self> {
        let rustls::Error::AlertReceived(AlertDescription::Unknown(number)) =
            error.get_ref()?.downcast_ref()?
        else {
            return None;
        };
        [Self::Crowded, Self::OutOfFiles]
            .into_iter()
            .find(|reason| *reason as u8 == *number)
    }
}
