//! The text of one recorded case.

use std::fmt::Write;

use ptx2spv_runner::{Error, Printed};
use serde_json::{Value, json};

use super::images::Pictures;
use super::memory::Objects;
use super::{Folder, Obstacle, arguments};
use crate::images::Reachable;
use crate::launch::KernelLaunch;
use crate::memory::Table;

const HEADING: &str = "# Recorded by `ptx2spv exec --record`.\n";

/// TOML tables, in the order in which they are added.
#[derive(Default)]
pub(super) struct Tables(String);

impl Tables {
    /// Adds `[section.name]`, with the keys of a JSON object that are not null.
    pub(super) fn add(&mut self, section: &str, name: &str, keys: Value) -> Result<(), Obstacle> {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        writeln!(
            self.0,
            "\n[{section}.{}]",
            if is_bare { name.to_owned() } else { toml::Value::from(name).to_string() }
        )?;
        self.add_keys(keys)
    }

    fn add_keys(&mut self, keys: Value) -> Result<(), Obstacle> {
        for (key, value) in
            keys.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            writeln!(self.0, "{key} = {}", toml::Value::try_from(value)?)?;
        }
        Ok(())
    }
}

pub(super) struct Case<'a> {
    folder: &'a Folder,
    launch: &'a KernelLaunch,
    objects: Objects<'a>,
    pictures: Pictures,
    arguments: Vec<Value>,
}

impl<'a> Case<'a> {
    /// Takes all that a launch can reach, as it is before it.
    pub(super) fn before(
        folder: &'a Folder,
        allocations: &'a Table,
        launch: &'a KernelLaunch,
        views: &Reachable,
    ) -> Result<Self, Obstacle> {
        let mut objects = Objects::new(folder, allocations, &launch.function.module)?;
        let pictures = Pictures::take(folder, views, &launch.arguments)?;
        let arguments = arguments::describe(launch, &mut objects, &pictures)?;
        objects.take_reachable()?;
        Ok(Self { folder, launch, objects, pictures, arguments })
    }

    pub(super) fn save(self, name: &str, outcome: &Result<Printed, Error>) -> Result<(), Obstacle> {
        let (KernelLaunch { function, grid, block, cluster, shared, is_cooperative, .. }, folder) =
            (self.launch, self.folder);
        let (printed, fault) = match outcome {
            Ok(printed) => (&printed.text, None),
            Err(Error::Fault(fault)) => (&fault.printed, Some(fault.cause.split(" at ").next())),
            Err(_) => return Err("it did not end".into()),
        };
        let store = |source: &ptx2spv_runner::Source| {
            folder.store("module-", "ptx", source.text.as_bytes())
        };
        let ptx = function.module.code.sources.iter().map(store).collect::<Result<Vec<_>, _>>()?;

        let mut tables = Tables(HEADING.into());
        tables.add_keys(json!({
            "ptx": if let [one] = &ptx[..] { json!(one) } else { json!(ptx) },
            "stdout": (!printed.is_empty()).then(|| Vec::from_iter(printed.lines())),
            "fault": fault,
        }))?;
        let mut expectations = Tables::default();
        self.objects.write(&mut tables, &mut expectations)?;
        self.pictures.write(folder, &mut tables, &mut expectations)?;
        tables.0 += "\n[[launch]]\n";
        tables.add_keys(json!({ "kernel": function.entry.name }))?;
        tables.add_keys(json!({ "grid": grid, "block": block, "cluster": cluster, "shared": (*shared > 0).then_some(shared), "cooperative": is_cooperative.then_some(true) }))?;
        tables.add_keys(json!({ "args": self.arguments }))?;
        // What a kernel has written by the time of its fault is not certain.
        if fault.is_none() {
            tables.0 += &expectations.0;
        }
        Ok(folder.add_case(name, &tables.0)?)
    }
}
