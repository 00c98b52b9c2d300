//! What the front end refuses, warns of and infers, through the public interface.

mod linking;
mod operands;
mod warnings;

use ptx2spv_translator::{Module, Source};

/// The line on which [`module`] puts the first statement.
const FIRST_LINE: u32 = 7;

/// A kernel `k` of these statements, one a line. A register is named after its type.
fn module(version: &str, target: &str, statements: &[&str]) -> Module {
    let types = "b16 u16 f16 b32 u32 s32 f32 b64 u64 f64".split(' ');
    let registers: String = types.map(|ty| format!(".reg .{ty} {ty}; ")).collect();
    let text = format!(
        ".version {version}\n.target {target}\n.address_size 64
        .global .u32 g[4]; .const .u32 c[4]; .shared .u32 s[4]; .func f(.reg .f32 x) {{ ret; }}
        .entry k(.param .u32 parameter) {{
        .reg .pred p; .local .u32 l[4]; {registers}
        {};\n}}",
        statements.join(";\n")
    );
    Module::link([Source::new("k.ptx", text)]).unwrap_or_else(|error| panic!("{error}"))
}
