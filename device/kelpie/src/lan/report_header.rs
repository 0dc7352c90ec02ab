//! Drover's own addition to a reply: the outcome and the full error, as a `Report` in base64.

use data_encoding::BASE64;
use drover_proto::v1::Report;
use prost::Message;

pub const NAME: &str = "drover-report";
/// Clients limit the size of a header.
const MAX_ERROR_CHARS: usize = 1000;

/// Leaves out the value, which is the reply's body.
pub fn encode(report: Report) -> String {
    let mut summary = with_verdict(Report::default(), report);
    if let Some(error) = &mut summary.error {
        error.message = format!("{:.MAX_ERROR_CHARS$}", error.message);
    }
    BASE64.encode(&summary.encode_to_vec())
}

/// Returns `None` for a header that cannot be read. The reply's body then decides, as it does for
/// Kelpie's apps, which send none.
pub fn decode(header: &[u8]) -> Option<Report> {
    Report::decode(BASE64.decode(header).ok()?.as_slice()).ok()
}

/// `report` with the fields that the header carries taken from `verdict`.
pub fn with_verdict(report: Report, verdict: Report) -> Report {
    Report {
        outcome: verdict.outcome,
        error: verdict.error,
        phase: verdict.phase,
        duration_ms: verdict.duration_ms,
        ..report
    }
}

#[cfg(test)]
mod tests {
    use drover_proto::ErrorCode;

    use super::*;

    #[test]
    fn it_carries_the_verdict_with_a_bounded_error_and_no_value() {
        let report = |length| Report::uncertain("sent", ErrorCode::NoAnswer, "é".repeat(length));
        let whole = Report {
            value: "{}".into(),
            ..report(2 * MAX_ERROR_CHARS)
        };
        assert_eq!(
            decode(encode(whole).as_bytes()),
            Some(report(MAX_ERROR_CHARS))
        );
        assert_eq!(decode(b"?"), None);
    }
}
