//! What can go wrong with an input, where, and how that is shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::Feature;

/// A range of bytes in the sources of a module, counted as if they lay end to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub(crate) fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

/// A problem whose place is not yet turned into a line and column.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub(crate) span: Span,
    pub(crate) problem: Problem,
}

/// Why an input was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The input is not valid.
    #[error("{0}")]
    Invalid(String),
    /// The input is valid, as far as can be told, but cannot be translated.
    #[error("`{what}` is not supported{}", advice.as_ref().map(|advice| format!(": {advice}")).unwrap_or_default())]
    #[non_exhaustive]
    Unsupported {
        /// The instruction, modifier or construct.
        what: String,
        /// What to do about it.
        advice: Option<String>,
    },
    /// The input is past a stated limit.
    #[error("{what} is past the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What is too large.
        what: String,
        /// The most that is accepted.
        limit: u64,
    },
    /// The kernel needs a feature that the target lacks.
    #[error("the kernel needs the Vulkan feature `{0}`, which the device lacks")]
    MissingFeature(Feature),
}

impl Problem {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub(crate) fn unsupported(what: impl Into<String>, advice: Option<&str>) -> Self {
        Self::Unsupported { what: what.into(), advice: advice.map(str::to_owned) }
    }

    pub(crate) fn too_large(what: impl Into<String>, limit: u64) -> Self {
        Self::TooLarge { what: what.into(), limit }
    }

    pub(crate) fn at(self, span: Span) -> Diagnostic {
        Diagnostic { span, problem: self }
    }
}

/// A place in a text file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The line, from 1.
    pub line: u32,
    /// The column, in characters from 1.
    pub column: u32,
    /// How many characters are meant.
    pub width: u32,
    /// The text of the line.
    pub text: String,
}

impl Location {
    /// The place of the bytes `span` in `text`. Of a span that runs over lines, the first is taken.
    pub fn in_text(text: &str, span: Range<usize>) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let end = text.floor_char_boundary(span.end.min(line_start + line.len())).max(start);
        Self {
            line: text[..line_start].matches('\n').count() as u32 + 1,
            column: text[line_start..start].chars().count() as u32 + 1,
            width: (text[start..end].chars().count() as u32).max(1),
            text: line.to_owned(),
        }
    }

    /// A message about this place: `file:line:column: severity: message`, then the line, with
    /// carets under the place.
    pub fn render(&self, file: &str, severity: Severity, message: impl fmt::Display) -> String {
        let Self { line, column, .. } = self;
        let heading = printable(&format!("{file}:{line}:{column}: {severity}: {message}"));
        format!("{heading}\n{self}")
    }
}

/// Shows the line, cut to the part that matters if it is long, and carets under the place.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_COLUMNS: usize = 160;
        // The renderer cuts by columns, which some characters do not take up, and it would show all
        // of a wide place. So it is given no more than this many characters on each side.
        const NEARBY: usize = 2 * SHOWN_COLUMNS;

        let before = (self.column as usize).saturating_sub(1);
        let first = before.min(NEARBY);
        let nearby: String = self.text.chars().skip(before - first).take(first + NEARBY).collect();
        let text = printable(&nearby);
        let byte = |character| text.char_indices().nth(character).map_or(text.len(), |(at, _)| at);
        let span = byte(first)..byte(first + (self.width as usize).min(SHOWN_COLUMNS / 2));
        let snippet = Snippet::source(&text)
            .line_start(self.line as usize)
            .annotation(AnnotationKind::Primary.span(span));
        let shown = Renderer::plain()
            .term_width(SHOWN_COLUMNS)
            .render(&[Group::with_level(Level::ERROR).element(snippet)]);
        // The first row is an empty margin, which would only part the line from its heading.
        f.write_str(shown.split_once('\n').map_or(&shown, |(_, rows)| rows))
    }
}

/// Control characters in an input would act on the terminal that shows it.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t' && c != '\n', "\u{fffd}")
}

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The work cannot go on.
    Error,
    /// The work goes on, but the user should know.
    Warning,
    /// More about the message before.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// Something doubtful in an input that is accepted all the same. It displays as
/// `file:line:column: warning: message`, then the source line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The name of the input.
    pub file: String,
    /// The place in it.
    pub location: Location,
    /// What is doubtful.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location.render(&self.file, Severity::Warning, &self.message))
    }
}

/// The kind of an [`Error`], for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is not valid PTX, or holds none.
    InvalidPtx,
    /// The input may be valid, but uses something that cannot be translated.
    Unsupported,
    /// The input is past a stated limit.
    TooLarge,
    /// The kernel needs a feature that the target lacks.
    MissingFeature,
    /// The module has no kernel of the name that was asked for.
    NotFound,
}

/// A refusal. It displays as `file:line:column: error: cause`, then the source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(String, Option<Location>, Problem)>);

impl Error {
    pub(crate) fn new(file: &str, location: Option<Location>, problem: Problem) -> Self {
        Self(Box::new((file.to_owned(), location, problem)))
    }

    /// The name of the input.
    pub fn file(&self) -> &str {
        &self.0.0
    }

    /// The place in it, if one is to blame.
    pub fn location(&self) -> Option<&Location> {
        self.0.1.as_ref()
    }

    /// The cause.
    pub fn problem(&self) -> &Problem {
        &self.0.2
    }

    /// The kind of the cause.
    pub fn kind(&self) -> ErrorKind {
        match self.problem() {
            // Callers match a wrong name as `Invalid`, so only its words can tell it apart.
            Problem::Invalid(message) if message.starts_with("there is no kernel `") => {
                ErrorKind::NotFound
            }
            Problem::Invalid(_) => ErrorKind::InvalidPtx,
            Problem::Unsupported { .. } => ErrorKind::Unsupported,
            Problem::TooLarge { .. } => ErrorKind::TooLarge,
            Problem::MissingFeature(_) => ErrorKind::MissingFeature,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, problem) = (self.file(), self.problem());
        match self.location() {
            None => write!(f, "{file}: error: {problem}"),
            Some(location) => f.write_str(&location.render(file, Severity::Error, problem)),
        }
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::{Location, Severity};

    fn shown(text: &str, piece: &str) -> String {
        let start = text.find(piece).unwrap();
        Location::in_text(text, start..start + piece.len()).render("f", Severity::Note, "here")
    }

    #[test]
    fn carets_stand_under_the_place_whatever_comes_before() {
        assert_eq!(shown("a\r\n\tb cd\r\n", "cd"), "f:2:4: note: here\n2 |     b cd\n  |       ^^");
        assert_eq!(shown("漢 x", "x"), "f:1:3: note: here\n1 | 漢 x\n  |    ^");
        assert_eq!(shown("a [\n]", "[\n]"), "f:1:3: note: here\n1 | a [\n  |   ^");
    }

    #[test]
    fn a_place_may_be_the_end_of_the_text() {
        assert_eq!(Location::in_text("ab", 2..9).to_string(), "1 | ab\n  |   ^");
        assert_eq!(Location::in_text("ab\n", 3..3).to_string(), "2 |\n  | ^");
    }

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        let message =
            Location::in_text("\x1b[2J\u{9b}\r x", 8..9).render("\x07", Severity::Error, '\0');
        assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
    }

    #[test]
    fn long_lines_and_long_places_are_cut() {
        for filler in ["a", "é", "漢", "\t", "\u{301}"].map(|filler| filler.repeat(100_000)) {
            let text = format!("{filler}<{filler}>{filler}");
            for piece in ["<", &format!("<{filler}>")] {
                let message = shown(&text, piece);
                assert!(message.contains('<') && message.contains('^'), "{message:.300}");
                assert!(message.len() < 4000, "{} bytes: {message:.300}", message.len());
            }
        }
    }
}
