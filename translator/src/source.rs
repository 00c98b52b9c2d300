//! PTX text, and the way from a byte position back to a file and line.

use crate::error::{Diagnostic, Error, Location, Span, Warning};
use crate::manifest::status::Site;

/// The text of one translation unit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// The name that messages give it.
    pub name: String,
    /// The PTX.
    pub text: String,
    /// The number that messages give the first line of `text`.
    pub first_line: u32,
    /// What the user should know about how the text was recovered.
    pub warnings: Vec<String>,
}

impl Source {
    /// A unit of plain PTX.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), first_line: 1, warnings: Vec::new() }
    }
}

/// The sources of a module, laid end to end so that a position is one number.
#[derive(Debug, Default)]
pub(crate) struct SourceMap {
    files: Vec<File>,
}

#[derive(Debug)]
struct File {
    source: Source,
    start: u32,
    line_starts: Vec<u32>,
}

impl File {
    fn line_index(&self, position: u32) -> usize {
        self.line_starts.partition_point(|&start| start <= position - self.start) - 1
    }
}

impl SourceMap {
    /// The position at which the next source will start.
    pub(crate) fn end(&self) -> u32 {
        self.files.last().map_or(0, |last| last.start + last.source.text.len() as u32 + 1)
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.source.text)
    }

    /// Adds a source, and gives the position of its first byte.
    pub(crate) fn add(&mut self, source: Source) -> u32 {
        let start = self.end();
        let breaks = source.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        self.files.push(File { source, start, line_starts });
        start
    }

    fn file_at(&self, position: u32) -> &File {
        &self.files[self.files.partition_point(|file| file.start <= position) - 1]
    }

    /// The file's name and the line, from 1.
    pub(crate) fn line(&self, position: u32) -> (&str, u32) {
        let file = self.file_at(position);
        (&file.source.name, file.source.first_line.saturating_add(file.line_index(position) as u32))
    }

    pub(crate) fn locate(&self, span: Span) -> (&str, Location) {
        let file = self.file_at(span.start);
        let (name, line) = self.line(span.start);
        let line_start = file.line_starts[file.line_index(span.start)];
        let in_line = |position: u32| position.saturating_sub(file.start + line_start) as usize;
        let rest = &file.source.text[line_start as usize..];
        (name, Location { line, ..Location::in_text(rest, in_line(span.start)..in_line(span.end)) })
    }

    /// The place of the instruction at a site. The site itself has its line without the
    /// indentation, and perhaps cut short, so carets cannot be placed from it alone.
    pub(crate) fn locate_site(&self, site: &Site) -> Option<Location> {
        self.files.iter().filter(|file| file.source.name == site.file).find_map(|file| {
            let index = site.line.checked_sub(file.source.first_line)?;
            let start = *file.line_starts.get(index as usize)? as usize;
            let text = file.source.text[start..].lines().next()?;
            let from_site = text.chars().skip(site.column.checked_sub(1)? as usize);
            let width = from_site.take_while(|&c| c.is_alphanumeric() || "._:".contains(c)).count();
            // The units of one container can have the same name.
            text.trim_start().starts_with(&site.text).then(|| Location {
                line: site.line,
                column: site.column,
                width: width.max(1) as u32,
                text: text.to_owned(),
            })
        })
    }

    pub(crate) fn warning(&self, span: Span, message: impl Into<String>) -> Warning {
        let (name, location) = self.locate(span);
        Warning { file: name.to_owned(), location, message: message.into() }
    }

    pub(crate) fn error(&self, diagnostic: Diagnostic) -> Error {
        let (name, location) = self.locate(diagnostic.span);
        Error::new(name, Some(location), diagnostic.problem)
    }
}

#[cfg(test)]
mod tests {
    use super::{Source, SourceMap, Span};

    #[test]
    fn a_warning_points_into_its_own_file() {
        let mut map = SourceMap::default();
        map.add(Source::new("first.ptx", "ret;\n"));
        let start = map.add(Source { first_line: 9, ..Source::new("second.ptx", "ret;\n exit;") });
        let warning = map.warning(Span { start: start + 6, end: start + 10 }, "it is doubtful");
        let expected = "second.ptx:10:2: warning: it is doubtful\n10 |  exit;\n   |  ^^^^";
        assert_eq!(warning.to_string(), expected);
    }
}
