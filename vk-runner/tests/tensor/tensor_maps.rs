//! Tensor copies. One kernel serves every seeded map of its rank, since a map is data.

use fastrand::Rng;
use ptx2spv_translator::tensor_map::TensorMap;

use crate::descriptor::swizzled;
use crate::kernel::{AWAIT_GATE, Kernel, OPEN_GATE, assert_same, registers, stage, unstage};
use crate::matrix::words;

const ROOM: usize = 16 << 10;
const MAPS: usize = 12;

/// A map, and one copy by it.
#[derive(Debug)]
struct Copy {
    map: TensorMap,
    bytes: usize,
    start: Vec<i64>,
    /// What `im2col` adds to each pixel.
    offsets: Vec<i64>,
}

impl Copy {
    fn tiled(
        rng: &mut Rng,
        rank: usize,
        (ty, bytes): (&str, usize),
        may_start_outside: bool,
    ) -> Self {
        let mut map = TensorMap::default();
        (map.ty, map.swizzle) = (ty.into(), [0, 32, 64, 128][rng.usize(..4)]);
        let row = if map.swizzle == 0 { 16 * rng.usize(1..6) } else { map.swizzle as usize };
        map.box_size = vec![(row / bytes) as u32];
        map.box_size.extend((1..rank).map(|_| rng.u32(1..if rank > 3 { 4 } else { 12 })));
        map.size = map.box_size.iter().map(|&side| rng.u64(1..2 * u64::from(side) + 2)).collect();
        map.element_strides =
            (0..rank).map(|axis| if axis == 0 { 1 } else { rng.u32(1..3) }).collect();
        let mut stride = bytes as u64;
        for size in &map.size[..rank - 1] {
            stride = (stride * size).next_multiple_of(16) + 16 * rng.u64(..2);
            map.strides.push(stride);
        }
        let least = if may_start_outside { -1 } else { 0 };
        let mut start: Vec<i64> =
            map.size.iter().map(|&size| rng.i64(least..=size as i64 / 2)).collect();
        // A row starts at a multiple of 16 bytes.
        start[0] = start[0].div_euclid(16 / bytes as i64) * (16 / bytes as i64);
        Self { map, bytes, start, offsets: Vec::new() }
    }

    fn im2col(rng: &mut Rng, rank: usize) -> Self {
        let mut copy = Self::tiled(rng, rank, ("u16", 2), false);
        let corners =
            [(-1, 0), (0, 1)].map(|(low, high)| (2..rank).map(|_| rng.i32(low..=high)).collect());
        copy.map.box_size = vec![copy.map.box_size[0], rng.u32(1..40)];
        copy.map.element_strides[rank - 1] = 1;
        copy.map.corners = Some(corners);
        copy.offsets = (2..rank).map(|_| rng.i64(0..2)).collect();
        copy
    }

    fn tensor_bytes(&self) -> usize {
        let last = self.map.strides.last().map_or(self.bytes, |&stride| stride as usize);
        (last * self.map.size[self.start.len() - 1] as usize).next_multiple_of(16)
    }

    /// The coordinates of the box's rows, in their order in shared memory, without those along a row.
    fn rows(&self) -> Vec<Vec<i64>> {
        let (map, rank) = (&self.map, self.start.len());
        let step = |axis: usize| i64::from(map.element_strides[axis]);
        let Some([lower, upper]) = &map.corners else {
            return (1..rank).fold(vec![Vec::new()], |inner, axis| {
                let along = (0..i64::from(map.box_size[axis])).step_by(step(axis) as usize);
                let extended = |at| {
                    inner
                        .iter()
                        .map(move |row: &Vec<i64>| [&row[..], &[self.start[axis] + at]].concat())
                };
                along.flat_map(extended).collect()
            });
        };
        let mut pixel = self.start[1..].to_vec();
        let next = |_| {
            let row = pixel
                .iter()
                .zip(self.offsets.iter().chain(&[0]))
                .map(|(at, offset)| at + offset)
                .collect();
            for axis in 1..rank {
                pixel[axis - 1] += step(axis);
                if axis == rank - 1
                    || pixel[axis - 1] < map.size[axis] as i64 + i64::from(upper[axis - 1])
                {
                    break;
                }
                pixel[axis - 1] = lower[axis - 1].into();
            }
            row
        };
        (0..map.box_size[1]).map(next).collect()
    }

    /// Each element's address in shared memory, and in the tensor if it is inside.
    fn elements(&self) -> Vec<(usize, Option<usize>)> {
        let (map, columns) = (&self.map, i64::from(self.map.box_size[0]));
        let strides = [&[self.bytes as u64], &map.strides[..]].concat();
        let whole = |row: Vec<i64>| {
            (0..columns).map(move |column| [&[self.start[0] + column], &row[..]].concat())
        };
        let locate = |(number, place): (usize, Vec<i64>)| {
            let offset = |axis: usize| {
                u64::try_from(place[axis])
                    .ok()
                    .filter(|&at| at < map.size[axis])
                    .map(|at| (at * strides[axis]) as usize)
            };
            (
                swizzled(number * self.bytes, map.swizzle as usize),
                (0..place.len()).map(offset).sum(),
            )
        };
        self.rows().into_iter().flat_map(whole).enumerate().map(locate).collect()
    }
}

/// Runs `instruction` for each copy. `apply` takes an element's bytes in shared memory and in the tensor.
fn check(
    rng: &mut Rng,
    instruction: &str,
    copies: &[Copy],
    apply: impl Fn(&mut [u8], Option<&mut [u8]>),
) {
    let operands =
        String::from_iter((0..9).map(|i| format!("ld.global.b32 %e{i}, [%pe+{}];", 4 * i)));
    let offsets = String::from_iter((0..3).map(|i| format!("cvt.u16.u32 %h{i}, %e{};", 5 + i)));
    let wait = match instruction.contains("mbarrier") {
        true => {
            format!("@%first mbarrier.arrive.expect_tx.shared.b64 _, [gate], %e8; {AWAIT_GATE}")
        }
        false => "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0;".into(),
    };
    let body = format!(
        "{OPEN_GATE} {} {operands} {offsets} @%first {instruction} {wait} {}",
        stage(ROOM),
        unstage(ROOM)
    );
    let kernel = Kernel { target: "sm_90a", shared: ROOM, body: &body, ..Kernel::WARP };
    let modules = kernel.modules();
    for (copy, (context, module)) in
        copies.iter().flat_map(|copy| modules.iter().map(move |one| (copy, one)))
    {
        let [mut tensor, mut image] =
            [copy.tensor_bytes(), ROOM].map(|bytes| Vec::from_iter((0..bytes).map(|_| rng.u8(..))));
        let (elements, mut numbers) = (copy.elements(), copy.start.clone());
        numbers.resize(5, 0);
        numbers.extend(&copy.offsets);
        numbers.resize(8, 0);
        numbers.push((elements.len() * copy.bytes) as i64);
        let buffer = |bytes: &[u8]| context.buffer(bytes).unwrap();
        let [a, b, d, e] = [&tensor, &image, &image, &words(numbers.iter().map(|&n| n as u32))]
            .map(|bytes| buffer(bytes));
        kernel.launch(module, [&a, &b, &buffer(&copy.map.encode(a.address()).unwrap()), &d, &e]);
        for (shared, global) in elements {
            apply(
                &mut image[shared..][..copy.bytes],
                global.map(|at| &mut tensor[at..][..copy.bytes]),
            );
        }
        assert_same(&a.read().unwrap(), &tensor, &format!("the tensor of {copy:?}"));
        assert_same(&d.read().unwrap(), &image, &format!("the box of {copy:?}"));
    }
}

fn of_any_type(rng: &mut Rng, rank: usize, may_start_outside: bool) -> Vec<Copy> {
    let types = [("u8", 1), ("f16", 2), ("f32", 4), ("u64", 8)];
    (0..MAPS).map(|number| Copy::tiled(rng, rank, types[number % 4], may_start_outside)).collect()
}

fn load(shared: &mut [u8], global: Option<&mut [u8]>) {
    match global {
        Some(global) => shared.copy_from_slice(global),
        None => shared.fill(0),
    }
}

const LOAD: &str = "shared::cluster.global.mbarrier::complete_tx::bytes";

#[test]
fn loads_of_each_rank() {
    let mut rng = Rng::with_seed(11);
    for rank in 1..=5 {
        let instruction = format!(
            "cp.async.bulk.tensor.{rank}d.{LOAD} [%room], [%pc, {}], [gate];",
            registers("e", rank)
        );
        let copies = of_any_type(&mut rng, rank, true);
        check(&mut rng, &instruction, &copies, load);
    }
}

#[test]
fn loads_of_pixels() {
    let mut rng = Rng::with_seed(12);
    for rank in 3..=5 {
        let (start, offsets) = (registers("e", rank), registers("h", rank - 2));
        let instruction = format!(
            "cp.async.bulk.tensor.{rank}d.im2col.{LOAD} [%room], [%pc, {start}], [gate], {offsets};"
        );
        let copies = Vec::from_iter((0..MAPS).map(|_| Copy::im2col(&mut rng, rank)));
        check(&mut rng, &instruction, &copies, load);
    }
}

#[test]
fn stores_of_each_rank() {
    let mut rng = Rng::with_seed(13);
    for rank in 1..=5 {
        let instruction = format!(
            "cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [%pc, {}], [%room];",
            registers("e", rank)
        );
        let copies = of_any_type(&mut rng, rank, false);
        check(&mut rng, &instruction, &copies, |shared, global| {
            global.into_iter().for_each(|global| global.copy_from_slice(shared))
        });
    }
}

#[test]
fn reductions() {
    let mut rng = Rng::with_seed(14);
    type Combine = fn(u32, u32) -> u32;
    let operations: [(&str, &str, Combine); 4] = [
        ("add", "u32", u32::wrapping_add),
        ("min", "s32", |x, y| (x as i32).min(y as i32) as u32),
        ("xor", "u32", |x, y| x ^ y),
        ("inc", "u32", |x, y| if x >= y { 0 } else { x + 1 }),
    ];
    for (name, ty, combine) in operations {
        let instruction = format!(
            "cp.reduce.async.bulk.tensor.2d.global.shared::cta.{name}.bulk_group [%pc, {{%e0, %e1}}], [%room];"
        );
        let copies = Vec::from_iter((0..3).map(|_| Copy::tiled(&mut rng, 2, (ty, 4), false)));
        let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
        check(&mut rng, &instruction, &copies, |shared, global| {
            if let Some(global) = global {
                global.copy_from_slice(&combine(word(global), word(shared)).to_le_bytes());
            }
        });
    }
}
