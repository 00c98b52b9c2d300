//! Compares results with what a case expects, and says how they differ.

use std::collections::BTreeMap;
use std::path::Path;

use crate::array::{Array, Type};
use crate::case::{Case, Expectation, Object};
use crate::execute::Outcome;
use crate::failure::{Exit, Failure};
use crate::{files, picture};

/// Differences that are shown for one object.
const SHOWN: usize = 5;

/// How far a result may be from the expected one. Without any bound it must have the same bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub ulp: Option<f64>,
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
}

impl Tolerance {
    fn accepts(self, ty: Type, got_bits: u64, wanted_bits: u64) -> bool {
        let (got, wanted) = (ty.number(got_bits), ty.number(wanted_bits));
        if got_bits == wanted_bits || (got.is_nan() && wanted.is_nan()) {
            return true;
        }
        let within_ulp = ulps_apart(ty, got_bits, wanted_bits)
            .zip(self.ulp)
            .is_some_and(|(apart, most)| apart as f64 <= most);
        let bound = self.atol.unwrap_or(0.0) + self.rtol.unwrap_or(0.0) * wanted.abs();
        let has_bound = self.atol.or(self.rtol).is_some();
        within_ulp
            || (has_bound && got.is_finite() && wanted.is_finite() && (got - wanted).abs() <= bound)
    }
}

/// The steps between two finite floats. The zeros count as one value.
fn ulps_apart(ty: Type, a: u64, b: u64) -> Option<u64> {
    let rank = |bits: u64| {
        let magnitude = (bits & !ty.sign_bit()) as i64;
        if bits & ty.sign_bit() == 0 { magnitude } else { -magnitude }
    };
    (ty.is_float() && ty.number(a).is_finite() && ty.number(b).is_finite())
        .then(|| rank(a).abs_diff(rank(b)))
}

/// The first elements that differ from those that a case expects, if any do.
pub(crate) fn elements(
    name: &str,
    got: &Array,
    expectation: &Expectation,
) -> Result<Option<String>, Failure> {
    let wanted = expectation.wanted.as_ref().map_err(Failure::clone)?;
    if wanted.len() != got.len() {
        return Err(expectation.place.error(format!(
            "`{name}` has {} elements, but {} are expected",
            got.len(),
            wanted.len()
        )));
    }
    Ok(differences(name, got, wanted, expectation.tolerance))
}

/// The first elements that differ between two arrays of one type and length, if any do.
pub fn differences(
    name: &str,
    got: &Array,
    wanted: &Array,
    tolerance: Tolerance,
) -> Option<String> {
    if wanted.bytes == got.bytes {
        return None;
    }
    let (ty, pairs) = (got.ty, got.bits().zip(wanted.bits()).enumerate());
    let mut wrong = pairs.filter(|&(_, (got, wanted))| !tolerance.accepts(ty, got, wanted));
    let describe = |(index, (got, wanted))| {
        let apart =
            ulps_apart(ty, got, wanted).map(|apart| format!(" ({apart} ulp)")).unwrap_or_default();
        format!("\n  [{index}] got {}, wanted {}{apart}", ty.show(got), ty.show(wanted))
    };
    let first: Vec<String> = wrong.by_ref().take(SHOWN).map(describe).collect();
    let count = first.len() + wrong.count();
    (count > 0)
        .then(|| format!("`{name}`: {count} of {} elements differ{}", got.len(), first.concat()))
}

/// The first lines that are missing or in excess, if any are. Their order does not matter.
pub fn lines(printed: &str, wanted: &[String]) -> Option<String> {
    let mut excess: BTreeMap<&str, i64> = BTreeMap::new();
    for (line, count) in
        printed.lines().map(|line| (line, 1)).chain(wanted.iter().map(|line| (&**line, -1)))
    {
        *excess.entry(line).or_default() += count;
    }
    let wrong = excess.into_iter().filter(|&(_, count)| count != 0).take(SHOWN);
    let describe = |(line, count)| {
        format!("\n  {} {line:?}", if count > 0 { "unexpected" } else { "missing" })
    };
    let first: String = wrong.map(describe).collect();
    (!first.is_empty()).then(|| format!("the printed lines differ{first}"))
}

/// Writes a picture of where an image differs, in `folder` or else in a new temporary one, and
/// says so.
fn draw_difference(
    object: &Object,
    got: &Array,
    expectation: &Expectation,
    folder: Option<&Path>,
) -> Option<String> {
    let (frame, wanted) = (object.frame()?, expectation.wanted.as_ref().ok()?);
    let pairs = got.bits().zip(wanted.bits());
    let is_wrong = pairs.map(|(bits, wanted)| !expectation.tolerance.accepts(got.ty, bits, wanted));
    let temporary = || Some(tempfile::tempdir().ok()?.keep());
    let folder = folder.map(Path::to_owned).or_else(temporary)?;
    let path = folder.join(format!("{}.difference.png", files::safe_stem(&object.name)));
    Some(match files::write(&path, picture::difference(frame, wanted, is_wrong)) {
        Ok(()) => format!("\n  the texels that differ are red in {}", path.display()),
        Err(failure) => format!("\n{failure}"),
    })
}

/// Fails unless the outcome is all that the case expects. Pictures of differences go in `folder`.
pub(crate) fn judge(case: &Case, outcome: &Outcome, folder: Option<&Path>) -> Result<(), Failure> {
    let mut differences = Vec::new();
    match (&outcome.fault, &case.fault) {
        (Some(fault), Some(wanted))
            if !outcome.has_own_messages || fault.message.contains(wanted) => {}
        (Some(fault), _) => return Err(fault.clone()),
        (None, Some(wanted)) => differences.push(format!("no launch failed with {wanted:?}")),
        (None, None) => {}
    }
    for expectation in &case.expectations {
        let (object, got) =
            (&case.memory.objects[expectation.object], &outcome.results[expectation.object]);
        if let Some(first) = elements(&object.name, got, expectation)? {
            differences.push(
                first + &draw_difference(object, got, expectation, folder).unwrap_or_default(),
            );
        }
    }
    differences
        .extend(case.stdout.as_ref().and_then(|(wanted, _)| lines(&outcome.printed, wanted)));
    if differences.is_empty() {
        return Ok(());
    }
    let path = case.file.path.display();
    let messages: Vec<_> =
        differences.iter().map(|difference| format!("{path}: error: {difference}")).collect();
    Err(Failure { exit: Exit::Differs, message: messages.join("\n") })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Class;

    fn accepts(tolerance: Tolerance, got: f32, wanted: f32) -> bool {
        tolerance.accepts(
            Type { class: Class::Float, bytes: 4 },
            got.to_bits().into(),
            wanted.to_bits().into(),
        )
    }

    #[test]
    fn without_a_tolerance_only_nans_may_differ_in_bits() {
        assert!(accepts(Tolerance::default(), f32::NAN, -f32::NAN));
        assert!(!accepts(Tolerance::default(), 0.0, -0.0));
    }

    #[test]
    fn ulps_cross_zero_but_do_not_reach_infinity() {
        let (two, least) =
            (Tolerance { ulp: Some(2.0), ..Tolerance::default() }, f32::from_bits(1));
        assert!(accepts(two, least, -least));
        assert!(!accepts(two, 2.0 * least, -least));
        assert!(!accepts(two, f32::INFINITY, f32::MAX));
    }

    #[test]
    fn a_relative_tolerance_scales_with_the_wanted_value() {
        let half = Tolerance { rtol: Some(0.5), ..Tolerance::default() };
        assert!(accepts(half, 1.0, 2.0));
        assert!(!accepts(half, 2.0, 1.0));
        assert!(!accepts(half, 1.0, f32::INFINITY));
    }

    #[test]
    fn lines_are_counted_but_not_ordered() {
        let wanted = ["a", "b", "b"].map(String::from);
        assert_eq!(lines("b\na\nb\n", &wanted), None);
        assert_eq!(
            lines("a\na\nb", &wanted).unwrap(),
            "the printed lines differ\n  unexpected \"a\"\n  missing \"b\""
        );
    }
}
