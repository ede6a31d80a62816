use std::collections::BTreeMap;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::value::RawValue;
use squall_dataplane::{Result, ensure};

use super::Scan;
use crate::Value;

const END: &[u8] = b"\nend";

pub(super) fn write(message: Value, bytes: &mut Vec<u8>) -> Result {
    message.write_json(bytes)?;
    bytes.extend(b"\nend\n");
    Ok(())
}

pub(super) fn frame<'a>(bytes: &'a [u8], scan: &mut Scan) -> Result<Option<(&'a [u8], usize)>> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(END));
    let first = bytes.iter().take(1024).find(|byte| !byte.is_ascii_whitespace());
    ensure!(first.is_none_or(|first| *first == b'{'), "this is not a JSON object");
    while let Some(found) = FINDER.find(&bytes[scan.position..]) {
        let (message, rest) = bytes.split_at(scan.position + found);
        scan.position = message.len();
        match rest[END.len()..] {
            [b'\n', ..] => return Ok(Some((message, message.len() + END.len() + 1))),
            [b'\r', b'\n', ..] => return Ok(Some((message, message.len() + END.len() + 2))),
            [] | [b'\r'] => return Ok(None),
            _ => scan.position += 1,
        }
    }
    scan.position = scan.position.max(bytes.len().saturating_sub(END.len()));
    Ok(None)
}

/// The entries of an object, found without looking into their values.
pub(super) fn entries(object: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let entries: BTreeMap<&str, &RawValue> = serde_json::from_slice(object).ok()?;
    Some(entries.into_iter().map(|(key, value)| (key, value.get().as_bytes())).collect())
}
