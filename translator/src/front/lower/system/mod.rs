//! The functions that the CUDA driver would supply.

mod malloc;

use super::Lowering;
use crate::Problem;
use crate::error::Span;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::status::SiteKind;

/// The byte of a cooperative launch's workspace at which the grid's barrier lies.
const GRID_BARRIER: u64 = 4;

/// What to do about a function that is never supplied, by the start of its name.
const ADVICE: [(&[&str], &str); 2] = [
    (
        &[
            "__cudaCDP",
            "cudaLaunchDevice",
            "cudaGetParameterBuffer",
            "cudaDeviceSynchronize",
            "__cudaDeviceSynchronize",
        ],
        "a kernel cannot launch another; launch it from the host",
    ),
    (&["cudaGraph"], "a kernel cannot steer a graph; make that choice on the host"),
];

impl Lowering<'_, '_> {
    /// Calls a function that no file defines, and gives its results.
    pub(super) fn call_system(
        &mut self,
        name: &str,
        arguments: &[Value],
        results: &[Ty],
        span: Span,
    ) -> Vec<Value> {
        let pointer = self.kernel.pointer;
        let are_pointers = |values: &[Value]| values.iter().all(|&value| self.ty(value) == pointer);
        let gives_pointer = results == [pointer] && are_pointers(arguments);
        let result = match (name, arguments, results) {
            ("vprintf", [_, _], [Ty::B32]) if are_pointers(arguments) => {
                self.mark(crate::ir::Mark::Print);
                self.push(Op::Print, Ty::B32, arguments)
            }
            ("__assertfail", &[message, file, line, function, _], [])
                if are_pointers(&[message, file, function]) =>
            {
                let mut detail = Vec::new();
                for text in [message, file, function] {
                    let text = self.resize(text, Ty::B64);
                    detail.extend([self.low(text), self.high(text)]);
                }
                detail.push(self.resize(line, Ty::B32));
                self.fault(SiteKind::Assert, &detail);
                return Vec::new();
            }
            ("malloc", &[bytes], _) if gives_pointer => {
                let align = self.constant(pointer, 1);
                malloc::allocate(self.kernel, self, bytes, align)
            }
            ("__cuda_syscall_aligned_malloc", &[bytes, align], _) if gives_pointer => {
                malloc::allocate(self.kernel, self, bytes, align)
            }
            ("free", &[address], []) if are_pointers(arguments) => {
                malloc::free(self.kernel, self, address);
                return Vec::new();
            }
            ("cudaCGGetIntrinsicHandle", [_], [Ty::B64]) => {
                let [high, low] =
                    [1, 2].map(|index| self.input(Input::Hidden(Hidden::Envreg { index })));
                self.pack(low, high)
            }
            ("cudaCGSynchronize" | "cudaCGSynchronizeGrid", &[workspace, _], [Ty::B32]) => {
                self.synchronize_grid(workspace);
                self.word(0)
            }
            _ => {
                let advice = ADVICE
                    .iter()
                    .find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
                let problem = match advice {
                    Some((_, advice)) => Problem::unsupported(name, Some(advice)),
                    None => Problem::invalid(format!(
                        "`{name}` is declared, but defined in none of the files"
                    )),
                };
                self.refuse(problem, span);
                return results.iter().map(|&ty| self.undef(ty)).collect();
            }
        };
        vec![result]
    }

    /// A barrier for the whole grid. One thread of each block adds to a counter, and all the additions
    /// together flip its top bit. Cooperative groups do the same, so a kernel may use both.
    fn synchronize_grid(&mut self, workspace: Value) {
        const TOP_BIT: u64 = 1 << 31;
        let (kernel, b) = (self.kernel, &mut self.b);
        let is_missing = b.eq(workspace, 0);
        b.fault_if(is_missing, SiteKind::Trap, &[]);
        let (zero, one) = (b.word(0), b.word(1));
        let barrier = |b: &mut Builder| {
            b.push(Op::Collective(Collective::Barrier(BarrierKind::Sync)), Ty::Unit, &[zero, zero])
        };
        barrier(b);
        let thread = kernel.thread_index(b);
        let is_leader = b.eq(thread, 0);
        b.when(is_leader, |b| {
            let (blocks, place) = (0..3).fold((one, zero), |(blocks, place), axis| {
                let (size, id) =
                    (b.input(Input::Hidden(Hidden::GridSize { axis })), kernel.block_id(b, axis));
                (b.mul(blocks, size), b.or(place, id))
            });
            let (is_first, all) = (b.eq(place, 0), b.word(TOP_BIT as u32 + 1));
            let rest = b.sub(all, blocks);
            let (share, workspace) =
                (b.select(is_first, rest, one), b.resize(workspace, kernel.pointer));
            let (counter, word) = (b.add(workspace, GRID_BARRIER), Access::of(Space::Global, 4));
            let before = b.atomic(
                word.ordered(Order::Release, Scope::Device),
                AtomicOp::Combine(Combine::Add),
                counter,
                share,
            );
            b.repeat([], |b, []| {
                let now = b.load(word.ordered(Order::Acquire, Scope::Device), counter)[0];
                let changed = b.xor(now, before);
                ([], b.lt_u(changed, TOP_BIT))
            });
        });
        barrier(b);
    }
}
