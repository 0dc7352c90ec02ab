//! Writes `docs/reference/error-codes.md`.

use drover_proto::ErrorCode;

use super::cell;

const INTRODUCTION: &str = "# Error codes

An error has a `code` for programs, and a `message` that gives people the cause and the next step. A code keeps its
meaning, and new ones may be added. The [outcome](jobs.md#outcomes) beside it says whether anything was changed.
`drover explain CODE` prints a row of this page.
";

const BROWSERS: &str = "
## Browser methods

These are in capitals, as in Kelpie's protocol. A page's script or a Kelpie app can give others, such as
`AMBIGUOUS_SELECTOR` when [several elements match](pages.md#text).
";

pub fn page() -> String {
    let table = |of_browsers: bool| {
        let mut rows = "\n| Code | Meaning |\n|---|---|\n".to_owned();
        let mut codes = ErrorCode::MEANINGS.to_vec();
        codes.retain(|(code, _)| code.starts_with(char::is_uppercase) == of_browsers);
        codes.sort_unstable();
        for (code, meaning) in codes {
            rows += &format!("| `{code}` | {} |\n", cell(meaning));
        }
        rows
    };
    [INTRODUCTION, &table(false), BROWSERS, &table(true)].concat()
}
