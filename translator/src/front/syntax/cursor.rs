//! The parser's place among the tokens, and the steps that every rule takes.

use logos::{Lexer, Logos};

use super::ast::{Name, Unit};
use super::token::Token;
use crate::error::{Diagnostic, Problem, Span};
use crate::limits;

pub(super) type Parsed<T> = Result<T, Diagnostic>;

/// The most characters of a token that a message repeats.
const QUOTED_CHARACTERS: usize = 60;

const INLINE_ASSEMBLY: &str = " inline asm";

pub(super) struct Parser<'a> {
    lexer: Lexer<'a, Token>,
    base: u32,
    /// The token that is next to be taken.
    pub(super) token: Token,
    /// The span of the token that was taken last.
    pub(super) previous: Span,
    depth: u64,
    /// Whether the next token lies between the comments that compilers put round inline assembly.
    pub(super) is_in_inline_assembly: bool,
    pub(super) branch_targets: u64,
    /// What has been parsed so far.
    pub(super) unit: Unit,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, base: u32) -> Self {
        let mut lexer = Token::lexer(text);
        let token = Token::next(&mut lexer);
        let previous = Span { start: base, end: base };
        let unit = Unit::default();
        Self {
            lexer,
            base,
            token,
            previous,
            depth: 0,
            is_in_inline_assembly: false,
            branch_targets: 0,
            unit,
        }
    }

    pub(super) fn text(&self) -> &'a str {
        self.lexer.slice()
    }

    pub(super) fn span(&self) -> Span {
        let range = self.lexer.span();
        Span { start: self.base + range.start as u32, end: self.base + range.end as u32 }
    }

    /// From `start` to the last token taken.
    pub(super) fn since(&self, start: Span) -> Span {
        start.to(self.previous)
    }

    /// Takes the token, and gives its text.
    pub(super) fn advance(&mut self) -> &'a str {
        let text = self.text();
        self.previous = self.span();
        let end = self.lexer.span().end;
        self.token = Token::next(&mut self.lexer);
        let gap = self.lexer.source().get(end..self.lexer.span().start).unwrap_or_default();
        if gap.len() > INLINE_ASSEMBLY.len()
            && let Some((before, _)) = gap.rsplit_once(INLINE_ASSEMBLY)
        {
            self.is_in_inline_assembly = before.ends_with("// begin");
        }
        text
    }

    /// The token after the next one, and its text.
    pub(super) fn peek(&self) -> (Token, &'a str) {
        let mut lexer = self.lexer.clone();
        (Token::next(&mut lexer), lexer.slice())
    }

    pub(super) fn eat(&mut self, token: Token) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    /// Takes the token if its text is `text`.
    pub(super) fn eat_text(&mut self, text: &str) -> bool {
        self.text() == text && self.eat(self.token)
    }

    pub(super) fn expect(&mut self, token: Token, wanted: &str) -> Parsed<&'a str> {
        if self.token == token { Ok(self.advance()) } else { Err(self.expected(wanted)) }
    }

    /// Whether a line break comes before the next token.
    pub(super) fn starts_line(&self) -> bool {
        let gap = (self.previous.end - self.base) as usize..self.lexer.span().start;
        self.lexer.source().get(gap).is_some_and(|gap| gap.contains('\n'))
    }

    /// Takes a `;`. Where it is missing at the end of a line, that line is the one to blame.
    pub(super) fn semicolon(&mut self) -> Parsed<()> {
        if self.eat(Token::Semicolon) {
            return Ok(());
        }
        if self.starts_line() {
            let end = Span { start: self.previous.end, end: self.previous.end };
            return Err(Problem::invalid("expected `;` at the end of the statement").at(end));
        }
        Err(self.expected("`;`"))
    }

    pub(super) fn name(&mut self, wanted: &str) -> Parsed<Name> {
        let text = self.expect(Token::Word, wanted)?.into();
        Ok(Name { text, span: self.previous })
    }

    /// Takes a `Dotted` token.
    pub(super) fn dotted(&mut self) -> Name {
        let text = self.advance()[1..].into();
        Name { text, span: self.previous }
    }

    /// One or more items with commas between them.
    pub(super) fn separated<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::with_capacity(4);
        loop {
            items.push(item(self)?);
            if !self.eat(Token::Comma) {
                return Ok(items);
            }
        }
    }

    /// Takes an opening bracket, any number of items, and `close`.
    pub(super) fn enclosed<T>(
        &mut self,
        close: Token,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.advance();
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.nested(|parser| parser.separated(item))?;
        let wanted = match close {
            Token::CloseParen => "`,` or `)`",
            Token::CloseBracket => "`,` or `]`",
            _ => "`,` or `}`",
        };
        self.expect(close, wanted)?;
        Ok(items)
    }

    /// Runs a rule that may come back to its caller.
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == limits::EXPRESSION_DEPTH {
            let problem = Problem::too_large("the depth of nesting", limits::EXPRESSION_DEPTH);
            return Err(problem.at(self.span()));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Skips to just past the `close` that matches the next token, which must be `open`.
    pub(super) fn skip_balanced(&mut self, open: Token, close: Token, wanted: &str) -> Parsed<()> {
        self.expect(open, wanted)?;
        let opening = self.previous;
        let mut depth = 1_usize;
        while depth > 0 {
            match self.token {
                Token::End | Token::OpenComment => {
                    return Err(
                        Problem::invalid(format!("this {wanted} is never closed")).at(opening)
                    );
                }
                token if token == open => depth += 1,
                token if token == close => depth -= 1,
                _ => {}
            }
            self.advance();
        }
        Ok(())
    }

    /// The error for a next token that is not what the rule wants.
    #[cold]
    pub(super) fn expected(&self, wanted: &str) -> Diagnostic {
        let rest = self.lexer.source().get(self.lexer.span().start..).unwrap_or_default();
        let found = match (self.token, rest.chars().next()) {
            (Token::End, _) | (_, None) => {
                return Problem::invalid(format!("expected {wanted}, but the file ends here"))
                    .at(self.previous);
            }
            (Token::OpenComment, _) => "a comment that is never closed".to_owned(),
            (Token::Stray, Some('"')) => "a string that is never closed".to_owned(),
            (Token::Stray, Some('#')) => {
                "a line for the C preprocessor; run `cpp` first".to_owned()
            }
            (Token::Stray, Some(stray)) if !stray.is_ascii_graphic() => {
                format!("the character U+{:04X}", u32::from(stray))
            }
            _ if rest.starts_with("<<<<<<<") => "the marker of a merge conflict".to_owned(),
            _ => format!("`{:.QUOTED_CHARACTERS$}`", self.text()),
        };
        Problem::invalid(format!("expected {wanted}, found {found}")).at(self.span())
    }
}
