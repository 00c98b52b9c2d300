//! Texels, from the host's copies of a launch's images.

use super::code::Step;
use super::lanes::{Mask, each};
use super::warp::Turn;
use crate::ir::image::TexelOp;
use crate::ir::numbers::on_host;
use crate::ir::{Op, Ty};

/// The little-endian elements of `size` bytes that `bytes` holds.
fn elements(bytes: &[u8], size: usize) -> impl Iterator<Item = u64> {
    bytes
        .chunks(size)
        .map(|element| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

fn fill(bytes: &mut [u8], size: usize, values: impl Iterator<Item = u64>) {
    for (element, bits) in bytes.chunks_mut(size).zip(values) {
        element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
    }
}

impl Turn<'_, '_> {
    pub(super) fn texel(&mut self, step: &Step, op: TexelOp, number: u32, mask: Mask) {
        let texels = self.run.code.images[number as usize].texels;
        let (axes, coordinates) = (texels.geometry.axes(), texels.geometry.coordinates());
        let launch = &mut self.run.launch;
        let image = &mut launch.texels[launch.images[number as usize]];
        let (size, layers) = (image.size, image.layers);
        let extent = |axis: usize, level: u64| {
            u64::from(if axis < axes { (size[axis] >> level.min(31)).max(1) } else { layers })
        };
        for lane in each(mask) {
            let args: Vec<u64> = step
                .args
                .iter()
                .map(|&arg| self.warp.registers[arg as usize].lanes[lane])
                .collect();
            let mut results = vec![0; step.results.len()];
            match op {
                TexelOp::Size(0) => results.fill(size[0].into()),
                TexelOp::Size(axis) => results.fill(extent(axis.into(), 0)),
                TexelOp::Levels => results.fill(image.levels.len() as u64),
                _ => {
                    let (place, rest) = args.split_at(coordinates);
                    let level = if op == TexelOp::Fetch { rest[0] } else { 0 };
                    let index = (0..coordinates).rfold(0u64, |index, axis| {
                        index.wrapping_mul(extent(axis, level)).wrapping_add(place[axis])
                    });
                    let bytes =
                        image.levels.get_mut(level as usize).map_or(&mut [][..], Vec::as_mut_slice);
                    let texel = bytes
                        .chunks_exact_mut(texels.bytes() as usize)
                        .nth(index as usize)
                        .unwrap_or_default();
                    results
                        .iter_mut()
                        .zip(elements(texel, 4))
                        .for_each(|(result, word)| *result = word);
                    match op {
                        TexelOp::Write => fill(texel, 4, rest.iter().copied()),
                        TexelOp::Reduce(combine) => {
                            let old = elements(texel, 4).next().unwrap_or(0);
                            fill(
                                texel,
                                4,
                                [on_host(combine.scalar(), Ty::B32, [old, rest[0], 0])].into_iter(),
                            );
                        }
                        _ => {}
                    }
                }
            }
            for (&register, bits) in step.results.iter().zip(results) {
                self.warp.registers[register as usize].set_lane(lane, bits, None);
            }
        }
        image.is_changed |= op.writes();
        self.run.changes += u64::from(op.writes());
    }

    /// An access to a surface that the kernel sees as a buffer.
    pub(super) fn packed_texels(&mut self, step: &Step, op: Op, number: u32, lane: usize) {
        let (access, launch) = (op.access().expect("it is an access"), &mut self.run.launch);
        let image = &mut launch.texels[launch.images[number as usize]];
        let args: Vec<u64> =
            step.args.iter().map(|&arg| self.warp.registers[arg as usize].lanes[lane]).collect();
        let (start, size) = (args[0] as usize, usize::from(access.bytes));
        let bytes =
            image.levels[0].get_mut(start..start + access.size() as usize).unwrap_or_default();
        let old: Vec<u64> = elements(bytes, size).collect();
        for (part, &bits) in old.iter().enumerate() {
            self.warp.registers[step.result(part)].set_lane(lane, bits, None);
        }
        match op {
            Op::Atomic(_, kind) => {
                fill(bytes, size, old.iter().map(|&old| kind.on_host(access, old, &args[1..])))
            }
            _ => fill(bytes, size, args[1..].iter().copied()),
        }
        image.is_changed |= args.len() > 1;
    }
}
