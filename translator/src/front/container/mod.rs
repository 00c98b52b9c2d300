//! Finds the PTX in whatever wraps it.
//!
//! Every length in a container is checked against the bytes that are there, and all that is
//! decompressed from one input counts against one limit.

mod binary;
mod dump;
mod fatbin;
mod found;
mod groups;
#[cfg(test)]
mod tests;
mod text;
mod trace;

use self::found::Found;
pub use self::groups::{kernel_names, link_groups};
use crate::{Error, Source, limits};

/// The translation units in `bytes`, recognised by content; `name` is for messages. Of a unit's
/// alternatives it takes the one for `sm_<arch>`, or else the best that is supported.
///
/// ```
/// let saved = "\u{feff}a title\r\n.version 8.0\r\n.target sm_80\r\n";
/// let units = ptx2spv_translator::extract("saved.txt", saved.as_bytes(), None)?;
/// assert_eq!(units[0].text, ".version 8.0\n.target sm_80\n");
/// assert_eq!(units[0].first_line, 2);
/// # Ok::<(), ptx2spv_translator::Error>(())
/// ```
///
/// # Errors
///
/// If there is no PTX, none for `arch`, or the container is damaged or past a limit.
pub fn extract(name: &str, bytes: &[u8], arch: Option<u32>) -> Result<Vec<Source>, Error> {
    let refuse = |problem| Error::new(name, None, problem);
    let mut found = Found::new(name, arch);
    if binary::has_magic(bytes) || !text::is_text(bytes) {
        binary::read(bytes, &mut found).map_err(refuse)?;
        return found.finish(|| why_no_ptx(bytes)).map_err(refuse);
    }
    if bytes.len() as u64 > limits::TEXT_BYTES {
        return Err(refuse(found::too_much_text()));
    }
    let text = text::decode(bytes);
    if text::starts_with_directive(&text) {
        return Ok(vec![Source::new(name, text)]);
    }
    if dump::is_dump(&text) {
        dump::read(&text, &mut found);
    } else if let Some(start) = text::versions(text.as_bytes()).next() {
        return Ok(vec![below_other_text(name, &text, start)]);
    } else if trace::is_trace(&text) {
        return Ok(vec![trace::rebuild(name, &text)?]);
    }
    found.finish(|| why_no_ptx(text.as_bytes())).map_err(refuse)
}

/// The PTX from `start` on, below a title or the header of a cache entry that lost its NULs.
fn below_other_text(name: &str, text: &str, start: usize) -> Source {
    let (above, ptx) = text.split_at(start);
    if above.lines().any(text::starts_with_directive) {
        // That is misplaced PTX, not a title: the parser will point at it.
        return Source::new(name, text);
    }
    let is_cache_entry = ["HOST64", "HOST32"].iter().any(|mark| above.contains(mark));
    let length = if is_cache_entry { text::length_of_ptx(ptx) } else { ptx.len() };
    let first_line = 1 + text::line_breaks(above.as_bytes());
    Source { first_line, ..Source::new(name, &ptx[..length]) }
}

fn why_no_ptx(bytes: &[u8]) -> &'static str {
    let has = |word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
    let packed = [&b"PK\x03\x04"[..], b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"];
    if bytes.trim_ascii().is_empty() {
        "the file is empty"
    } else if packed.iter().any(|magic| bytes.starts_with(magic)) {
        "this is a compressed file or a wheel: unpack it, and give the file that holds the kernels"
    } else if binary::has_magic(bytes) {
        "this binary holds no CUDA code"
    } else if has("__global__") || has("__device__") {
        "this is CUDA source, not PTX: compile it first, with `nvcc -ptx`"
    } else if has(".entry") || has(".func") {
        "this is only a part of a PTX file: it lacks the `.version` line"
    } else {
        "this is not PTX, and holds none"
    }
}
