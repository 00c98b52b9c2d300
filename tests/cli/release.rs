//! What release 1 stored must still open, and its loaders must still open what is written now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ptx2spv_translator::{Manifest, Target};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{Folder, ROOT, Ran, command_in};

fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let all = WalkDir::new(Path::new(ROOT).join(folder)).sort_by_file_name().into_iter();
    let paths = all.map(|entry| entry.unwrap().into_path());
    let found: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    assert!(!found.is_empty());
    found
}

fn json_files(folder: impl AsRef<Path>) -> impl Iterator<Item = (PathBuf, Value)> {
    files(folder, "json").into_iter().map(|path| {
        let json = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        (path, json)
    })
}

/// Whether `new` has all that `old` has. It may have more keys.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

/// Adds a key to each table that can have another.
fn add_keys(place: &str, json: &mut Value) {
    match json {
        Value::Object(table) => {
            table.iter_mut().for_each(|(key, value)| add_keys(&format!(".{key}"), value));
            if !TAGGED.contains(&place) {
                table.insert("added_later".into(), json!({ "kind": "new" }));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| add_keys(place, item)),
        _ => {}
    }
}

#[test]
fn its_manifests_open_whole_with_or_without_added_keys() {
    for (path, mut stored) in json_files("tests/release/manifests") {
        let open = |json: &Value| -> Manifest {
            serde_json::from_value(json.clone()).unwrap_or_else(|error| panic!("{path:?}: {error}"))
        };
        let manifest = open(&stored);
        assert!(holds(&json!(manifest), &stored), "{path:?} became {:#}", json!(manifest));
        add_keys("", &mut stored);
        assert_eq!(open(&stored), manifest);
    }
}

#[test]
fn its_targets_open_whole_and_without_a_warning() {
    for (path, devices) in json_files("tests/release/targets") {
        let stored = &devices[0]["target"];
        let target: Target = serde_json::from_value(stored.clone()).unwrap();
        assert!(holds(&json!(target), stored), "{path:?} became {:#}", json!(target));

        let folder = Folder::with_saxpy();
        folder.write("devices.json", devices.to_string());
        let ran = folder.run("translate saxpy.ptx --target devices.json").exits(0);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        let manifest: Value = serde_json::from_str(&folder.text("saxpy.json")).unwrap();
        assert!(holds(&manifest["assumptions"]["faults"], &stored["faults"]));
    }
}

#[test]
fn its_cases_pass() {
    let count = files("tests/release/cases", "toml").len();
    let ran = Ran::of(&mut command_in(ROOT, "test tests/release/cases --timeout 120"));
    let ran = ran.exits(0).prints(&format!("{count} passed"));
    assert!(!ran.stdout.contains("it expects nothing"), "{}", ran.stdout);
}

/// What a loader of version 1 knows, as the stored manifests show it. A place is a path of keys,
/// with the `kind` of each table that has one: `.bindings:pointer.writable`.
#[derive(Default)]
struct Version1 {
    /// The keys of the tables at each place.
    keys: BTreeMap<String, BTreeSet<String>>,
    /// The JSON types of the values at each place.
    types: BTreeMap<String, BTreeSet<&'static str>>,
}

/// Release 1's own reader refuses a key that it does not know in these tables.
const CLOSED: [&str; 4] = [".faults", ".arithmetic", ".arithmetic.f32", ".arithmetic.f64"];
/// A table here has one key, which is its kind.
const TAGGED: [&str; 3] = [".slot", ".object", ".view"];

fn place_and_type(parent: &str, json: &Value) -> (String, &'static str) {
    let kind = json.get("kind").and_then(Value::as_str).map(|kind| format!(":{kind}"));
    let ty = match json {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "table",
    };
    (format!("{parent}{}", kind.unwrap_or_default()), ty)
}

/// The items of a list share its place, but for a texture, which is a pair of different tables.
fn items<'a>(place: &'a str, json: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
    json.as_array().into_iter().flatten().enumerate().map(move |(index, item)| {
        (if place.ends_with(".texture") { format!("{place}.{index}") } else { place.into() }, item)
    })
}

impl Version1 {
    fn learn(&mut self, parent: &str, json: &Value) {
        let (place, ty) = place_and_type(parent, json);
        self.types.entry(place.clone()).or_default().insert(ty);
        items(&place, json).for_each(|(place, item)| self.learn(&place, item));
        for (key, value) in json.as_object().into_iter().flatten() {
            self.keys.entry(place.clone()).or_default().insert(key.clone());
            self.learn(&format!("{place}.{key}"), value);
        }
    }

    /// The first thing in `json` that such a loader would trip on.
    fn check(&self, parent: &str, json: &Value) -> Result<(), String> {
        let (place, ty) = place_and_type(parent, json);
        if !self.types.get(&place).is_some_and(|types| types.contains(ty)) {
            return Err(format!("version 1 has no {ty} at {place}"));
        }
        items(&place, json).try_for_each(|(place, item)| self.check(&place, item))?;
        let Some(table) = json.as_object() else { return Ok(()) };
        let known = &self.keys[&place];
        let is_among = |ends: &[&str]| ends.iter().any(|end| place.ends_with(end));
        if let Some(lost) = known.iter().find(|&key| !table.contains_key(key) && !is_among(&TAGGED))
        {
            return Err(format!("{place} lacks `{lost}`"));
        }
        table.iter().try_for_each(|(key, value)| match known.contains(key) {
            true => self.check(&format!("{place}.{key}"), value),
            false if is_among(&CLOSED) || is_among(&TAGGED) => {
                Err(format!("{place} cannot gain `{key}`"))
            }
            false => Ok(()),
        })
    }

    fn new() -> Self {
        let mut version = Self::default();
        json_files("tests/release/manifests").for_each(|(_, stored)| version.learn("", &stored));
        version
    }
}

#[test]
fn its_loaders_can_open_what_translate_writes_by_default() {
    let folder = Folder::new();
    for (number, ptx) in files("corpus", "ptx").iter().enumerate() {
        // Some files have no kernel, or need another file. They leave nothing to check.
        Ran::of(command_in(folder.path(""), &format!("translate -o {number}")).arg(ptx));
    }
    let version = Version1::new();
    let (_, devices) = json_files("tests/release/targets").next().unwrap();
    let known_features = devices[0]["target"]["features"].as_array().unwrap();
    let mut count = 0;
    for (path, manifest) in json_files(folder.path("")) {
        assert_eq!(
            (&manifest["version"], version.check("", &manifest)),
            (&json!(1), Ok(())),
            "{path:?}"
        );
        for feature in manifest["features"].as_array().unwrap() {
            assert!(known_features.contains(feature), "{path:?} needs {feature}");
        }
        count += 1;
    }
    assert!(count > 100, "only {count} kernels were translated");
}

#[test]
fn the_model_of_its_loaders_refuses_what_they_refuse() {
    let version = Version1::new();
    let (_, stored) = json_files("tests/release/manifests").next().unwrap();
    let with = |table: &str, key: &str, value: Value| {
        let mut manifest = stored.clone();
        manifest.pointer_mut(table).unwrap()[key] = value;
        version.check("", &manifest)
    };
    assert_eq!(with("/memory", "new", json!(1)), Ok(()));
    assert!(with("/assumptions/faults", "new", json!(false)).is_err());
    assert!(with("/bindings/0", "kind", json!("new")).is_err());
    assert!(with("/memory", "scratch_bytes", Value::Null).is_err());
    assert!(with("", "memory", json!({})).is_err());
}
