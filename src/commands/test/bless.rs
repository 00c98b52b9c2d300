//! Records results in a case file. Only the values change: its comments and layout stay.

use toml_edit::{DocumentMut, Item, Table, Value};

use super::lists::{self, quoted};
use crate::array::Array;
use crate::case::Case;
use crate::execute::Outcome;
use crate::failure::Failure;
use crate::{compare, files, npy};

/// A new expectation with more elements than this goes in a file.
const MOST_INLINE_ELEMENTS: usize = 64;

/// Records what differs, or everything if the case expects nothing. Says whether there was any.
pub(super) fn record(case: &Case, outcome: &Outcome) -> Result<bool, Failure> {
    let (path, text) = (&case.file.path, &case.file.text);
    let mut document: DocumentMut =
        text.replace("\r\n", "\n").parse().map_err(|error| Failure::file(path, error))?;
    let mut arrays = Arrays { case, files: Vec::new() };
    let has_changed = if case.expects_anything() {
        correct(&mut document, outcome, &mut arrays)
    } else {
        add(&mut document, outcome, &mut arrays)
    };
    if !has_changed {
        return Ok(false);
    }
    // Reading put this character for bytes that it could not decode, so writing would lose them.
    if text.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(&files::read(path)?).is_err() {
        return Err(Failure::file(
            path,
            "save it as UTF-8 first, or some of its text would be lost",
        ));
    }
    for (name, array) in arrays.files {
        npy::write(&case.file.beside(&name), array)?;
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    files::write(path, document.to_string().replace('\n', line_end))?;
    Ok(true)
}

/// The results that go in files beside the case.
struct Arrays<'a> {
    case: &'a Case,
    files: Vec<(String, &'a Array)>,
}

impl<'a> Arrays<'a> {
    /// The `file` for a result. It gets a name of its own, since the old one may be an input too.
    fn add(&mut self, name: &str, result: &'a Array) -> Value {
        let stem = self.case.file.path.file_stem().unwrap_or_default().to_string_lossy();
        let file = format!("{}.expected.npy", files::safe_stem(&format!("{stem}.{name}")));
        self.files.push((file.clone(), result));
        file.into()
    }
}

fn correct<'a>(document: &mut DocumentMut, outcome: &'a Outcome, arrays: &mut Arrays<'a>) -> bool {
    let (case, mut has_changed) = (arrays.case, false);
    for expectation in &case.expectations {
        let (name, result) =
            (&case.memory.objects[expectation.object].name, &outcome.results[expectation.object]);
        if matches!(compare::elements(name, result, expectation), Ok(None)) {
            continue;
        }
        has_changed = true;
        let key = if expectation.in_file { "file" } else { "values" };
        let old = &mut document["expect"][name][key];
        if expectation.in_file {
            lists::replace(old, arrays.add(name, result));
            continue;
        }
        // An element that is right keeps its spelling.
        let mut wanted = expectation.wanted.iter().flat_map(Array::bits);
        let mut got = result.bits();
        let mut kept = Vec::new();
        for (old, bits) in old.as_array().into_iter().flatten().zip(got.by_ref()) {
            let is_right = wanted.next() == Some(bits);
            kept.push(Some(if is_right {
                old.clone()
            } else {
                lists::parse(&result.ty.show(bits))
            }));
        }
        let added = got.map(|bits| result.ty.show(bits)).collect();
        lists::edit(old, kept, added);
    }
    if let Some((wanted, _)) = &case.stdout
        && compare::lines(&outcome.printed, wanted).is_some()
    {
        has_changed = true;
        let mut lines = sorted_lines(outcome);
        let old = &mut document["stdout"];
        let keep = |old: &Value| {
            let at = lines.binary_search(&old.as_str()?).ok()?;
            lines.remove(at);
            Some(old.clone())
        };
        let kept = old.as_array().into_iter().flatten().map(keep).collect();
        lists::edit(old, kept, lines.into_iter().map(quoted).collect());
    }
    has_changed
}

/// Expects the printed lines, and each object that the launches changed.
fn add<'a>(document: &mut DocumentMut, outcome: &'a Outcome, arrays: &mut Arrays<'a>) -> bool {
    let (case, mut has_changed) = (arrays.case, !outcome.printed.is_empty());
    if has_changed {
        document["stdout"] = lists::new(sorted_lines(outcome).into_iter().map(quoted)).into();
    }
    let holds_addresses =
        |number| case.memory.pointers.iter().any(|&(holder, ..)| holder == number);
    let objects = case.memory.objects.iter().zip(&outcome.results).enumerate();
    for (_, (object, result)) in objects
        .filter(|&(number, (object, result))| object.initial != *result && !holds_addresses(number))
    {
        has_changed = true;
        let mut table = Table::new();
        table.set_position(Some(isize::MAX));
        if result.len() > MOST_INLINE_ELEMENTS {
            table["file"] = arrays.add(&object.name, result).into();
        } else {
            table["values"] = lists::new(result.bits().map(|bits| result.ty.show(bits))).into();
        }
        let expect = document.entry("expect").or_insert_with(|| {
            let mut without_heading = Table::new();
            without_heading.set_implicit(true);
            without_heading.into()
        });
        // What is written as `expect = {}` can hold no table that has a heading.
        expect[&object.name] =
            if expect.is_table() { table.into() } else { Item::from(table.into_inline_table()) };
    }
    has_changed
}

fn sorted_lines(outcome: &Outcome) -> Vec<&str> {
    let mut lines: Vec<&str> = outcome.printed.lines().collect();
    lines.sort_unstable();
    lines
}
