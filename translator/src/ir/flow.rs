//! Builds branches and loops from closures.

use super::{Build, Builder, Edge, Value, Values};

impl Builder {
    /// A branch whose arms each give the same number of values.
    pub(crate) fn fork(
        &mut self,
        condition: Value,
        mut arm: impl FnMut(&mut Self, bool) -> Values,
    ) -> Values {
        if let Some(truth) = self.as_constant(condition) {
            return arm(self, truth != 0);
        }
        let [then, otherwise, join] = [(); 3].map(|()| self.add_block());
        self.branch_to(condition, then, otherwise);
        let [first, second] = [(then, true), (otherwise, false)].map(|(block, truth)| {
            self.within(block, |b| {
                let results = arm(b, truth);
                b.jump(join, &results);
                results
            })
        });
        self.block = join;
        let merge = |(first, second): (Value, Value)| {
            let param = self.function.add_param(join, self.function[first].ty);
            self.assume(param, self.known(first).either(self.known(second)));
            param
        };
        first.into_iter().zip(second).map(merge).collect()
    }

    /// Runs `body` only if `condition` holds.
    pub(crate) fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let then = |b: &mut Self| {
            body(b);
            []
        };
        self.branch(condition, then, |_| []);
    }

    /// A loop tested at its end. `body` takes the values so far, and gives the next ones and
    /// whether to go round again. The result is the last ones given.
    pub(crate) fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> ([Value; N], Value),
    ) -> [Value; N] {
        let header = self.add_block();
        self.jump(header, &initial);
        self.block = header;
        let params = initial.map(|value| self.function.add_param(header, self.function[value].ty));
        let (next, again) = body(self, params);
        self.leave_if(again, Edge { to: header, args: next.to_vec() });
        next
    }

    /// Runs `body` for each multiple of `step` below `end`.
    pub(crate) fn for_each_below(
        &mut self,
        end: Value,
        step: u32,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let (is_any, zero) = (self.ne(end, 0), self.word(0));
        self.when(is_any, |b| {
            b.repeat([zero], |b, [index]| {
                body(b, index);
                let next = b.add(index, u64::from(step));
                ([next], b.lt_u(next, end))
            });
        });
    }

    /// A loop of so many trips, at least one. `body` takes the trip's number and the values so far, and
    /// gives the next ones.
    pub(crate) fn count_to(
        &mut self,
        trips: u32,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let zero = self.word(0);
        if trips == 1 {
            return body(self, zero, initial);
        }
        let (header, initial) = (self.add_block(), [&[zero], initial].concat());
        self.jump(header, &initial);
        self.block = header;
        let params: Vec<Value> = initial
            .iter()
            .map(|&value| self.function.add_param(header, self.function[value].ty))
            .collect();
        let next = body(self, params[0], &params[1..]);
        let done = self.add(params[0], 1);
        let again = self.lt_u(done, u64::from(trips));
        self.leave_if(again, Edge { to: header, args: [&[done], &next[..]].concat() });
        next
    }
}
