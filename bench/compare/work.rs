//! Each benchmark's inputs, and its answer as the host computes it.
//!
//! The floats are small whole numbers, so every sum is exact, fused or not.

use fastrand::Rng;

/// Threads in a block.
pub const BLOCK: usize = 256;

/// A launch whose arguments are the inputs, a result that starts as zeros, and one number.
pub struct Work {
    pub inputs: Vec<Vec<u32>>,
    pub number: usize,
    pub blocks: usize,
    pub expected: Vec<u32>,
    /// How far a word of the result may be from the expected one: of floats, in last places.
    pub tolerance: u32,
}

pub type Make = fn(&mut Rng) -> Work;

pub const ALL: [(&str, Make); 9] = [
    ("blend", blend),
    ("transpose", transpose),
    ("filter", filter),
    ("search", search),
    ("scan", scan),
    ("row_max", row_max),
    ("warp_scan", scan),
    ("layer_norm", layer_norm),
    ("matmul", matmul),
];

impl Work {
    /// With a thread for each word of the result.
    fn new(inputs: Vec<Vec<u32>>, number: usize, expected: Vec<u32>) -> Self {
        Self { inputs, number, blocks: expected.len() / BLOCK, expected, tolerance: 0 }
    }

    pub fn accepts(&self, result: &[u32]) -> bool {
        result.len() == self.expected.len()
            && result
                .iter()
                .zip(&self.expected)
                .all(|(got, &wanted)| got.abs_diff(wanted) <= self.tolerance)
    }
}

fn words(rng: &mut Rng, count: usize) -> Vec<u32> {
    (0..count).map(|_| rng.u32(..)).collect()
}

fn floats(rng: &mut Rng, count: usize) -> Vec<u32> {
    (0..count).map(|_| f32::from(rng.u8(..)).to_bits()).collect()
}

fn dot(a: &[u32], b: impl IntoIterator<Item = f32>) -> u32 {
    a.iter().zip(b).map(|(&a, b)| f32::from_bits(a) * b).sum::<f32>().to_bits()
}

fn blend(rng: &mut Rng) -> Work {
    let count = 1 << 22;
    let (a, b) = (floats(rng, count), floats(rng, count));
    let expected = a.iter().zip(&b).map(|(&a, &b)| dot(&[a, b], [0.25, 0.75])).collect();
    Work::new(vec![a, b], count, expected)
}

fn transpose(rng: &mut Rng) -> Work {
    let side = 1 << 10;
    let matrix = words(rng, side * side);
    let expected = (0..side * side).map(|at| matrix[at % side * side + at / side]).collect();
    Work::new(vec![matrix], side, expected)
}

fn filter(rng: &mut Rng) -> Work {
    let (count, tap_count) = (1 << 17, 63);
    let (signal, taps) = (floats(rng, count + tap_count - 1), floats(rng, tap_count));
    let weigh = |window| dot(window, taps.iter().map(|&tap| f32::from_bits(tap)));
    let expected = signal.windows(tap_count).map(weigh).collect();
    Work::new(vec![signal, taps], tap_count, expected)
}

fn search(rng: &mut Rng) -> Work {
    let count = 50_000;
    let (mut sorted, keys) = (words(rng, count), words(rng, 1 << 18));
    sorted.sort_unstable();
    let expected =
        keys.iter().map(|key| sorted.partition_point(|other| other < key) as u32).collect();
    Work::new(vec![sorted, keys], count, expected)
}

fn scan(rng: &mut Rng) -> Work {
    let values = words(rng, 1 << 19);
    let mut sums = values.clone();
    for at in (0..sums.len()).filter(|at| at % BLOCK > 0) {
        sums[at] = sums[at].wrapping_add(sums[at - 1]);
    }
    Work::new(vec![values], BLOCK, sums)
}

fn row_max(rng: &mut Rng) -> Work {
    let (rows, width) = (2048, 2000);
    let values = words(rng, rows * width);
    let expected = values.chunks(width).filter_map(|row| row.iter().copied().max()).collect();
    Work { blocks: rows, ..Work::new(vec![values], width, expected) }
}

fn layer_norm(rng: &mut Rng) -> Work {
    let values: Vec<f32> = (0..1 << 19).map(|_| f32::from(rng.u8(..16))).collect();
    let normalized = |row: &[f32]| -> Vec<u32> {
        let (width, sum) = (BLOCK as f32, row.iter().sum::<f32>());
        let squares: f32 = row.iter().map(|x| x * x).sum();
        row.iter()
            .map(|x| ((width * x - sum) / (width * squares - sum * sum).sqrt()).to_bits())
            .collect()
    };
    let expected = values.chunks(BLOCK).flat_map(normalized).collect();
    // Vulkan rounds neither a quotient nor a root correctly.
    Work {
        tolerance: 8,
        ..Work::new(vec![values.into_iter().map(f32::to_bits).collect()], BLOCK, expected)
    }
}

fn matmul(rng: &mut Rng) -> Work {
    let side = 512;
    let [a, b] = [(); 2].map(|()| words(rng, side * side / 4));
    let [rows, columns] = [&a, &b].map(|words| {
        words.iter().flat_map(|word| word.to_le_bytes()).map(u32::from).collect::<Vec<_>>()
    });
    let element = |at: usize| {
        let (row, column) = (&rows[at / side * side..][..side], &columns[at % side * side..]);
        row.iter().zip(column).map(|(x, y)| x * y).sum()
    };
    // A thread makes 32 elements.
    Work {
        blocks: side * side / 32 / BLOCK,
        ..Work::new(vec![a, b], side, (0..side * side).map(element).collect())
    }
}
