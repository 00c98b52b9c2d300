//! The source lines that `.loc` gives instructions.
//!
//! Code that was inlined has a chain of lines, which ends in the function's own file. The innermost one in
//! that file is the user's: those before it lie in headers, such as CUDA's for `atomicAdd`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::error::Span;
use crate::front::link::Linked;
use crate::manifest::status::{Site, SiteKind};

#[derive(Clone, Copy)]
pub(super) struct SourceLine {
    unit: u32,
    file: u32,
    line: u32,
    /// The line at the end of the chain.
    outermost: u32,
}

/// The line that the latest `.loc` of each file, line and column stood for.
#[derive(Default)]
pub(super) struct Chains(FxHashMap<[u32; 3], SourceLine>);

impl Chains {
    pub(super) fn follow(
        &mut self,
        unit: u32,
        place: [u32; 3],
        inlined_at: Option<[u32; 3]>,
    ) -> SourceLine {
        let plain = |[file, line, _]: [u32; 3]| SourceLine { unit, file, line, outermost: line };
        let found = match inlined_at.map(|call| self.0.get(&call).copied().unwrap_or(plain(call))) {
            Some(caller) if caller.file == place[0] && place[1] != 0 => {
                SourceLine { line: place[1], ..caller }
            }
            Some(caller) => caller,
            None => plain(place),
        };
        self.0.insert(place, found);
        found
    }
}

/// The line in force from each position on.
#[derive(Default)]
pub(crate) struct SourceLines(pub(super) BTreeMap<u32, Option<SourceLine>>);

impl SourceLines {
    /// The user's `file:line`, and the one that it was inlined at, if that is another.
    pub(crate) fn at(&self, module: &Linked, position: u32) -> [Option<String>; 2] {
        let Some((_, &Some(SourceLine { unit, file, line, outermost }))) =
            self.0.range(..=position).next_back()
        else {
            return [None, None];
        };
        let named =
            module.program.units[unit as usize].files.iter().find(|(number, _)| *number == file);
        [Some(line), Some(outermost).filter(|&outer| outer != line)]
            .map(|line| Some(format!("{}:{}", named?.1, line?)))
    }

    pub(crate) fn site(&self, module: &Linked, kind: &SiteKind, position: u32) -> Site {
        let (file, at) = module.sources.locate(Span { start: position, end: position });
        let ([source, _], text) =
            (self.at(module, position), at.text.trim().chars().take(200).collect());
        Site {
            kind: kind.clone(),
            file: file.to_owned(),
            line: at.line,
            column: at.column,
            text,
            source,
        }
    }
}
