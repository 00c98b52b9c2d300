//! Splits a grid into dispatches that the device can take.

/// A box of blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub(super) base: [u32; 3],
    pub(super) extent: [u32; 3],
}

/// The largest extent within `limits` that has no more than `max_blocks` blocks. It grows along
/// an axis only once it spans the earlier ones, so blocks start in the order of their numbers.
pub(super) fn largest_extent(grid: [u32; 3], limits: [u32; 3], max_blocks: u64) -> [u32; 3] {
    let mut room = max_blocks;
    [0, 1, 2].map(|axis| {
        let side = room.min(grid[axis].min(limits[axis]).into());
        room = if side == u64::from(grid[axis]) { room / side } else { 1 };
        side as u32
    })
}

pub(super) fn blocks(extent: [u32; 3]) -> u64 {
    extent.iter().fold(1, |blocks, &side| blocks.saturating_mul(side.into()))
}

/// From blocks to clusters.
pub(super) fn over(sides: [u32; 3], cluster: [u32; 3]) -> [u32; 3] {
    [0, 1, 2].map(|axis| sides[axis] / cluster[axis])
}

pub(super) fn times(sides: [u32; 3], cluster: [u32; 3]) -> [u32; 3] {
    [0, 1, 2].map(|axis| sides[axis] * cluster[axis])
}

/// Hands out a grid piece by piece, in the order of its blocks.
pub(super) struct Pieces {
    grid: [u32; 3],
    limits: [u32; 3],
    next: [u32; 3],
}

impl Pieces {
    pub(super) fn new(grid: [u32; 3], limits: [u32; 3]) -> Self {
        Self { grid, limits, next: [0; 3] }
    }

    pub(super) fn take(&mut self, max_blocks: u64) -> Option<Piece> {
        let base = Some(self.next).filter(|base| base[2] < self.grid[2])?;
        // A piece that starts inside a row or a slice ends with it.
        let rest = [0, 1, 2].map(|axis| match base[..axis].iter().all(|&start| start == 0) {
            true => self.grid[axis] - base[axis],
            false => 1,
        });
        let extent = largest_extent(rest, self.limits, max_blocks);
        let last = [0, 1, 2].map(|axis| base[axis] + extent[axis] - 1);
        self.next = match last {
            [x, y, z] if x + 1 < self.grid[0] => [x + 1, y, z],
            [_, y, z] if y + 1 < self.grid[1] => [0, y + 1, z],
            [.., z] => [0, 0, z + 1],
        };
        Some(Piece { base, extent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_block_once_and_in_order() {
        let grid = [5, 4, 3];
        for (limits, sizes) in [
            ([9; 3], [100; 2]),
            ([2; 3], [100; 2]),
            ([9, 3, 9], [100; 2]),
            ([9; 3], [11; 2]),
            ([9; 3], [1; 2]),
            ([9; 3], [3, 40]),
        ] {
            let (mut numbers, mut pieces) = (Vec::new(), Pieces::new(grid, limits));
            for max_blocks in sizes.into_iter().cycle() {
                let Some(Piece { base: [x, y, z], extent }) = pieces.take(max_blocks) else {
                    break;
                };
                assert!((0..3).all(|axis| extent[axis] <= limits[axis]));
                assert!(u64::from(extent.iter().product::<u32>()) <= max_blocks);
                let rows =
                    (z..z + extent[2]).flat_map(|z| (y..y + extent[1]).map(move |y| z * 4 + y));
                numbers.extend(rows.flat_map(|row| (x..x + extent[0]).map(move |x| row * 5 + x)));
            }
            assert_eq!(numbers, Vec::from_iter(0..60));
        }
    }

    #[test]
    fn a_grid_that_fits_is_one_piece() {
        assert_eq!(largest_extent([5, 4, 3], [9; 3], u64::MAX), [5, 4, 3]);
    }
}
