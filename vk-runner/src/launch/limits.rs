//! The grids and blocks that a launch may have.

use crate::{Error, Launch};

/// CUDA's limit, on which the translator relies.
const MAX_BLOCK_THREADS: u64 = 1024;

/// CUDA's other limits, past which a launch still runs here.
const MAX_GRID: [u32; 3] = [(1 << 31) - 1, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_SHARED_BYTES: u32 = 227 << 10;

impl Launch {
    /// What an NVIDIA GPU would refuse about this launch, though it runs here.
    pub fn warnings(&self) -> Vec<String> {
        let extents = [("grid", self.grid, MAX_GRID), ("block", self.block, MAX_BLOCK)];
        let sides = extents.into_iter().flat_map(|(what, sides, limits)| {
            (0..3).map(move |axis| {
                (
                    format!("the {what}'s size in {}", ["x", "y", "z"][axis]),
                    sides[axis],
                    limits[axis],
                )
            })
        });
        let shared =
            ("the size of dynamic shared memory".to_owned(), self.shared, MAX_SHARED_BYTES);
        let past = sides.chain([shared]).filter(|(_, given, limit)| given > limit);
        past.map(|(what, given, limit)| format!("{what} is {given}, past CUDA's limit of {limit}"))
            .collect()
    }

    pub(super) fn threads(&self) -> u64 {
        self.block.iter().fold(1, |threads, &side| threads.saturating_mul(side.into()))
    }

    /// The threads of the whole grid.
    pub(super) fn all_threads(&self) -> u64 {
        self.grid.iter().fold(self.threads(), |threads, &side| threads.saturating_mul(side.into()))
    }

    pub(super) fn cluster_sides(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    /// Takes the kernel's `.reqnctapercluster`, if it has one, and checks the cluster.
    pub(super) fn settle_cluster(&mut self, required: Option<[u32; 3]>) -> Result<(), Error> {
        self.cluster = self.cluster.or(required);
        let (cluster, grid) = (self.cluster_sides(), self.grid);
        let cause = match required {
            Some(required) if required != cluster => {
                format!("its `.reqnctapercluster` is {required:?}, but the cluster is {cluster:?}")
            }
            _ if (0..3).any(|axis| !grid[axis].is_multiple_of(cluster[axis])) => {
                format!("the cluster {cluster:?} does not divide the grid {grid:?}")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid_launch(&self.kernel, cause))
    }

    pub(super) fn check_extent(&self) -> Result<(), Error> {
        if self.grid.contains(&0) || self.block.contains(&0) {
            Err(Error::invalid_launch(
                &self.kernel,
                "the grid and the block must be at least 1 on each axis",
            ))
        } else if self.threads() > MAX_BLOCK_THREADS {
            Err(Error::invalid_launch(
                &self.kernel,
                format!("a block has at most {MAX_BLOCK_THREADS} threads, not {}", self.threads()),
            ))
        } else {
            Ok(())
        }
    }
}
