//! Where a trace's labels stand.
//!
//! The row after a taken branch is its label. Other labels are paired with the gaps that labels
//! leave, which rests on nvcc's habit of numbering blocks in order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::{LABEL_GAP, Row, Trace};
use crate::Problem;

#[derive(Default)]
pub(super) struct Labels<'a> {
    lines: BTreeMap<&'a str, u32>,
    names: BTreeMap<u32, Vec<&'a str>>,
    inferred: Vec<&'a str>,
}

/// The 7 of `BB1_7`.
fn number(label: &str) -> Option<u32> {
    label.rsplit_once('_')?.1.parse().ok()
}

impl<'a> Labels<'a> {
    pub(super) fn place(trace: &Trace<'a>) -> Result<Self, Problem> {
        let mut labels = Self::default();
        for &(from, to) in &trace.steps {
            let row = &trace.rows[&from];
            let may_have_run_on = !row.guard.is_empty() && to > from && to - from - 1 <= LABEL_GAP;
            let Some(label) = row.target().filter(|_| !may_have_run_on) else { continue };
            match labels.lines.get(label) {
                None => labels.insert(label, to),
                Some(&line) if line == to => {}
                Some(line) => {
                    return Err(Problem::invalid(format!(
                        "the trace goes on at both lines {line} and {to} after a branch to \
                         `{label}`: it must follow one thread"
                    )));
                }
            }
        }
        labels.infer(trace);
        Ok(labels)
    }

    fn insert(&mut self, label: &'a str, line: u32) {
        self.lines.insert(label, line);
        self.names.entry(line).or_default().push(label);
    }

    fn infer(&mut self, trace: &Trace<'a>) {
        let unplaced = trace.rows.values().filter_map(Row::target).filter(|l| !self.is_placed(l));
        let unplaced: BTreeMap<u32, &str> =
            unplaced.filter_map(|label| Some((number(label)?, label))).collect();
        let neighbours = trace.rows.keys().zip(trace.rows.keys().skip(1));
        let gaps: BTreeSet<u32> = neighbours
            .filter(|&(above, below)| below - above - 1 == LABEL_GAP)
            .map(|(_, &below)| below)
            .collect();
        let seen: Vec<(u32, u32)> = (self.names.iter())
            .filter_map(|(&line, names)| Some((line, number(names[0])?)))
            .collect();
        for (index, &(line, number)) in seen.iter().enumerate() {
            let (last_line, last_number) = match seen.get(index + 1) {
                Some(&(_, next)) if next <= number => continue,
                Some(&(line, number)) => (Excluded(line), Excluded(number)),
                None => (Unbounded, Unbounded),
            };
            let lines = gaps.range((Excluded(line), last_line));
            let labels = unplaced.range((Excluded(number), last_number)).map(|(_, &label)| label);
            let labels: Vec<_> = labels.take(lines.clone().count() + 1).collect();
            if labels.len() == lines.clone().count() && !labels.iter().any(|l| self.is_placed(l)) {
                labels.iter().zip(lines).for_each(|(label, &line)| self.insert(label, line));
                self.inferred.extend(labels);
            }
        }
    }

    pub(super) fn is_placed(&self, label: &str) -> bool {
        self.lines.contains_key(label)
    }

    /// The definitions of the labels of a line.
    pub(super) fn at(&self, line: u32) -> String {
        self.names.get(&line).into_iter().flatten().flat_map(|label| [label, ":"]).collect()
    }

    pub(super) fn warning(&self) -> Option<String> {
        let places: Vec<_> = self
            .inferred
            .iter()
            .map(|label| format!("{label} at line {}", self.lines[label]))
            .collect();
        (!places.is_empty()).then(|| {
            format!(
                "no branch was seen to reach these labels, placed by their order: {}",
                places.join(", ")
            )
        })
    }
}
