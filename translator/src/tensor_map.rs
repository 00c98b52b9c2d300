//! Tensor maps, which tell `cp.async.bulk.tensor` how a tensor lies in global memory.
//!
//! A map is 128 bytes of data that kernels read as they run. NVIDIA does not publish its layout, so this one
//! is our own: 32 words, in which zeros mean what they do to `tensormap.replace`. It starts with
//! the tensor's address.

/// The bytes of a map.
pub const BYTES: usize = 128;

/// The first word of each field. An address and a stride take two, and a list starts with dimension 0.
pub(crate) const ADDRESS: u32 = 0;
pub(crate) const LAST_DIMENSION: u32 = 2;
pub(crate) const TYPE: u32 = 3;
pub(crate) const SWIZZLE: u32 = 4;
pub(crate) const FILLS_NAN: u32 = 5;
pub(crate) const SIZE: u32 = 6;
pub(crate) const BOX: u32 = 11;
pub(crate) const STRIDES: u32 = 16;
pub(crate) const STEPS: u32 = 24;
pub(crate) const CORNERS: u32 = 29;

/// The types of elements, in the order of their codes for `tensormap.replace`, each with its bytes.
pub const TYPES: [(&str, u32); 13] = [
    ("u8", 1),
    ("u16", 2),
    ("u32", 4),
    ("s32", 4),
    ("u64", 8),
    ("s64", 8),
    ("f16", 2),
    ("f32", 4),
    ("f32.ftz", 4),
    ("f64", 8),
    ("bf16", 2),
    ("tf32", 4),
    ("tf32.ftz", 4),
];

/// The bits of each of the offsets that share the word of an `im2col` map's corner.
pub(crate) fn corner_bits(rank: usize) -> u32 {
    16 / (rank.max(3) as u32 - 2)
}

/// The parameters of `cuTensorMapEncodeTiled`, or of `cuTensorMapEncodeIm2col`. Lists start with the fastest
/// dimension.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorMap {
    /// One of the names in [`TYPES`].
    pub ty: String,
    /// The elements in each of one to five dimensions.
    pub size: Vec<u64>,
    /// The bytes between neighbours in each dimension but the first.
    pub strides: Vec<u64>,
    /// The elements that a copy spans in each dimension. For `im2col`: its channels, and its pixels.
    pub box_size: Vec<u32>,
    /// The step in each dimension. Without any, all are 1.
    pub element_strides: Vec<u32>,
    /// 0, 32, 64 or 128 bytes.
    pub swizzle: u32,
    /// Whether a load gives NaN outside the tensor, not zero.
    pub fills_nan: bool,
    /// For `im2col`, the lower and the upper corner of the pixels' box.
    pub corners: Option<[Vec<i32>; 2]>,
}

impl TensorMap {
    /// Its bytes, for a tensor at `address`. It fails, with the cause, where CUDA's driver would.
    pub fn encode(&self, address: u64) -> Result<[u8; BYTES], String> {
        let code = TYPES.iter().position(|(name, _)| *name == self.ty);
        let code = code.ok_or_else(|| format!("a tensor map has no type `{}`", self.ty))?;
        self.check(address, code)?;
        let (rank, mut words) = (self.size.len(), [0u32; BYTES / 4]);
        let mut put = |first: u32, values: &[u32]| {
            words[first as usize..][..values.len()].copy_from_slice(values)
        };
        let halves = |number: &u64| [*number as u32, (number >> 32) as u32];
        put(ADDRESS, &halves(&address));
        put(
            LAST_DIMENSION,
            &[
                rank as u32 - 1,
                code as u32,
                (self.swizzle / 16).checked_ilog2().unwrap_or(0),
                self.fills_nan.into(),
            ],
        );
        // A coordinate is a signed word, so it cannot tell the largest size from the next.
        put(SIZE, &Vec::from_iter(self.size.iter().map(|&size| size.min(u32::MAX.into()) as u32)));
        put(BOX, &self.box_size);
        put(STRIDES, &Vec::from_iter(self.strides.iter().flat_map(halves)));
        put(STEPS, if self.element_strides.is_empty() { &[1; 5] } else { &self.element_strides });
        let bits = corner_bits(rank);
        let pack = |corner: &Vec<i32>| {
            corner.iter().rfold(0, |word, &offset| word << bits | offset as u32 & ((1 << bits) - 1))
        };
        put(CORNERS, &Vec::from_iter(self.corners.iter().flatten().map(pack)));
        Ok(std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4]))
    }

    fn check(&self, address: u64, code: usize) -> Result<(), String> {
        let (rank, (name, bytes)) = (self.size.len(), TYPES[code]);
        let row_bytes = self.box_size.first().map_or(0, |&side| u64::from(side) * u64::from(bytes));
        let has_box = match (&self.corners, &self.box_size[..]) {
            (None, sides) => {
                sides.len() == rank && sides.iter().all(|side| (1..=256).contains(side))
            }
            (Some(_), sides) => matches!(sides, [1..=256, 1..=1024]),
        };
        let limit = 1 << (corner_bits(rank.min(5)) - 1);
        let is_corner = |corner: &Vec<i32>| {
            rank >= 3
                && corner.len() == rank - 2
                && corner.iter().all(|offset| (-limit..limit).contains(offset))
        };
        let steps = &self.element_strides;
        let rules = [
            ((1..=5).contains(&rank), "a tensor has one to five dimensions"),
            (address.is_multiple_of(16), "a tensor's address is a multiple of 16"),
            (self.size.iter().all(|size| (1..=1 << 32).contains(size)), "a size is from 1 to 2^32"),
            (self.strides.len() + 1 == rank, "each dimension but the first needs a stride"),
            (
                self.strides.iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40),
                "a stride is a multiple of 16 below 2^40",
            ),
            (has_box, "the box needs 1 to 256 elements in each dimension, or up to 1,024 pixels"),
            (
                row_bytes.is_multiple_of(16),
                "the box's first dimension fills a multiple of 16 bytes",
            ),
            (
                [0, rank].contains(&steps.len()) && steps.iter().all(|step| (1..=8).contains(step)),
                "each dimension's element stride is from 1 to 8",
            ),
            ([0, 32, 64, 128].contains(&self.swizzle), "a swizzle has 0, 32, 64 or 128 bytes"),
            (
                self.swizzle == 0 || row_bytes <= self.swizzle.into(),
                "the box's first dimension must fit in the swizzle",
            ),
            (!self.fills_nan || name.contains('f'), "only floats can be filled with NaN"),
            (
                self.corners.iter().flatten().all(is_corner),
                "the corners of the pixels' box do not suit the rank",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }
}
