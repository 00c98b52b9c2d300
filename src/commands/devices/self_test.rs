//! `devices --self-test`: cases from the corpus, built into the program.

use crate::commands::test::run_one;
use crate::failure::{Exit, Failure};
use crate::flags::CacheFlags;
use crate::{Invocation, files};

/// Each case's name, its PTX and its case file.
macro_rules! cases {
    ($($name:literal),* $(,)?) => {
        [$((
            $name,
            include_str!(concat!("../../../corpus/", $name, ".ptx")),
            include_str!(concat!("../../../corpus/", $name, ".toml")),
        )),*]
    };
}

const CASES: &[(&str, &str, &str)] = &cases![
    "basics/saxpy",
    "basics/hello",
    "basics/memory-order",
    "basics/stored-pointer",
    "integer/arithmetic",
    "integer/products",
    "numbers/arithmetic",
    "numbers/approximations",
    "numbers/conversions",
    "numbers/halves",
    "numbers/atomics",
    "control/branches",
    "control/leave-apart",
    "control/long-loops",
    "calls/functions",
    "memory/atomics",
    "memory/large-shared",
    "memory/spaces",
    "barriers/forms",
    "barriers/waits",
    "warps/collectives",
    "copies/async",
    "tensor/mma",
    "images/lookup-forms",
    "images/surface-formats",
];

pub(super) fn run(
    device: usize,
    cache: &CacheFlags,
    invocation: &Invocation,
) -> Result<(), Failure> {
    let folder = tempfile::tempdir()
        .map_err(|error| Failure::input(format!("cannot make a folder for the cases: {error}")))?;
    let words =
        ["test".to_owned(), format!("--device={device}"), "--timeout=30".into(), ".".into()];
    let arguments = words.into_iter().map(Into::into).chain(cache.words()).collect();
    let as_test = Invocation { arguments, ..invocation.clone() };
    let (mut refused, mut wrong) = (0, 0);
    for (name, ptx, case) in CASES {
        let path = |extension| folder.path().join(name).with_extension(extension);
        files::write(&path("ptx"), ptx)?;
        files::write(&path("toml"), case)?;
        let Err(failure) = run_one(&path("toml"), &as_test) else { continue };
        // A refusal is bad input to the device, not a wrong result.
        let is_refusal = failure.exit == Exit::BadInput;
        *if is_refusal { &mut refused } else { &mut wrong } += 1;
        let message = failure.message.replace(&*folder.path().to_string_lossy(), "corpus");
        let lines: Vec<_> = message.lines().take(2).collect();
        let verdict = if is_refusal { "refused" } else { "FAILED" };
        files::print(format!("{verdict} {name}: {}\n", lines.join("\n")))?;
    }
    let counts = format!("{} of {} cases passed", CASES.len() - refused - wrong, CASES.len());
    match (wrong, refused) {
        (0, 0) => files::print(format!("{counts}. The device can be trusted with such kernels.\n")),
        (0, _) => {
            files::print(format!("{counts}, and none was wrong. The others are refused by name.\n"))
        }
        _ => {
            let advice =
                "do not trust this device; please report this output with that of `devices --json`";
            Err(Failure::new(Exit::Differs, format!("{counts}, and {wrong} failed: {advice}")))
        }
    }
}
