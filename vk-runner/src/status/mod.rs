//! Reads what a kernel left in the status buffer: faults, and `printf` records.

mod fault;
mod printf;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use ptx2spv_translator::Manifest;
use ptx2spv_translator::manifest::status::{self, Status};

pub use self::fault::Fault;
use crate::vulkan::{RawBuffer, Residence, Span};
use crate::{Batch, Error, Findings, Module, Printed, Region, Rows};

/// Room for the `printf` records of one launch.
pub(crate) const RECORD_BYTES: u64 = 16 << 20;

/// The status buffer of one launch.
pub(crate) struct StatusBuffer {
    pub(crate) span: Span,
    header_words: usize,
}

impl StatusBuffer {
    pub(crate) fn new(batch: &mut Batch, layout: &Status) -> Result<Self, Error> {
        let header_words = layout.records_start.max(status::WAITING_SITES) as usize;
        let header = (4 * header_words as u64).next_multiple_of(16);
        let spare = batch
            .print_buffer
            .take_if(|spare| layout.prints && spare.size >= header + RECORD_BYTES);
        let span = match spare {
            Some(spare) => spare,
            None => {
                let span = match layout.prints {
                    true => {
                        RawBuffer::new(&batch.commands.gpu, header + RECORD_BYTES, Residence::Host)?
                            .whole()
                    }
                    false => batch.staging(header)?,
                };
                span.clear();
                span
            }
        };
        Ok(Self { span, header_words })
    }

    fn word(&self, index: u32) -> u32 {
        let mut bytes = [0; 4];
        self.span.read(4 * u64::from(index), &mut bytes);
        u32::from_le_bytes(bytes)
    }

    pub(crate) fn loop_was_cut(&self) -> bool {
        self.word(status::FLAGS) & status::FLAG_LOOP_CUT != 0
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.loop_was_cut() || self.word(status::FAULT_SITE) != 0
    }

    /// Whether a resumable kernel must go on. The flag is cleared for its next dispatch.
    pub(crate) fn take_unfinished(&self) -> bool {
        let flags = self.word(status::FLAGS);
        let cleared = flags & !status::FLAG_UNFINISHED;
        self.span.write(4 * u64::from(status::FLAGS), &cleared.to_le_bytes());
        flags != cleared
    }

    /// What the kernel printed, or why it failed.
    pub(crate) fn conclude(
        self,
        batch: &mut Batch,
        module: &Module,
        manifest: &Manifest,
    ) -> Result<Printed, Error> {
        // A cut loop comes first, since it can be the cause of a fault.
        if self.loop_was_cut() {
            let cap = manifest.assumptions.faults.loop_cap.unwrap_or_default();
            return Err(Error::LoopCut(format!(
                "`{}` goes past its cap of {cap} trips",
                manifest.kernel
            )));
        }
        let wanted = self.header_words + self.word(status::RECORD_WORDS) as usize;
        let words = self.span.words(wanted.min(self.span.size as usize / 4));
        if manifest.status.prints {
            // Clearing what was used is far quicker than making another.
            self.span.part(0, size_of_val(&*words) as u64).clear();
            batch.print_buffer = Some(self.span);
        }
        read(&words, module, manifest)
    }
}

/// What the words of a status buffer say that a kernel printed, or why it failed.
pub(crate) fn read(words: &[u32], module: &Module, manifest: &Manifest) -> Result<Printed, Error> {
    let records = &words[manifest.status.records_start.max(status::WAITING_SITES) as usize..];
    let mut strings = DeviceStrings { module, known: HashMap::new() };
    let text = print_records(records, &manifest.status, &mut strings)?;
    let is_cut_short = words[status::RECORD_WORDS as usize] as usize > records.len();
    match Fault::read(words, manifest, &mut strings)? {
        Some(fault) => Err(Error::Fault(Box::new(Fault { printed: text, ..fault }))),
        None => Ok(Printed { text, is_cut_short, ..Printed::default() }),
    }
}

/// Adds findings to a file, a line of JSON for each. Several processes may share the file.
pub fn append_findings(path: &Path, findings: &Findings) -> std::io::Result<()> {
    let lines =
        findings.iter().map(|finding| serde_json::to_string(finding).map(|line| line + "\n"));
    let text: String = lines.collect::<Result<_, _>>()?;
    File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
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
        let (context, address) = (&self.module.context, self.module.pointers.widen(pointer));
        let Some(place) = context.heaps().find(address).cloned() else {
            return Ok(if pointer == 0 { "(null)" } else { "(not in global memory)" }.into());
        };
        let start = address - place.address;
        let span = place.span.part(start, LONGEST.min(place.span.size - start));
        let (mut bytes, rows) = (vec![0; span.size as usize], Rows::line(span.size));
        context.device().batch(|batch| batch.read(&Region::of(span), &mut bytes, rows))?;
        Ok(bytes.into_iter().take_while(|&byte| byte != 0).collect())
    }
}
