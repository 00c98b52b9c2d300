//! The functions that the CUDA driver would supply.

use super::Lowering;
use crate::Problem;
use crate::error::Span;
use crate::ir::{Build, Op, Ty, Value};
use crate::manifest::status::SiteKind;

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
        match (name, arguments, results) {
            ("vprintf", [_, _], [Ty::B32]) if are_pointers(arguments) => {
                return vec![self.push(Op::Print, Ty::B32, arguments)];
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
            }
            ("malloc" | "free", ..) => self.refuse(
                Problem::unsupported(name, Some("allocate on the host, and pass a buffer")),
                span,
            ),
            _ => self
                .invalid(format!("`{name}` is declared, but defined in none of the files"), span),
        }
        results.iter().map(|&ty| self.undef(ty)).collect()
    }
}
