//! Text as editors save it, and PTX among other text.

use std::borrow::Cow;

use logos::Logos;

use crate::front::syntax::token::Token;

/// Whether `bytes` are text in some encoding: they have no NUL, but for padding at their end.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let is_padding = |rest: &[u8]| rest.iter().all(|byte| b"\0\x1a\r\n".contains(byte));
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || is_ascii_utf16(bytes, u16::from_le_bytes)
        || is_ascii_utf16(bytes, u16::from_be_bytes)
        || memchr::memchr(0, bytes).is_none_or(|nul| is_padding(&bytes[nul..]))
}

/// Reads UTF-8 or UTF-16, with or without a byte-order mark, and with any kind of line break.
pub(super) fn decode(bytes: &[u8]) -> String {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest),
        _ if is_ascii_utf16(bytes, u16::from_le_bytes) => utf16(bytes, u16::from_le_bytes),
        _ if is_ascii_utf16(bytes, u16::from_be_bytes) => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes),
    };
    // A C string's terminator and padding, or the end-of-file mark of DOS.
    let content = text.trim_end_matches(['\0', '\x1a', '\r', '\n']).len();
    let end = text[content..].find(['\0', '\x1a']).map_or(text.len(), |at| content + at);
    let text = &text[..end];
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

fn units(bytes: &[u8], read: fn([u8; 2]) -> u16) -> impl Iterator<Item = u16> {
    bytes.chunks_exact(2).map(move |pair| read([pair[0], pair[1]]))
}

fn is_ascii_utf16(bytes: &[u8], read: fn([u8; 2]) -> u16) -> bool {
    const SAMPLE: usize = 8;
    units(bytes, read).take(SAMPLE).filter(|unit| (1..0x80).contains(unit)).count() == SAMPLE
}

fn utf16(bytes: &[u8], read: fn([u8; 2]) -> u16) -> Cow<'_, str> {
    char::decode_utf16(units(bytes, read))
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}

/// Whether the first token is a directive, as in PTX with nothing but comments before it.
pub(super) fn starts_with_directive(text: &str) -> bool {
    let mut lexer = Token::lexer(text);
    Token::next(&mut lexer) == Token::Dotted
        && matches!(lexer.slice(), ".version" | ".target" | ".visible" | ".entry" | ".func")
}

/// The positions of each `.version` that starts a line or a C string, and has a number.
pub(super) fn versions(bytes: &[u8]) -> impl Iterator<Item = usize> {
    const VERSION: &str = ".version";
    let is_not_blank = |byte: &&u8| !matches!(byte, b' ' | b'\t');
    memchr::memmem::find_iter(bytes, VERSION).filter(move |&at| {
        let before = bytes[..at].iter().rev().find(is_not_blank);
        let after = bytes[at + VERSION.len()..].iter().find(is_not_blank);
        matches!(before, None | Some(b'\n' | b'\0')) && after.is_some_and(u8::is_ascii_digit)
    })
}

pub(super) fn line_breaks(bytes: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', bytes).count() as u32
}

/// The architecture that the header of `text` names: `sm_90a`.
pub(super) fn target(text: &str) -> Option<&str> {
    let mut lexer = Token::lexer(text);
    let mut words = std::iter::from_fn(|| lexer.next().map(|_| lexer.slice()));
    words.by_ref().take(3).find(|&word| word == ".target")?;
    words.take(8).find(|word| crate::front::syntax::arch_number(word).is_some())
}

/// How much of `text` is PTX, where other bytes follow it with no terminator: it ends with the
/// last item after which no directive comes.
pub(super) fn length_of_ptx(text: &str) -> usize {
    let mut lexer = Token::lexer(text);
    let mut depth = 0_usize;
    let mut item_end = None;
    loop {
        let token = Token::next(&mut lexer);
        match (item_end.take(), token) {
            (_, Token::End | Token::OpenComment) => return text.len(),
            (None, _) | (_, Token::Dotted | Token::Semicolon | Token::Comma) => {}
            (Some(end), _) => return end,
        }
        match token {
            Token::OpenBrace => depth += 1,
            Token::CloseBrace => depth = depth.saturating_sub(1),
            Token::Dotted if depth == 0 && lexer.slice() == ".file" => {
                lexer.bump(lexer.remainder().find('\n').unwrap_or(0));
                item_end = Some(lexer.span().end);
            }
            _ => {}
        }
        if depth == 0 && matches!(token, Token::CloseBrace | Token::Semicolon) {
            item_end = Some(lexer.span().end);
        }
    }
}

impl crate::Source {
    /// The architecture that the unit's `.target` names: `sm_90a`.
    pub fn architecture(&self) -> Option<&str> {
        target(&self.text)
    }
}
