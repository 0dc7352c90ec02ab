//! The parameters that many methods share. A method takes a set of them with `#[serde(flatten)]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::MAX_TIMEOUT_MS;
use crate::operations::choice;

/// The bound on a coordinate or a distance.
pub(super) const MAX_PIXELS: f64 = 10_000_000.0;

/// Where and for how long any call acts, for the code that runs before its method's own. Read it
/// with `call.parse()`. A field is empty if the method does not take it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommonParams {
    pub tab_id: Option<String>,
    pub document: Option<String>,
    /// It is in milliseconds.
    pub timeout: Option<u64>,
    /// See [`super::KELPIE_MATCHING`].
    #[serde(default, rename = "kelpie")]
    pub kelpie_matching: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InTab {
    /// Act on this tab: its id, its name, or `active`
    pub tab_id: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct InDocument {
    #[serde(flatten)]
    pub tab: InTab,
    /// Act only on this document, as named by an earlier reply; refuse if it is gone
    pub document: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct TimeLimit {
    /// Give up after this many milliseconds; 10000 unless given
    #[schemars(range(min = 1, max = MAX_TIMEOUT_MS))]
    pub timeout: Option<u64>,
}

/// The parameters of a method that works in one document of one tab.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct InPage {
    #[serde(flatten)]
    pub time_limit: TimeLimit,
    #[serde(flatten)]
    pub place: InDocument,
}

/// The same as [`InPage`], for a method that first waits for its element.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct OnElement {
    /// Wait this many milliseconds for the element to be there and usable; 2000 unless given
    #[serde(default = "number::<2000>")]
    #[schemars(range(min = 0, max = MAX_TIMEOUT_MS))]
    pub timeout: u64,
    #[serde(flatten)]
    pub place: InDocument,
}

/// Limits a setting, which otherwise holds for the whole device.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SettingScope {
    /// Only for this tab, instead of for all tabs and new ones
    pub tab_id: Option<String>,
}

/// Names one element.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct ElementQuery {
    /// CSS, or the element's whole text, label or name
    pub selector: String,
    #[serde(flatten)]
    pub matching: Matching,
}

/// Says how a selector is matched.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
pub struct Matching {
    /// Which of several visible matches, counting from 0
    #[schemars(range(min = 0, max = 999))]
    pub nth: Option<u64>,
    /// A part of the text will do
    #[serde(default)]
    pub partial: bool,
    /// See [`super::KELPIE_MATCHING`]. No caller can give it.
    #[serde(default, rename = "kelpie")]
    #[schemars(skip)]
    pub kelpie_matching: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOptions {
    /// Capture the whole page, not only the part in view
    #[serde(default)]
    pub full_page: bool,
    /// The image format; png unless given
    #[serde(default)]
    pub format: ImageFormat,
    /// The quality of a jpeg; 80 unless given
    #[serde(default = "number::<80>")]
    #[schemars(range(min = 1, max = 100))]
    pub quality: u64,
    /// One image pixel for each screen pixel (native) or each CSS pixel (viewport)
    pub resolution: Option<Resolution>,
    /// Scale the image down to at most this many pixels across
    #[schemars(range(min = 1, max = 16_384))]
    pub max_width: Option<u64>,
}

choice! {
    #[derive(Default)]
    pub enum ImageFormat {
        #[default]
        Png = "png",
        Jpeg = "jpeg",
    }
}

choice! {
    pub enum Resolution {
        Native = "native",
        Viewport = "viewport",
    }
}

choice! {
    pub enum VerticalPosition {
        Top = "top",
        Center = "center",
        Bottom = "bottom",
    }
}

/// The default of a flag that is true unless given.
pub(super) fn yes() -> bool {
    true
}

/// The default of a whole number, as in `#[serde(default = "number::<50>")]`.
pub(super) fn number<const N: u64>() -> u64 {
    N
}
