//! Ways to hand a value on unchanged, while hiding where it came from.

use crate::writer::{MOST_THREADS, Reg, Writer};

impl Writer {
    /// Passes a value along so many random routes. The decoy, of the same width, is what selects
    /// and branches might have chosen, and do not.
    pub fn disguise(&mut self, value: Reg, decoy: Reg, routes: u32) -> Reg {
        (0..routes).fold(value, |value, _| self.route(value, decoy))
    }

    /// One random route.
    pub fn route(&mut self, value: Reg, decoy: Reg) -> Reg {
        match self.rng.u32(..12) {
            0 | 1 => self.through_local(value, decoy),
            2 => self.through_shared(value),
            3 => self.through_global(value),
            4 => self.through_select(value, decoy),
            5 => self.through_branch(value, decoy),
            6 => self.through_loops(value, decoy),
            7 => self.through_call(value, decoy),
            8 => self.through_words(value, Self::through_shuffles),
            9 => self.through_words(value, |_, word| word),
            _ => self.through_arithmetic(value),
        }
    }

    fn type_of(&mut self, value: Reg) -> String {
        let kind = if self.floats && !self.one_in(3) { "f" } else { "b" };
        format!("{kind}{}", value.bits)
    }

    fn store_and_load(&mut self, space: &str, address: Reg, value: Reg) -> Reg {
        let (stored, loaded) = (self.type_of(value), self.type_of(value));
        emit!(self, "st.{space}.{stored} [{address}], {value};");
        def!(self, value.bits, "ld.{space}.{loaded} $, [{address}];")
    }

    fn through_local(&mut self, value: Reg, decoy: Reg) -> Reg {
        let frame = self.array("local", 32);
        let base = def!(self, 64, "mov.u64 $, {frame};");
        let last = def!(self, 64, "add.u64 $, {base}, 24;");
        if self.one_in(4) {
            return self.store_and_load("local", last, value);
        }
        // An index that is not constant keeps the frame out of registers.
        let index = def!(self, 32, "and.b32 $, %thread, 1;");
        let indexed = def!(self, 64, "mad.wide.u32 $, {index}, 8, {base};");
        let (ours, other) = self.pick(&[(last, indexed), (indexed, last)]);
        emit!(self, "st.local.b{} [{other}], {decoy};", decoy.bits);
        self.store_and_load("local", ours, value)
    }

    fn through_shared(&mut self, value: Reg) -> Reg {
        let tile = self.array("shared", 8 * MOST_THREADS);
        let base = def!(self, 64, "mov.u64 $, {tile};");
        let slot = self.element(base, 8);
        self.store_and_load("shared", slot, value)
    }

    fn through_global(&mut self, value: Reg) -> Reg {
        let base = self.spare_words(2 * MOST_THREADS as usize);
        let slot = self.element(base, 8);
        self.store_and_load("global", slot, value)
    }

    fn through_select(&mut self, value: Reg, decoy: Reg) -> Reg {
        let (truth, kind) = (self.truth(), self.type_of(value));
        if self.rng.bool() {
            return def!(self, value.bits, "selp.{kind} $, {value}, {decoy}, {truth};");
        }
        let lie = def!(self, 1, "not.pred $, {truth};");
        def!(self, value.bits, "selp.{kind} $, {decoy}, {value}, {lie};")
    }

    fn through_branch(&mut self, value: Reg, decoy: Reg) -> Reg {
        let (truth, kind, join) = (self.truth(), self.type_of(value), self.name("join"));
        let (first, second, not) = self.pick(&[(value, decoy, ""), (decoy, value, "!")]);
        let result = def!(self, value.bits, "mov.{kind} $, {first}; @{not}{truth} bra {join};");
        emit!(self, "mov.{kind} {result}, {second};");
        emit!(self, "{join}:");
        result
    }

    /// The value reaches the result only on the second trip.
    fn through_loops(&mut self, value: Reg, decoy: Reg) -> Reg {
        let (trips, kind) = (self.short_trips(), self.type_of(value));
        let result = def!(self, value.bits, "mov.{kind} $, {decoy};");
        let next = def!(self, value.bits, "mov.{kind} $, {decoy};");
        self.nest(&trips, &mut |w| {
            emit!(w, "mov.{kind} {result}, {next}; mov.{kind} {next}, {value};");
        });
        result
    }

    fn through_call(&mut self, value: Reg, decoy: Reg) -> Reg {
        let (function, bits, flag) = (self.name("choose"), value.bits, self.maybe_known(1));
        self.module += &format!(
            ".func (.reg .b{bits} %r) {function}(.reg .b32 %flag, .reg .b{bits} %a, .reg .b{bits} %b) {{\n  \
             .reg .pred %p; setp.ne.u32 %p, %flag, 0; mov.b{bits} %r, %a; @%p ret; mov.b{bits} %r, %b; ret;\n}}\n"
        );
        let flag = def!(self, 32, "mov.u32 $, {flag};");
        def!(self, bits, "call ($), {function}, ({flag}, {value}, {decoy});")
    }

    fn through_shuffles(&mut self, word: Reg) -> Reg {
        if self.whole_warp && self.rng.bool() {
            let distance = self.pick(&[1, 4, 16, 31]);
            let away = def!(self, 32, "shfl.sync.bfly.b32 $, {word}, {distance}, 31, -1;");
            return def!(self, 32, "shfl.sync.bfly.b32 $, {away}, {distance}, 31, -1;");
        }
        let (lane, members) = (def!(self, 32, "mov.u32 $, %laneid;"), self.members());
        def!(self, 32, "shfl.sync.idx.b32 $, {word}, {lane}, 31, {members};")
    }

    /// The member mask for a warp instruction here.
    pub fn members(&mut self) -> String {
        match self.whole_warp {
            true => "-1".into(),
            false => def!(self, 32, "mov.u32 $, %lanemask_eq;").to_string(),
        }
    }

    /// Splits a value into words, passes each on, and joins them again.
    fn through_words(&mut self, value: Reg, pass: fn(&mut Self, Reg) -> Reg) -> Reg {
        if value.bits == 32 {
            return pass(self, value);
        }
        let (low, high) = (self.reg(32), self.reg(32));
        if self.rng.bool() {
            emit!(self, "mov.b64 {{{low}, {high}}}, {value};");
        } else {
            emit!(self, "cvt.u32.u64 {low}, {value};");
            def!(self, 64, "shr.u64 $, {value}, 32; cvt.u32.u64 {high}, $;");
        }
        let (low, high) = (pass(self, low), pass(self, high));
        if self.one_in(4) {
            return def!(self, 64, "mov.b64 $, {{{low}, {high}}};");
        }
        let low = def!(self, 64, "cvt.u64.u32 $, {low};");
        let high = def!(self, 64, "cvt.u64.u32 $, {high};");
        match self.rng.u32(..3) {
            0 => def!(self, 64, "bfi.b64 $, {high}, {low}, 32, 32;"),
            1 => def!(self, 64, "shl.b64 $, {high}, 32; or.b64 $, $, {low};"),
            _ => def!(self, 64, "mad.lo.u64 $, {high}, 0x100000000, {low};"),
        }
    }

    /// Does something to a value, and undoes it.
    fn through_arithmetic(&mut self, value: Reg) -> Reg {
        let bits = value.bits;
        let (there, back) =
            self.pick(&[("xor.b", "xor.b"), ("add.u", "sub.u"), ("neg.s", "neg.s")]);
        if there == "neg.s" {
            return def!(self, bits, "{there}{bits} $, {value}; {back}{bits} $, $;");
        }
        // The key is loaded twice, so that nothing shows that the two steps cancel.
        let words = vec![self.rng.u32(..), self.rng.u32(..)];
        let (_, address) = self.buffer(words);
        let key = def!(self, bits, "ld.global.b{bits} $, [{address}];");
        let hidden = def!(self, bits, "{there}{bits} $, {value}, {key};");
        let zero = self.unknown(0);
        let again = def!(self, 64, "mad.wide.u32 $, {zero}, 8, {address};");
        let key = def!(self, bits, "ld.global.b{bits} $, [{again}];");
        def!(self, bits, "{back}{bits} $, {hidden}, {key};")
    }
}
