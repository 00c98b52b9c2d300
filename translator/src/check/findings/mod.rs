//! What the checks find, in the user's terms.

mod log;

use std::fmt;

use serde::Serialize;

pub(super) use self::log::{Log, Object};
use crate::{Location, Severity};

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Nothing orders two accesses to one byte, of which one writes.
    Race,
    /// Unordered threads store the same value in one place. This is only a note.
    SameValue,
    /// A value that nothing wrote has an effect.
    Uninitialized,
    /// A value that was shuffled from an inactive lane has an effect.
    InactiveLane,
    /// The lanes at a warp instruction do not agree with its mask.
    Mask,
    /// The lanes of a warp are at different aligned barriers.
    DivergentBarrier,
    /// An access left the buffer that its pointer came from, and landed in another.
    OutOfBounds,
    /// The result of an asynchronous product is used before its wait.
    EarlyResult,
    /// An asynchronous instruction reads what a thread stored, with no proxy fence between.
    ProxyFence,
    /// The launch was too long to be followed to its end.
    TooLong,
}

/// One thread's part in a [`Finding`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Participant {
    /// What the thread does there.
    pub action: String,
    /// The PTX file.
    pub file: String,
    /// The line in it, from 1.
    pub line: u32,
    /// The `file:line` of the user's source.
    pub source: Option<String>,
    /// The `file:line` in the kernel's own source at which that was inlined.
    pub inlined_at: Option<String>,
    /// The thread's `%ctaid`.
    pub block: [u32; 3],
    /// Its `%tid`.
    pub thread: [u32; 3],
    #[serde(skip)]
    location: Location,
}

/// One distinct thing that a check has found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// The kernel's name.
    pub kernel: String,
    /// What is wrong, in words.
    pub message: String,
    /// How often it was met.
    pub count: u64,
    /// The threads of the first time, such as the two of a race.
    pub participants: Vec<Participant>,
}

impl Participant {
    fn ptx_line(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

impl Finding {
    /// Whether it is a failure, and not only a note.
    pub fn is_error(&self) -> bool {
        self.kind != FindingKind::SameValue
    }

    /// Findings are alike if they are of one kind at the same lines: the source's, where those are known.
    fn is_like(&self, other: &Self) -> bool {
        let lines = |finding: &Self| {
            let line = |one: &Participant| {
                (one.source.clone().unwrap_or_else(|| one.ptx_line()), one.inlined_at.clone())
            };
            let has_one_cause =
                matches!(finding.kind, FindingKind::Uninitialized | FindingKind::InactiveLane);
            let causes = finding.participants.iter().take(if has_one_cause { 1 } else { 2 });
            causes.map(line).collect::<std::collections::BTreeSet<_>>()
        };
        (self.kind, &self.kernel) == (other.kind, &other.kernel) && lines(self) == lines(other)
    }

    /// Whether `rule`, which is `KERNEL:LINE` or `KERNEL:FILE:LINE`, names it.
    fn is_named_by(&self, rule: &str) -> bool {
        let Some((kernel, place)) = rule.split_once(':') else { return false };
        let is_there = |line: &String| {
            line.strip_suffix(place)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '/', '\\']))
        };
        let lines = |one: &Participant| match &one.source {
            // A bare number is a line of the source, if there is one.
            Some(source) => [
                Some(source.clone()),
                one.inlined_at.clone(),
                place.contains(':').then(|| one.ptx_line()),
            ],
            None => [Some(one.ptx_line()), None, None],
        };
        // A mangled name holds each part of the source's name after its length.
        let is_kernel = kernel == "*"
            || kernel == self.kernel
            || self.kernel.contains(&format!("{}{kernel}", kernel.len()));
        is_kernel && self.participants.iter().flat_map(lines).flatten().any(|line| is_there(&line))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_error() { Severity::Error } else { Severity::Note };
        for (index, one) in self.participants.iter().enumerate() {
            let Participant { action, file, block, thread, location, .. } = one;
            match index {
                0 => writeln!(f, "{}", location.render(file, severity, &self.message))?,
                _ => writeln!(f, "{}", location.render(file, Severity::Note, "and here"))?,
            }
            if let Some(source) = &one.source {
                let outer = one.inlined_at.as_ref().map(|line| format!(", inlined at {line}"));
                writeln!(f, "  from {source}{}", outer.unwrap_or_default())?;
            }
            writeln!(f, "  block {block:?}, thread {thread:?} {action}")?;
        }
        match self.count {
            1 => write!(f, "  in kernel `{}`", self.kernel),
            count => write!(f, "  in kernel `{}`, {count} times", self.kernel),
        }
    }
}

/// Distinct findings, in the order in which they were first met.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Adds a finding, or adds its count to one like it. Says whether it is new.
    pub fn add(&mut self, finding: &Finding) -> bool {
        let known = self
            .0
            .iter_mut()
            .find(|other| other.is_like(finding))
            .map(|known| known.count += finding.count);
        self.0.extend(known.is_none().then(|| finding.clone()));
        known.is_none()
    }

    /// Adds all of another launch's.
    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|finding| _ = self.add(finding));
    }

    /// Whether any is a failure.
    pub fn has_errors(&self) -> bool {
        self.iter().any(Finding::is_error)
    }
}

impl std::ops::Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.0
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(Finding::to_string)).join("\n\n"))
    }
}
