//! The status buffer, where a kernel reports faults and `printf` output.
//!
//! It is an array of `u32`, zero before a launch. The constants here index it.

use serde::{Deserialize, Serialize};

/// The word that holds the `FLAG_` bits.
pub const FLAGS: u32 = 0;
/// The driver cut a loop short: the results are wrong.
pub const FLAG_LOOP_CUT: u32 = 1;
/// A resumable kernel is not done: clear this bit, and dispatch the same workgroups again.
pub const FLAG_UNFINISHED: u32 = 2;
/// The word that holds 1 + the index of the first [`Site`] that faulted, or 0.
pub const FAULT_SITE: u32 = 1;
/// Three words: that fault's `%ctaid`.
pub const FAULT_BLOCK: u32 = 2;
/// Three words: that fault's `%tid`.
pub const FAULT_THREAD: u32 = 5;
/// Up to seven words, as the [`SiteKind`] says.
pub const FAULT_DETAIL: u32 = 8;
/// The word that counts the words of `printf` records, those that did not fit included.
pub const RECORD_WORDS: u32 = 15;
/// From here to [`Status::records_start`], a bit for each site at which a deadlocked thread waits.
/// Any words after those bits are the kernel's own.
pub const WAITING_SITES: u32 = 16;

/// What one kernel may write in the status buffer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The places that can fault or wait.
    pub sites: Vec<Site>,
    /// The word at which `printf` records start; they may fill the rest of the buffer. A record
    /// is its length in words, the format's address (two words), then the arguments as `vprintf`
    /// got them. One that does not fit is not written.
    pub records_start: u32,
    /// Whether the kernel calls `printf`.
    pub prints: bool,
    /// The formats that are known before the launch.
    pub formats: Vec<Format>,
    /// Whether the kernel may set [`FLAG_LOOP_CUT`].
    pub detects_cut_loops: bool,
    /// If present, the kernel writes no global memory but the allocations of these pointers and
    /// variables, so that only they need restoring after a cut. It drops any other write and sets
    /// [`FLAG_LOOP_CUT`], and a fault may then be due to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined_writes: Option<Vec<super::Resource>>,
    /// Whether each record goes on after its arguments with copies of the strings that they name: for
    /// each its address (two words), its length in bytes (one word), and its bytes, in whole words. The
    /// record's last word then counts the words of the arguments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copies_strings: bool,
}

/// A `printf` format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Format {
    /// Its first byte among the module's variables.
    pub offset: u64,
    /// Its text.
    pub text: String,
}

/// A place in the PTX that can fault or wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// What happens there.
    #[serde(flatten)]
    pub kind: SiteKind,
    /// The PTX file.
    pub file: String,
    /// The line in it, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
    /// The text of that line.
    pub text: String,
    /// The `file:line` of the source that `.loc` names.
    pub source: Option<String>,
}

/// What happens at a site.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SiteKind {
    /// `trap` or `brkpt`, or an instruction that traps on these operands.
    Trap,
    /// A failed `assert`. The detail has the addresses of the message, the file's name and the
    /// function's name, two words each, then the line.
    Assert,
    /// Calls went deeper than the stack allows.
    StackOverflow,
    /// An indirect call to an address that is no function of that signature.
    BadCall,
    /// A handle that stands for no texture, surface or sampler that suits the instruction.
    BadHandle,
    /// An access outside a surface, in the `.trap` mode.
    OutsideSurface,
    /// A place where threads wait. As a fault, a deadlock; see [`WAITING_SITES`]. If the first word of
    /// the detail is 1, it is a loop that does nothing and never ends.
    Wait,
    /// An access that is out of bounds or misaligned. The detail has the address (two words), then
    /// 1 if it is misaligned, else 0. With a `variable`, or outside global memory, the address is
    /// the offset in that variable or space, and a fourth word has its size.
    Access {
        /// `global`, `shared`, `local` or `param`.
        space: String,
        /// The variable that the address came from, where that is known.
        variable: Option<String>,
        /// Bytes accessed.
        bytes: u32,
        /// Whether it writes.
        writes: bool,
    },
    /// An operand, such as a descriptor, has a value that is invalid or is not supported.
    Refused {
        /// What is wrong with it.
        cause: String,
    },
}
