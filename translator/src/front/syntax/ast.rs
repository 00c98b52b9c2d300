//! The syntax tree of one translation unit.
//!
//! It records what was written, not what it means: names are unresolved, and an instruction is an
//! opcode, modifiers and operands, whichever they are. Constant expressions are already folded.
//! Directives that change no result (`.pragma`, `.section`, ...) are left out.

use smallvec::SmallVec;

use crate::error::Span;

/// A string that is held inline when short.
pub(crate) type Text = compact_str::CompactString;

/// A word and its place. A directive or modifier comes without its dot; its span has the dot.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Name {
    pub(crate) text: Text,
    pub(crate) span: Span,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unit {
    /// `.version`, as major and minor.
    pub(crate) version: (u32, u32),
    /// The words of `.target`: `sm_90a`, `texmode_independent`, `map_f64_to_f32`, ...
    pub(crate) target: Vec<Name>,
    /// `.address_size`, if it is stated: 32 or 64.
    pub(crate) address_size: Option<u32>,
    /// `.file` numbers and their paths.
    pub(crate) files: Vec<(u32, String)>,
    pub(crate) items: Vec<Item>,
}

impl Unit {
    /// The number in the target's name: 90 for `sm_90a`.
    pub(crate) fn arch(&self) -> Option<u32> {
        self.target.iter().find_map(|word| super::arch_number(&word.text))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Variable(Variable),
    Function(Function),
    /// `.alias name, target;`
    Alias {
        name: Name,
        target: Name,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Linkage {
    #[default]
    Internal,
    Extern,
    Visible,
    Weak,
    Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    /// Also the numbered banks of old versions, `.const[2]`.
    Const,
    Tex,
}

/// One declared name. `.reg .b32 a, b;` gives two.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Variable {
    pub(crate) name: Name,
    pub(crate) linkage: Linkage,
    pub(crate) space: Space,
    /// `.align`, a power of two.
    pub(crate) align: Option<u32>,
    /// 1, or the 2, 4 or 8 of `.v2`, `.v4` and `.v8`.
    pub(crate) lanes: u8,
    /// One of the ISA's type names: `u32`, `f16x2`, `b128`, `pred`, `texref`, `samplerref`, ...
    pub(crate) ty: Name,
    /// The count in `%r<8>`, which declares `%r0` to `%r7`.
    pub(crate) range: Option<u32>,
    /// The extents of an array, outermost first. Only the first can be `None`, from `[]`, and only
    /// where there is no initializer to take it from.
    pub(crate) dimensions: Vec<Option<u64>>,
    /// A kernel parameter's `.ptr`.
    pub(crate) pointer: Option<Pointer>,
    pub(crate) initializer: Option<Initializer>,
}

/// `.ptr .global .align 16`: what a parameter points to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pointer {
    /// `None` is a generic pointer, or an OpenCL image or sampler handle.
    pub(crate) space: Option<Space>,
    pub(crate) align: Option<u32>,
}

/// What follows `=`. Lists may be nested by dimension or flat, and shorter than the array.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Initializer {
    Constant(Constant),
    Address(Box<InitialAddress>),
    List(Vec<Initializer>),
    /// `{ filter_mode = nearest, width = 4 }`, of a texture, sampler or surface.
    Fields(Vec<(Name, FieldValue)>),
}

/// The address of a variable or function: `x`, `generic(x)+8` or `0xff00(x+8)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InitialAddress {
    pub(crate) symbol: Name,
    pub(crate) generic: bool,
    pub(crate) offset: i64,
    /// The one byte of the address that a mask keeps, from 0 for the lowest.
    pub(crate) byte: Option<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FieldValue {
    Word(Text),
    Integer(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant {
    /// Two's complement.
    Integer(u64),
    /// The bits of `0f3F800000`.
    F32(u32),
    /// The bits of `0d3FF0000000000000`, of a decimal such as `1.0`, or of a float expression.
    F64(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Function {
    pub(crate) name: Name,
    pub(crate) linkage: Linkage,
    /// `.entry`, as against `.func`.
    pub(crate) is_kernel: bool,
    pub(crate) signature: Signature,
    pub(crate) directives: Vec<Directive>,
    /// The statements between the outermost braces; `None` for a declaration.
    pub(crate) body: Option<Vec<Statement>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Signature {
    pub(crate) results: Vec<Variable>,
    /// Also those that a kernel of ISA 1.x declares at the top of its body.
    pub(crate) parameters: Vec<Variable>,
}

/// A known directive between a signature and its body: `.maxntid 256, 1, 1`, `.reqntid 128`,
/// `.noreturn`, `.reqnctapercluster 2`, ... The number of values is checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Directive {
    pub(crate) name: Name,
    pub(crate) values: SmallVec<[u32; 3]>,
}

/// A body is flat: `Open` and `Close` stand for inner braces, and are balanced.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Statement {
    Open,
    Close,
    Variable(Box<Variable>),
    Label(Name),
    Instruction(Instruction),
    /// `.loc`: where the instructions that follow came from. `file` is a number of [`Unit::files`].
    Loc {
        file: u32,
        line: u32,
        column: u32,
        /// The file, line and column of the call that they were inlined at.
        inlined_at: Option<[u32; 3]>,
    },
    /// `name: .callprototype (.param .b32 _) _ (.param .b32 _);`
    CallPrototype {
        name: Name,
        signature: Box<Signature>,
    },
    /// `name: .calltargets f, g;`
    CallTargets {
        name: Name,
        targets: Vec<Name>,
    },
    /// `name: .branchtargets a, b;`, with `L<3>` spelt out.
    BranchTargets {
        name: Name,
        targets: Vec<Name>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub(crate) guard: Option<Box<Guard>>,
    /// The word before the first dot: `cp` in `cp.async.ca`.
    pub(crate) opcode: Name,
    /// `global`, `shared::cta`, `L2::128B`, `1d`, `u32`, in the order written.
    pub(crate) modifiers: Vec<Name>,
    pub(crate) operands: Vec<Operand>,
}

impl Instruction {
    /// The opcode with its modifiers.
    pub(crate) fn span(&self) -> Span {
        self.opcode.span.to(self.modifiers.last().unwrap_or(&self.opcode).span)
    }
}

/// `@p` or `@!p`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Guard {
    pub(crate) negated: bool,
    pub(crate) predicate: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) kind: OperandKind,
    pub(crate) span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OperandKind {
    /// A register, special register, variable, function or label.
    Name(Text),
    /// `%tid.x`, `v.w`, `r.b0`, `r.h10`: a name, and what follows its dot.
    Member(Text, Box<Text>),
    Constant(Constant),
    /// `_`.
    Sink,
    /// `!p`.
    Not(Box<Operand>),
    /// `-r`, in `vmad`.
    Negated(Box<Operand>),
    /// `p|q` or `{a, b}|p`.
    Pair(Box<[Operand; 2]>),
    /// `{a, b}`.
    Vector(Vec<Operand>),
    /// `(a, b)`: the results or the arguments of a call.
    List(Vec<Operand>),
    /// `name+4` or `name-4`, outside brackets.
    Offset(Box<Operand>, i64),
    /// `name[3]` or `name[i+1]`: an array, and an index in elements, which is a `Constant`, a `Name`
    /// or an `Offset`.
    Element(Box<[Operand; 2]>),
    /// `[name+4]`, `[name]` or, with no base, `[4]`.
    Address {
        base: Option<Box<Operand>>,
        offset: i64,
    },
    /// `[texture, sampler, {x, y}]`: brackets with more than one operand.
    Bracketed(Vec<Operand>),
}
