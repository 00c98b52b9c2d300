//! A case file's TOML, read so that every complaint can point at its line.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use ptx2spv_translator::{Location, Severity};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::failure::{Exit, Failure, nearest};

/// A case file.
#[derive(Debug)]
pub struct CaseText {
    pub path: PathBuf,
    pub text: String,
}

impl CaseText {
    /// Parses the file, and gives its top-level table to `read`.
    pub fn parse<T>(
        self: &Rc<Self>,
        read: impl FnOnce(Node) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let table = DeTable::parse(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // Word processors put in spaces, quotes and minus signs that look like the plain ones.
            let blamed = span.start..self.text.ceil_char_boundary(span.end.max(span.start + 1));
            let look_alike =
                self.text.get(blamed).and_then(|text| text.chars().find(|c| !c.is_ascii()));
            let hint =
                look_alike.map(|c| format!(" (`{c}` here is U+{:04X}, not ASCII)", u32::from(c)));
            Place { file: self.clone(), span }
                .error(error.message().to_owned() + &hint.unwrap_or_default())
        })?;
        read(Node { file: self, value: &Spanned::new(0..0, DeValue::Table(table.into_inner())) })
    }

    /// A path that the case gives relative to itself, perhaps with Windows' separators.
    pub fn beside(&self, path: &str) -> PathBuf {
        let folder = self.path.parent().unwrap_or(&self.path);
        let as_written = folder.join(path);
        if as_written.exists() { as_written } else { folder.join(path.replace('\\', "/")) }
    }
}

/// A range of bytes in a case file.
#[derive(Clone, Debug)]
pub struct Place {
    file: Rc<CaseText>,
    pub span: Range<usize>,
}

impl Place {
    /// A failure that points here.
    pub fn error(&self, cause: impl Display) -> Failure {
        Failure { exit: Exit::BadInput, message: self.render(Severity::Error, cause) }
    }

    /// Prints a warning that points here.
    pub fn warn(&self, message: impl Display) {
        say!("{}", self.render(Severity::Warning, message));
    }

    pub fn render(&self, severity: Severity, message: impl Display) -> String {
        let location = Location::in_text(&self.file.text, self.span.clone());
        location.render(&self.file.path.to_string_lossy(), severity, message)
    }

    /// A failure for a name that is none of the `known` ones, with the nearest of those.
    pub fn unknown<'a>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Failure {
        self.error(format!("there is no {what} `{name}`{}", nearest(name, known)))
    }
}

/// A TOML value.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    file: &'a Rc<CaseText>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn place(self) -> Place {
        Place { file: self.file.clone(), span: self.value.span() }
    }

    pub fn error(self, cause: impl Display) -> Failure {
        self.place().error(cause)
    }

    pub fn expected(self, what: &str) -> Failure {
        self.error(format!("expected {what}, not this {}", self.value().type_str()))
    }

    pub fn string(self) -> Result<&'a str, Failure> {
        self.value().as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn boolean(self) -> Result<bool, Failure> {
        self.value().as_bool().ok_or_else(|| self.expected("`true` or `false`"))
    }

    pub fn path(self) -> Result<PathBuf, Failure> {
        self.string().map(|path| self.file.beside(path))
    }

    /// The item of `choices` that this string names.
    pub fn choice<T: Copy>(self, what: &str, choices: &[(&str, T)]) -> Result<T, Failure> {
        let name = self.string()?;
        let found = choices.iter().find(|(known, _)| *known == name).map(|&(_, choice)| choice);
        found.ok_or_else(|| {
            self.place().unknown(what, name, choices.iter().map(|&(known, _)| known))
        })
    }

    pub fn integer<T: TryFrom<i128>>(self) -> Result<T, Failure> {
        let integer = self.value().as_integer().ok_or_else(|| self.expected("an integer"))?;
        let wide = i128::from_str_radix(integer.as_str(), integer.radix()).ok();
        wide.and_then(|wide| wide.try_into().ok())
            .ok_or_else(|| self.error(format!("{integer} is out of range")))
    }

    pub fn float(self) -> Result<f64, Failure> {
        match self.value() {
            DeValue::Float(float) => float.as_str().parse().map_err(|error| self.error(error)),
            DeValue::Integer(_) => Ok(self.integer::<i128>()? as f64),
            _ => Err(self.expected("a number")),
        }
    }

    pub fn list(self) -> Result<Vec<Self>, Failure> {
        let items = self.value().as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().map(|value| Self { value, ..self }).collect())
    }

    /// The items of a list, or else this value alone.
    pub fn one_or_more(self) -> Vec<Self> {
        if self.value().is_array() { self.list().unwrap_or_default() } else { vec![self] }
    }

    /// A table's keys, each with its place and its value, in the file's order.
    pub fn entries(self) -> Result<Vec<(&'a str, Place, Self)>, Failure> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table"))?;
        let place = |span| Place { file: self.file.clone(), span };
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| (&**key.get_ref(), place(key.span()), Self { value, ..self }))
            .collect();
        entries.sort_by_key(|(_, place, _)| place.span.start);
        Ok(entries)
    }

    /// Checks that this is a table with no keys but the `known` ones.
    pub fn table(self, known: &[&str]) -> Result<Self, Failure> {
        match self.entries()?.into_iter().find(|(key, ..)| !known.contains(key)) {
            Some((key, place, _)) => Err(place.unknown("key", key, known.iter().copied())),
            None => Ok(self),
        }
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.value().get(key).map(|value| Self { value, ..self })
    }

    pub fn require(self, key: &str) -> Result<Self, Failure> {
        self.get(key).ok_or_else(|| self.error(format!("the key `{key}` is missing")))
    }

    /// The value of `key` as `read` gives it, or the default if the key is absent.
    pub fn or_default<T: Default>(
        self,
        key: &str,
        read: impl FnOnce(Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.get(key).map_or_else(|| Ok(T::default()), read)
    }

    /// The items of the list under `key`, if there is one, as `read` gives them.
    pub fn each<T>(
        self,
        key: &str,
        read: impl FnMut(Self) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        self.or_default(key, Self::list)?.into_iter().map(read).collect()
    }
}
