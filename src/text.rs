//! Text from users and from other servers, on its way to a log or a terminal.

use std::fmt::Write;

/// Writes controls and invisible characters, such as U+202E, which reverses a line, as `\u{202e}`.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for it in text.chars() {
        match is_printable(it) {
            true => out.push(it),
            false => out.extend(it.escape_default()),
        }
    }
    out
}

/// The same for JSON, in its own escapes, so that a parser reads the values that it did before.
pub fn printable_json(json: String) -> String {
    // JSON has escaped the controls below a space, and those that remain lay it out.
    let is_kept = |it: char| it < '\u{7f}' || is_printable(it);
    if json.chars().all(is_kept) {
        return json;
    }
    let mut out = String::with_capacity(json.len());
    for it in json.chars() {
        if is_kept(it) {
            out.push(it);
        } else {
            for unit in it.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        }
    }
    out
}

/// The start of what another server said, to be quoted in a message.
pub fn excerpt(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 300;
    let start = bytes.get(..MAX_BYTES).unwrap_or(bytes);
    String::from_utf8_lossy(start).trim().to_owned()
}

fn is_printable(it: char) -> bool {
    // `escape_debug` knows what Unicode prints. It spares a combining mark only after a letter.
    matches!(it, ' '..='~') || String::from_iter(['a', it]).escape_debug().nth(1) == Some(it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_in_any_script_is_kept_and_what_steers_a_terminal_is_not() {
        for text in ["a \"b\" 'c' \\d", "e\u{301} हिन्दी עברית 日本語 🔥"] {
            assert_eq!(printable(text), text);
        }
        assert_eq!(
            printable("\n\u{1b}\u{7f}\u{85}\u{200b}\u{2028}\u{202e}\u{2066}"),
            r"\n\u{1b}\u{7f}\u{85}\u{200b}\u{2028}\u{202e}\u{2066}"
        );
    }
}
