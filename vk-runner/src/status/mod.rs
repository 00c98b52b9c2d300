//! Reads what a kernel left in the status buffer: faults, and `printf` records.

mod fault;
mod printf;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use ptx2spv_translator::Manifest;
use ptx2spv_translator::manifest::status::{self, Status};

pub use self::fault::Fault;
use crate::vulkan::{Gpu, HostBuffer, RawBuffer};
use crate::{Error, Module};

/// Room for the `printf` records of one launch.
const RECORD_BYTES: u64 = 16 << 20;

pub(crate) struct StatusBuffer(HostBuffer);

impl StatusBuffer {
    pub(crate) fn new(gpu: &Arc<Gpu>, layout: &Status) -> Result<Self, Error> {
        let header = u64::from(layout.records_start.max(status::WAITING_SITES)) * 4;
        HostBuffer::new(gpu, header + if layout.prints { RECORD_BYTES } else { 0 }).map(Self)
    }

    pub(crate) fn raw(&self) -> &Rc<RawBuffer> {
        &self.0.raw
    }

    fn word(&mut self, index: u32) -> &mut u32 {
        &mut self.0.words()[index as usize]
    }

    fn loop_was_cut(&mut self) -> bool {
        *self.word(status::FLAGS) & status::FLAG_LOOP_CUT != 0
    }

    pub(crate) fn has_failed(&mut self) -> bool {
        self.loop_was_cut() || *self.word(status::FAULT_SITE) != 0
    }

    /// Whether a resumable kernel must go on. The flag is cleared for its next dispatch.
    pub(crate) fn take_unfinished(&mut self) -> bool {
        let flags = self.word(status::FLAGS);
        let unfinished = *flags & status::FLAG_UNFINISHED != 0;
        *flags &= !status::FLAG_UNFINISHED;
        unfinished
    }

    /// What the kernel printed and whether some of that is lost, or why it failed.
    pub(crate) fn conclude(
        mut self,
        module: &Module,
        manifest: &Manifest,
    ) -> Result<(String, bool), Error> {
        // A cut loop comes first, since it can be the cause of a fault.
        if self.loop_was_cut() {
            let cap = manifest.assumptions.faults.loop_cap.unwrap_or_default();
            return Err(Error::LoopCut(format!(
                "`{}` goes past its cap of {cap} trips",
                manifest.kernel
            )));
        }
        let words = &*self.0.words();
        let mut strings = DeviceStrings { module, known: HashMap::new() };
        let records = &words[manifest.status.records_start as usize..];
        let claimed = words[status::RECORD_WORDS as usize] as usize;
        let printed =
            print_records(&records[..claimed.min(records.len())], &manifest.status, &mut strings)?;
        match Fault::read(words, manifest, &mut strings)? {
            Some(fault) => Err(Error::Fault(Box::new(Fault { printed, ..fault }))),
            None => Ok((printed, claimed > records.len())),
        }
    }
}

fn print_records(
    mut records: &[u32],
    layout: &Status,
    strings: &mut DeviceStrings,
) -> Result<String, Error> {
    let mut printed = Vec::new();
    while let Some(([_, low, high, arguments @ ..], rest)) =
        records.first().and_then(|&length| records.split_at_checked(length as usize))
    {
        let (arguments, copies) = if layout.copies_strings {
            split_copies(arguments)
        } else {
            (arguments, HashMap::new())
        };
        let pointer_bytes = strings.module.pointers.bytes;
        let mut string_at =
            |at| copies.get(&at).map_or_else(|| strings.read(at), |copy| Ok(copy.to_vec()));
        let format = string_at(join(*low, *high))?;
        printed.extend(printf::format(
            &format,
            bytemuck::cast_slice(arguments),
            pointer_bytes,
            string_at,
        )?);
        records = rest;
    }
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// Parts the arguments of a record from the strings that were copied into it, by their addresses.
fn split_copies(words: &[u32]) -> (&[u32], HashMap<u64, &[u8]>) {
    let parts = words.split_last().and_then(|(&count, rest)| rest.split_at_checked(count as usize));
    let (arguments, mut rest) = parts.unwrap_or_default();
    let mut copies = HashMap::new();
    while let [low, high, length, after @ ..] = rest
        && let Some((text, next)) = after.split_at_checked(length.div_ceil(4) as usize)
    {
        // Two precisions can take more and less of one string.
        let copy: &mut &[u8] = copies.entry(join(*low, *high)).or_default();
        *copy = std::cmp::max(*copy, &bytemuck::cast_slice(text)[..*length as usize]);
        rest = next;
    }
    copies.remove(&0);
    (arguments, copies)
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// C strings in global memory.
struct DeviceStrings<'a> {
    module: &'a Module,
    known: HashMap<u64, Vec<u8>>,
}

impl DeviceStrings<'_> {
    fn read(&mut self, pointer: u64) -> Result<Vec<u8>, Error> {
        if !self.known.contains_key(&pointer) {
            self.known.insert(pointer, self.download(pointer)?);
        }
        Ok(self.known[&pointer].clone())
    }

    fn download(&self, pointer: u64) -> Result<Vec<u8>, Error> {
        const LONGEST: u64 = 1 << 16;
        let (context, address) = (&self.module.context.0, self.module.pointers.widen(pointer));
        let Some(place) = context.heaps.borrow().find(address).cloned() else {
            return Ok(if pointer == 0 { "(null)" } else { "(not in global memory)" }.into());
        };
        let start = address - place.address;
        let mut bytes = vec![0; LONGEST.min(place.size - start) as usize];
        context.commands.download(&place.heap, place.offset + start, &mut bytes)?;
        Ok(bytes.into_iter().take_while(|&byte| byte != 0).collect())
    }
}
