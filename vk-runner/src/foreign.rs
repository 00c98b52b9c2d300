//! Runs a shader that is no translation, so that the benchmarks time both kinds in one way.

use std::time::Duration;

use crate::vulkan::{Descriptor, DescriptorSet, RawBuffer, Residence, Shader};
use crate::{Context, Error, Region, Rows, kernel};

impl Context {
    /// Dispatches a trusted compute shader `runs` times, each on storage buffers that start with
    /// these contents. Gives the times, and leaves the last run's results in `buffers`.
    pub fn time_shader(
        &self,
        spirv: &[u32],
        buffers: &mut [Vec<u32>],
        push_constants: &[u32],
        groups: [u32; 3],
        runs: usize,
    ) -> Result<Vec<Duration>, Error> {
        let allocate = |words: &Vec<u32>| {
            let size = size_of_val(&**words) as u64;
            Ok(RawBuffer::new(self.gpu(), size, Residence::Device)?.span(0, size))
        };
        let storage = buffers.iter().map(allocate).collect::<Result<Vec<_>, Error>>()?;
        let descriptors: Vec<_> = (0..).zip(storage.iter().map(Descriptor::storage)).collect();
        let shader = Shader {
            spirv,
            entry_point: "main",
            bindings: descriptors.iter().map(|(number, one)| (*number, one.kind)).collect(),
            push_constant_bytes: size_of_val(push_constants) as u32,
            constants: Vec::new(),
            full_subgroups: false,
        };
        let set = DescriptorSet::new(&kernel::compile(&self.0.device, &shader)?, descriptors)?;
        self.device().batch(|batch| {
            let mut times = Vec::new();
            for _ in 0..runs {
                for (span, words) in storage.iter().zip(&*buffers) {
                    let bytes = bytemuck::cast_slice(words);
                    batch.write(&Region::of(span.clone()), bytes, Rows::line(span.size))?;
                }
                batch.finish()?;
                let constants = bytemuck::cast_slice(push_constants);
                times.push(batch.commands.time_dispatch(&set, constants, groups, None)?);
            }
            for (span, words) in storage.iter().zip(buffers) {
                let bytes = bytemuck::cast_slice_mut(words);
                batch.read(&Region::of(span.clone()), bytes, Rows::line(span.size))?;
            }
            Ok(times)
        })
    }
}
