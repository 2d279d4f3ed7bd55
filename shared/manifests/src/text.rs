//! Decodes bytes to text, whichever way an editor or a shell saved them.

use std::io::Read;

use crate::Diagnostic;

/// A dump of 5,000 nodes and 150,000 pods takes about 1 GB.
pub(crate) const MAX_INPUT_BYTES: u64 = 4 << 30;

pub(crate) fn too_large() -> Diagnostic {
    Diagnostic::new(format!("the input is over the limit of {} GiB", MAX_INPUT_BYTES >> 30))
}

/// Subtracts the bytes that it reads from `allowance`.
pub(crate) fn read(mut source: impl Read, allowance: &mut u64) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    let mut more = |bytes: &mut Vec<u8>, max: u64| {
        source.by_ref().take(max).read_to_end(bytes).map_err(|cause| Diagnostic::new(cause.to_string()))
    };
    more(&mut bytes, 1_024)?;
    // Without a byte-order mark, UTF-16 shows by the zero half of its first character.
    let utf16: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => return Err(not_text()),
        [0xFF, 0xFE, ..] | [_, 0, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, ..] => Some(u16::from_be_bytes),
        _ if bytes.contains(&0) => return Err(not_text()),
        _ => None,
    };
    more(&mut bytes, *allowance)?;
    *allowance = allowance.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;

    let mut text = match utf16 {
        Some(unit) => {
            let (pairs, rest) = bytes.as_chunks();
            let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
            text.ok()
                .filter(|_| rest.is_empty())
                .ok_or_else(|| Diagnostic::new("it starts as UTF-16, but is cut short or mixed"))?
        }
        None => String::from_utf8(bytes).map_err(|bad| {
            let before = &bad.as_bytes()[..bad.utf8_error().valid_up_to()];
            let line = before.split(|byte| *byte == b'\n').count();
            Diagnostic::new("this is neither UTF-8 nor UTF-16; save the file as UTF-8").at_line(line)
        })?,
    };
    // Concatenated files each keep their byte-order mark.
    if text.contains('\u{FEFF}') {
        text.retain(|c| c != '\u{FEFF}');
    }
    // The YAML parser would take it for the end of the input, and drop the rest.
    match text.find('\0') {
        Some(at) => Err(not_text().at_line(text[..at].split('\n').count())),
        None => Ok(text),
    }
}

/// Reads a file that people edit, of at most `max_bytes`.
pub fn read_text(source: impl Read, max_bytes: u64) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes).map_err(|cause| Diagnostic::new(cause.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(Diagnostic::new(format!("it is over the limit of {} MiB", max_bytes >> 20)));
    }
    read(bytes.as_slice(), &mut { max_bytes })
}

fn not_text() -> Diagnostic {
    Diagnostic::new("this is not text in UTF-8 or UTF-16")
}
