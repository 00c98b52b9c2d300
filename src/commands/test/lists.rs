//! Makes and changes the lists of a case file, and loses none of the comments in them.

use toml_edit::{Array, Item, RawString, Value};

const LINE_WIDTH: usize = 100;

/// The value that this program has written as `text`.
pub(super) fn parse(text: &str) -> Value {
    text.parse().expect("elements and quoted lines are TOML")
}

/// JSON's strings are TOML's too, but for one control character.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// A list of these items, in rows that fit a line.
pub(super) fn new(items: impl Iterator<Item = String>) -> Value {
    let mut rows: Vec<String> = Vec::new();
    for item in items {
        match rows
            .last_mut()
            .filter(|row| "values = [], ".len() + row.len() + item.len() <= LINE_WIDTH)
        {
            Some(row) => *row += &format!(", {item}"),
            None => rows.push(item),
        }
    }
    if rows.len() <= 1 {
        parse(&format!("[{}]", rows.concat()))
    } else {
        parse(&format!("[\n    {},\n]", rows.join(",\n    ")))
    }
}

/// Replaces a value, and keeps the space and comments around it.
pub(super) fn replace(old: &mut Item, mut new: Value) {
    if let Some(old) = old.as_value() {
        *new.decor_mut() = old.decor().clone();
    }
    *old = new.into();
}

/// Puts each of `kept` in the place of the list's item of that number, drops the items that have
/// nothing there, and appends `added`.
pub(super) fn edit(list: &mut Item, kept: Vec<Option<Value>>, added: Vec<String>) {
    let old = list.as_array().cloned().unwrap_or_default();
    let raw = |text: Option<&RawString>| text.and_then(RawString::as_str).unwrap_or("").to_owned();
    let around = |item: &Value| [raw(item.decor().prefix()), raw(item.decor().suffix())];
    let mut trailing = raw(Some(old.trailing()));
    let has_comments =
        old.iter().flat_map(around).chain([trailing.clone()]).any(|text| text.contains('#'));
    let keeps_length = added.is_empty() && kept.iter().flatten().count() == old.len();
    if !has_comments && !keeps_length {
        let kept = kept.into_iter().flatten().map(|item| item.decorated("", "").to_string());
        return replace(list, new(kept.chain(added)));
    }

    // A comment belongs to the text before or after an item. Where the item goes, it moves on to
    // the next.
    let (mut edited, mut orphans) = (Array::new(), String::new());
    let mut kept = kept.into_iter();
    for [before, after] in old.iter().map(around) {
        match kept.next().flatten() {
            Some(item) => {
                edited.push_formatted(item.decorated(std::mem::take(&mut orphans) + &before, after))
            }
            None => orphans.extend([before, after].into_iter().filter(|text| text.contains('#'))),
        }
    }
    trailing.insert_str(0, &orphans);
    for item in added {
        let before = std::mem::replace(&mut trailing, "\n".into());
        let before = before.trim_end().to_owned() + "\n    ";
        edited.push_formatted(parse(&item).decorated(before, ""));
    }
    edited.set_trailing_comma(old.trailing_comma() && !edited.is_empty());
    edited.set_trailing(trailing);
    replace(list, edited.into());
}
