//! Closes a QUIC connection for a bad frame, and says in plain words why a connection has ended.

use std::sync::{Arc, OnceLock};

use drover_proto::{limits::LINK_SILENCE, text::inert_line};
use h3::{
    error::{Code, StreamError},
    quic::StreamErrorIncoming,
};
use quinn::{ConnectionError, VarInt};

use super::FrameError;
use crate::BoxError;

/// All the streams of one connection share this.
#[derive(Clone)]
pub(crate) struct Closer {
    quic: quinn::Connection,
    refusal: Arc<OnceLock<FrameError>>,
}

impl Closer {
    pub(crate) fn new(quic: quinn::Connection) -> Self {
        Self {
            quic,
            refusal: Arc::default(),
        }
    }

    pub(crate) fn quic(&self) -> &quinn::Connection {
        &self.quic
    }

    /// Closes the connection, and tells the other end why.
    pub(super) fn refuse(&self, error: FrameError) -> StreamErrorIncoming {
        let code = match error {
            FrameError::FrameTooLarge { .. } | FrameError::StreamTooLarge => {
                Code::H3_EXCESSIVE_LOAD
            }
            FrameError::Unexpected { .. } => Code::H3_FRAME_UNEXPECTED,
            FrameError::Truncated => Code::H3_FRAME_ERROR,
        };
        let first = self.refusal.get_or_init(|| error);
        self.quic.close(
            VarInt::from_u32(code.value() as u32),
            first.to_string().as_bytes(),
        );
        StreamErrorIncoming::Unknown(Box::new(error))
    }

    /// Replaces h3's own message, which is written for h3's developers.
    pub(crate) fn explain(&self, error: StreamError) -> BoxError {
        if let Some(refusal) = self.refusal.get() {
            return format!(
                "the connection was closed because of what the other end sent: {refusal}"
            )
            .into();
        }
        match (self.quic.close_reason(), error) {
            (Some(reason), _) => describe(&reason).into(),
            (None, StreamError::RemoteTerminate { .. }) => {
                "the other end cancelled the call".into()
            }
            (None, StreamError::RemoteClosing { .. }) => {
                "the other end is closing the connection".into()
            }
            (
                None,
                StreamError::HeaderTooBig {
                    actual_size,
                    max_size,
                    ..
                },
            ) => {
                format!("the call's headers have {actual_size} bytes, and the limit is {max_size}")
                    .into()
            }
            (None, other) => format!("the call broke the rules of HTTP/3 ({other})").into(),
        }
    }
}

fn describe(reason: &ConnectionError) -> String {
    match reason {
        ConnectionError::Reset => {
            "the other end no longer knows the connection, most likely after a restart".into()
        }
        ConnectionError::TimedOut => format!(
            "nothing has arrived for {} s; the other end is down, or the network drops UDP packets",
            LINK_SILENCE.as_secs()
        ),
        ConnectionError::LocallyClosed => "this end closed the connection".into(),
        ConnectionError::ApplicationClosed(close) => {
            let reason = inert_line(&String::from_utf8_lossy(&close.reason));
            if close.error_code.into_inner() == Code::H3_NO_ERROR.value() || reason.is_empty() {
                "the other end closed the connection".into()
            } else {
                format!("the other end closed the connection: {reason:.200}")
            }
        }
        other => format!(
            "the QUIC connection failed: {:.200}",
            inert_line(&other.to_string())
        ),
    }
}
