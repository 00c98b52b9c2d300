//! The stages import in one direction only.

use std::path::Path;

/// Each may use those before it.
const LAYERS: [&str; 16] = [
    "limits",
    "images",
    "tensor_map",
    "target",
    "options",
    "manifest",
    "error",
    "source",
    "ir",
    "front",
    "analysis",
    "passes",
    "back",
    "check",
    "pipeline",
    "module",
];

fn sources(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => {
            let paths = entries.map(|entry| entry.unwrap().path());
            paths
                .filter(|path| !path.ends_with("tests.rs"))
                .flat_map(|path| sources(&path))
                .collect()
        }
        Err(_) => vec![std::fs::read_to_string(path.with_extension("rs")).unwrap()],
    }
}

#[test]
fn no_stage_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (index, layer) in LAYERS.iter().enumerate() {
        let later = LAYERS[index + 1..].iter().copied();
        // These two are also reached through the crate's own exports.
        let exported = [("back", "Translation"), ("module", "Module")]
            .into_iter()
            .filter(|(home, _)| LAYERS[index + 1..].contains(home));
        let later: Vec<&str> = later.chain(exported.map(|(_, name)| name)).collect();
        for text in sources(&root.join(layer)) {
            for rest in text.split("crate::").skip(1) {
                let path = if rest.starts_with('{') {
                    rest.split('}').next()
                } else {
                    rest.split([':', ';', ' ', '(']).next()
                };
                let mut names = path.unwrap().split(['{', ',', ' ', '\n', ':']);
                assert_eq!(names.find(|name| later.contains(name)), None, "in {layer}");
            }
        }
    }
}
