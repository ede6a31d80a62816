//! Times as logs write them.

use chrono::{DateTime, NaiveDateTime, SecondsFormat};
use squall_dataplane::{Result, anyhow};

/// Reads a time as milliseconds since 1970: `2027-01-04T12:00:00.5+01:00`, the same with a space for
/// the `T` or without a zone for UTC, or a web server's `04/Jan/2027:12:00:00 +0100`.
pub fn parse_time(text: &str) -> Result<i64> {
    let text = text.trim();
    let utc =
        |format| NaiveDateTime::parse_from_str(text, format).map(|it| it.and_utc().fixed_offset());
    let time = DateTime::parse_from_rfc3339(text)
        .or_else(|_| DateTime::parse_from_str(text, "%d/%b/%Y:%T %z"))
        .or_else(|_| text.parse())
        .or_else(|_| utc("%FT%T%.f"))
        .or_else(|_| utc("%F %T%.f"))
        .map_err(|_| anyhow!("{text:?} is not a time such as 2027-01-04T12:00:00Z"))?;
    Ok(time.timestamp_millis())
}

/// Writes milliseconds since 1970 as `2027-01-04T12:00:00Z`, or as a number if no calendar has them.
pub fn format_time(millis: i64) -> String {
    match DateTime::from_timestamp_millis(millis) {
        Some(time) => time.to_rfc3339_opts(SecondsFormat::AutoSi, true),
        None => millis.to_string(),
    }
}
