//! Keeps records and logs from the read token.

use crate::http::Access;

/// Text that may quote a record or a log. It can be neither printed nor serialized, so a page has
/// to say whom it is for.
#[derive(Clone)]
pub struct Confidential {
    whole: String,
    /// What a reader gets in its place.
    discreet: String,
}

impl Confidential {
    pub fn error(text: String) -> Self {
        Self { whole: text, discreet: "(its text needs the full token)".into() }
    }

    /// A line of Squall's own, which the end of a worker's log may follow.
    #[cfg(feature = "daemons")]
    pub fn with_last_words(text: String) -> Self {
        Self { discreet: text.lines().next().unwrap_or_default().into(), whole: text }
    }

    pub fn shown_to(&self, access: Access) -> &str {
        if access == Access::Full { &self.whole } else { &self.discreet }
    }
}
