//! Names and numbers as text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Makes any text one segment of a path, in ZooKeeper or in a URL.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A count or a rate in a few characters: `0.3`, `42`, `1.5k`, `2.0M`.
pub fn brief(value: f64) -> String {
    match value {
        999_950.0.. => format!("{:.1}M", value / 1e6),
        999.5.. => format!("{:.1}k", value / 1e3),
        0.05..10.0 if value.fract() != 0.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// A share from 0 to 1, as `42%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// The line of an error that says most: a Python traceback's last, or else the first.
#[cfg(feature = "web")]
pub(crate) fn gist(error: &str) -> &str {
    let mut lines = error.trim().lines();
    if error.contains("Traceback") { lines.last() } else { lines.next() }.unwrap_or_default()
}

/// As Storm writes it: `1h 2m 3s`.
#[cfg(feature = "web")]
pub(crate) fn storm_duration(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm')];
    let parts = parts.into_iter().skip_while(|(count, _)| *count == 0);
    parts.map(|(count, unit)| format!("{count}{unit} ")).collect::<String>()
        + &format!("{}s", seconds % 60)
}

#[cfg(feature = "web")]
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_is_rounded_before_its_unit_is_chosen() {
        let shown = [0.0, 0.25, 3.0, 42.4, 999.7, 1500.0, 999_990.0].map(super::brief);
        assert_eq!(shown, ["0", "0.2", "3", "42", "1.0k", "1.5k", "1.0M"]);
    }
}
