//! A launch under [`Checks`](crate::Checks), which the host runs on the device's memory.

use std::ops::Range;
use std::time::Instant;

use ptx2spv_translator::Manifest;
use ptx2spv_translator::check::{self, Interpreter, Outcome};

use super::{Plan, Prepared, Printed, grid};
use crate::heaps::Place;
use crate::status::{self, RECORD_BYTES};
use crate::{Batch, Error, Module, Region, Rows};

/// The context's allocations, by a module's pointers.
struct DeviceMemory<'a> {
    module: &'a Module,
    batch: &'a mut Batch,
    deadline: Option<Instant>,
    /// Why the launch cannot go on.
    failure: Option<Error>,
}

impl DeviceMemory<'_> {
    fn place(&self, pointer: u64) -> Option<Place> {
        self.module.context.heaps().find(self.module.pointers.widen(pointer)).cloned()
    }

    /// Copies so many bytes at `pointer`, and gives their 64-bit addresses.
    fn copy(
        &mut self,
        pointer: u64,
        bytes: usize,
        copy: impl FnOnce(&mut Batch, &Region, Rows) -> Result<(), Error>,
    ) -> Range<u64> {
        let (address, bytes) = (self.module.pointers.widen(pointer), bytes as u64);
        let place = self.place(pointer).expect("nothing is freed during a launch");
        let region = Region::of(place.span.part(address - place.address, bytes));
        let failure = copy(self.batch, &region, Rows::line(bytes)).err();
        self.failure = self.failure.take().or(failure);
        address..address + bytes
    }
}

impl check::Memory for DeviceMemory<'_> {
    fn allocation(&self, pointer: u64) -> Option<Range<u64>> {
        let place = self.place(pointer)?;
        let start = self.module.pointers.narrow(place.address).ok()?;
        Some(start..start + place.span.size)
    }

    fn name(&self, pointer: u64) -> String {
        self.place(pointer).map_or_else(|| "global memory".into(), |place| place.describe())
    }

    fn read(&mut self, pointer: u64, bytes: &mut [u8]) -> Vec<Range<u64>> {
        let range =
            self.copy(pointer, bytes.len(), |batch, region, rows| batch.read(region, bytes, rows));
        let unwritten = self.module.context.heaps().unwritten_within(range.clone());
        unwritten
            .into_iter()
            .map(|part| pointer + (part.start - range.start)..pointer + (part.end - range.start))
            .collect()
    }

    fn write(&mut self, pointer: u64, bytes: &[u8]) {
        let range =
            self.copy(pointer, bytes.len(), |batch, region, rows| batch.write(region, bytes, rows));
        self.module.context.heaps().note_written(range);
    }

    fn should_stop(&mut self) -> bool {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.failure.get_or_insert(Error::TimedOut);
        } else if self.batch.commands.gpu.is_interrupted() {
            self.failure.get_or_insert(Error::Interrupted);
        }
        self.failure.is_some()
    }
}

impl Prepared {
    pub(super) fn interpret(&self, batch: &mut Batch, plan: &Plan) -> Result<Printed, Error> {
        if grid::blocks(self.launch.grid) > Interpreter::MAX_BLOCKS {
            return Err(self
                .launch
                .invalid(format!("the checks take at most {} blocks", Interpreter::MAX_BLOCKS)));
        }
        let (module, interpreter) =
            (&self.module, self.function.interpreter(&self.module, &plan.shape)?);
        if let Some(workspace) = &self.workspace {
            batch.fill(&workspace.region(0, Rows::line(workspace.size()))?, &[0])?;
        }
        batch.finish()?;
        // A pointer that the module cannot have is reported here, and then taken for granted.
        plan.kernel
            .manifest
            .hidden_inputs
            .iter()
            .try_for_each(|input| self.hidden(plan, input.kind).map(drop))?;
        let mut copies = self.images.copy_to_host(batch, interpreter.images())?;
        let launch = check::Launch {
            grid: self.launch.grid,
            arguments: &self.arguments.located(interpreter.dynamic_shared_offset()),
            hidden: &|kind| self.hidden(plan, kind).unwrap_or(0),
            images: copies.indices.clone(),
            texels: &mut copies.texels,
            record_bytes: RECORD_BYTES as u32,
        };
        let mut memory = DeviceMemory { module, batch, deadline: self.deadline(), failure: None };
        let Outcome { words, status, findings } =
            module.program.parsed().interpret(&interpreter, launch, &mut memory);
        memory.failure.map_or(Ok(()), Err)?;
        copies.copy_back(batch)?;
        batch.finish()?;

        let mut manifest: Manifest = plan.kernel.manifest.clone();
        manifest.status = status;
        match status::read(&words, module, &manifest)
            .map_err(|error| self.with_advice(error, &manifest))
        {
            Ok(printed) => Ok(Printed { findings, ..printed }),
            Err(Error::Fault(mut fault)) => {
                fault.findings = findings;
                Err(Error::Fault(fault))
            }
            Err(error) => Err(error),
        }
    }
}
