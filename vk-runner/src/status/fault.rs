//! A fault in the user's terms: what happened, where, and in which thread.

use std::fmt;

use ptx2spv_translator::manifest::status::{self, Site, SiteKind};
use ptx2spv_translator::{Findings, Location, Manifest, Severity, Shape};

use super::{DeviceStrings, join};
use crate::{Error, ErrorKind, Module};

/// The first thing that went wrong in a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel's name.
    pub kernel: String,
    /// What happened, in words.
    pub cause: String,
    /// The place in the PTX, and the kind of fault.
    pub site: Site,
    /// The thread's `%ctaid`.
    pub block: [u32; 3],
    /// Its `%tid`.
    pub thread: [u32; 3],
    /// In a deadlock, every place at which a thread waits.
    pub waiting: Vec<Site>,
    /// What the kernel printed.
    pub printed: String,
    /// The address of a bad access to global memory, unless it lies by a variable that `cause` names.
    pub address: Option<u64>,
    /// What the [checks](crate::Checks) had found before it.
    pub findings: Findings,
    pub(crate) kind: ErrorKind,
    /// Where `site` and each of `waiting` stand in the PTX.
    pub(super) locations: Vec<(Site, Location)>,
}

impl Fault {
    pub(super) fn read(
        words: &[u32],
        manifest: &Manifest,
        strings: &mut DeviceStrings,
    ) -> Result<Option<Self>, Error> {
        let from = |index: u32| &words[index as usize..];
        let triple = |index| [0, 1, 2].map(|axis| from(index)[axis]);
        let sites = &manifest.status.sites;
        let Some(number) = from(status::FAULT_SITE)[0].checked_sub(1) else { return Ok(None) };
        let site = sites.get(number as usize).ok_or_else(|| {
            Error::Invalid(format!("kernel `{}` overwrote its status buffer", manifest.kernel))
        })?;
        let waiting_bits =
            &words[status::WAITING_SITES as usize..manifest.status.records_start as usize];
        let waits = |index: usize| {
            waiting_bits.get(index / 32).is_some_and(|word| word >> (index % 32) & 1 != 0)
        };
        let waiting: Vec<Site> = (0..sites.len())
            .filter(|&index| waits(index))
            .map(|index| sites[index].clone())
            .collect();
        let ptx = strings.module.program.parsed();
        let locate = |site: &Site| Some((site.clone(), ptx.locate(site)?));
        let (kind, cause) =
            cause(&site.kind, from(status::FAULT_DETAIL), &manifest.assumptions.shape, strings)?;
        let detail = from(status::FAULT_DETAIL);
        let is_global = matches!(&site.kind, SiteKind::Access { space, variable: None, .. } if space == "global");
        Ok(Some(Self {
            address: is_global.then(|| join(detail[0], detail[1])),
            kernel: manifest.kernel.clone(),
            cause,
            site: site.clone(),
            block: triple(status::FAULT_BLOCK),
            thread: triple(status::FAULT_THREAD),
            locations: waiting.iter().chain([site]).filter_map(locate).collect(),
            waiting,
            printed: String::new(),
            findings: Findings::default(),
            kind,
        }))
    }

    fn show(&self, site: &Site, severity: Severity, message: &str) -> String {
        let Site { file, line, column, source, .. } = site;
        let shown = match self.locations.iter().find(|(known, _)| known == site) {
            Some((_, location)) => location.render(file, severity, message),
            None => format!("{file}:{line}:{column}: {severity}: {message}"),
        };
        source.iter().fold(shown, |shown, source| format!("{shown}\n  from {source}"))
    }
}

fn cause(
    kind: &SiteKind,
    detail: &[u32],
    shape: &Shape,
    strings: &mut DeviceStrings,
) -> Result<(ErrorKind, String), Error> {
    Ok(match kind {
        SiteKind::Trap => (ErrorKind::Trap, "trap".into()),
        SiteKind::Refused { cause } => (ErrorKind::Trap, cause.clone()),
        SiteKind::StackOverflow => (ErrorKind::StackOverflow, "the call stack overflowed".into()),
        SiteKind::BadCall => {
            (ErrorKind::IllegalCall, "a call to an address that is no function of that type".into())
        }
        SiteKind::BadHandle => (
            ErrorKind::IllegalHandle,
            "the handle is no texture, surface or sampler that suits this instruction".into(),
        ),
        SiteKind::OutsideSurface => {
            (ErrorKind::IllegalAddress, "trap: an access outside the surface".into())
        }
        SiteKind::Wait if detail[0] == 1 => {
            (ErrorKind::Deadlock, "this loop does nothing, and never ends".into())
        }
        SiteKind::Wait => {
            (ErrorKind::Deadlock, "deadlock: every thread of the block waits for another".into())
        }
        SiteKind::Assert => {
            let mut text = |at: usize| {
                let bytes = strings.read(join(detail[at], detail[at + 1]))?;
                Ok::<_, Error>(String::from_utf8_lossy(&bytes).into_owned())
            };
            let cause = format!(
                "assertion `{}` failed at {}:{}, in {}",
                text(0)?,
                text(2)?,
                detail[6],
                text(4)?
            );
            (ErrorKind::Assert, cause)
        }
        SiteKind::Access { space, variable, bytes, writes, .. } => {
            let (kind, flaw) = match detail[2] {
                0 => (ErrorKind::IllegalAddress, "out-of-bounds"),
                _ => (ErrorKind::MisalignedAddress, "misaligned"),
            };
            let access = if *writes { "write" } else { "read" };
            let (offset, size) = (detail[0] as i32, detail[3]);
            let place = match variable {
                Some(name) => format!("offset {offset} of `{name}` ({size} bytes)"),
                None if space != "global" => {
                    format!("offset {offset} of {space} memory ({size} bytes)")
                }
                None => global_place(strings.module, join(detail[0], detail[1])),
            };
            let has_no_dynamic = space == "shared"
                && shape.dynamic_shared == Some(0)
                && (variable.is_none() || size == 0);
            let advice =
                if has_no_dynamic { "; the launch gives no dynamic shared memory" } else { "" };
            (kind, format!("{flaw} {space} {access} of {bytes} bytes at {place}{advice}"))
        }
        other => unreachable!("the translator of this release has no {other:?}"),
    })
}

fn global_place(module: &Module, pointer: u64) -> String {
    let (heaps, address) = (module.context.heaps(), module.pointers.widen(pointer));
    if let Some(place) = heaps.freed_at(address) {
        return format!(
            "offset {} of {} ({} bytes), which has been freed",
            address - place.address,
            place.describe(),
            place.span.size
        );
    }
    let Some(place) = heaps.nearest(address).filter(|_| pointer != 0) else {
        return format!("address {pointer:#x}, which is near no buffer");
    };
    let offset = address.wrapping_sub(place.address) as i64;
    let variables = module.program.parsed().variables().items.iter();
    let mut variables = variables.filter(|_| place.address == module.variables.address());
    if let Some(variable) = variables.rfind(|variable| variable.offset as i64 <= offset.max(0)) {
        return format!(
            "offset {} of `{}` ({} bytes)",
            offset - variable.offset as i64,
            variable.name,
            variable.size
        );
    }
    let name = place.name.as_ref().map_or("a buffer".into(), |name| format!("buffer `{name}`"));
    format!("offset {offset} of {name} ({} bytes)", place.span.size)
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, cause, site, block, thread, .. } = self;
        f.write_str(&self.show(site, Severity::Error, cause))?;
        write!(f, "\n  in kernel `{kernel}`, block {block:?}, thread {thread:?}")?;
        for other in self.waiting.iter().filter(|&other| other != site) {
            write!(f, "\n{}", self.show(other, Severity::Note, "other threads wait here"))?;
        }
        self.findings.iter().try_for_each(|finding| write!(f, "\n\n{finding}"))
    }
}

impl std::error::Error for Fault {}
