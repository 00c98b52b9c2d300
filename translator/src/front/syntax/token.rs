//! The tokens of PTX. A token is only a kind: its text is a slice of the source.

use logos::{FilterResult, Lexer, Logos};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0b\x0c]+")]
// Comments, old debug information, and the line markers that a C preprocessor leaves.
#[logos(skip(r"(//|@@DWARF|@@dwarf|#[ \t]*(line[ \t]+)?[0-9])[^\n]*", allow_greedy = true))]
pub(crate) enum Token {
    /// An identifier or an opcode.
    #[regex(r"[a-zA-Z_$][a-zA-Z0-9_$]*|%[a-zA-Z0-9_$]+")]
    Word,
    /// A directive, a modifier or a member, with its dot.
    #[regex(r"\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*", priority = 1)]
    Dotted,
    /// An integer or a float in hexadecimal, not yet checked.
    #[regex(r"[0-9][0-9a-zA-Z_]*", priority = 1)]
    Number,
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+", priority = 5)]
    Decimal,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Quoted,
    #[token("/*", skip_comment)]
    OpenComment,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("@")]
    At,
    #[token("=")]
    Assign,
    #[token("?")]
    Question,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("!")]
    Bang,
    #[token("~")]
    Tilde,
    #[token("&")]
    And,
    #[token("|")]
    Or,
    #[token("^")]
    Xor,
    #[token("&&")]
    AndAnd,
    #[token("||")]
    OrOr,
    #[token("<<")]
    ShiftLeft,
    #[token(">>")]
    ShiftRight,
    #[token("<")]
    Less,
    #[token("<=")]
    LessEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterEqual,
    #[token("==")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("...")]
    Ellipsis,
    /// A character that starts no token.
    Stray,
    End,
}

/// Skips a block comment. One that never ends becomes a token, which no rule accepts.
fn skip_comment(lexer: &mut Lexer<'_, Token>) -> FilterResult<(), ()> {
    match lexer.remainder().find("*/") {
        Some(end) => {
            lexer.bump(end + 2);
            FilterResult::Skip
        }
        None => FilterResult::Emit(()),
    }
}

impl Token {
    /// The next token of `lexer`, which may be `Stray` or `End`.
    pub(crate) fn next(lexer: &mut Lexer<'_, Self>) -> Self {
        lexer.next().map_or(Self::End, |token| token.unwrap_or(Self::Stray))
    }
}
