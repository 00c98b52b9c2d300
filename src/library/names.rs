//! C++ names of kernels, and choosing kernels by name.

use std::collections::HashSet;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use ptx2spv_translator::kernel_names;
use rayon::prelude::*;
use wildmatch::WildMatch;

use super::{Group, Kernel};
use crate::failure::Failure;
use crate::files;

/// Substitutions let a short name stand for one of any length.
const LONGEST_DEMANGLED: usize = 1 << 16;

/// A string that refuses to grow past [`LONGEST_DEMANGLED`].
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn demangle_with(name: &str, options: DemangleOptions) -> Option<String> {
    let symbol = Symbol::new_with_options(name, &ParseOptions::default()).ok();
    let mut text = Bounded(String::new());
    // Without the prefix, a plain name such as `f` would be read as a type.
    symbol.filter(|_| name.starts_with("_Z"))?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// `scale<float>(float*, int)`, if `name` is mangled.
pub fn demangle(name: &str) -> Option<String> {
    demangle_with(name, DemangleOptions::new().no_return_type())
}

/// The C++ types of a kernel's arguments, if its name is mangled.
pub fn argument_types(name: &str) -> Option<Vec<String>> {
    let demangled = demangle(name)?;
    let mut rest = demangled.strip_suffix(')')?;
    let mut types = Vec::new();
    let mut depth = 0;
    for (at, character) in rest.char_indices().rev() {
        match character {
            ',' | '(' if depth == 0 => {
                types.push(rest[at + 1..].trim().to_owned());
                rest = &rest[..at];
                if character == '(' {
                    return Some(types.into_iter().rev().filter(|ty| !ty.is_empty()).collect());
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// What a case file calls a C++ type, or its elements.
pub fn case_type(cpp_type: &str) -> Option<&'static str> {
    Some(match cpp_type {
        "float" | "float2" | "float3" | "float4" => "f32",
        "double" | "double2" => "f64",
        "__half" | "__half2" => "f16",
        "__nv_bfloat16" | "__nv_bfloat162" => "bf16",
        "char" | "signed char" => "s8",
        "bool" | "unsigned char" => "u8",
        "short" => "s16",
        "unsigned short" => "u16",
        "int" | "int2" | "int4" => "s32",
        "unsigned int" => "u32",
        "long" | "long long" => "s64",
        "unsigned long" | "unsigned long long" => "u64",
        _ => return None,
    })
}

/// The ways to write a kernel's name, without spaces: `_Z...`, `n::f<int>(int*)`, the same with
/// `void` before it, `n::f<int>`, `n::f` and `f`.
fn spellings(name: &str) -> Vec<String> {
    let mut spellings = vec![name.to_owned()];
    spellings.extend(demangle(name));
    spellings.extend(demangle_with(name, DemangleOptions::new()));
    if let Some(bare) = demangle_with(name, DemangleOptions::new().no_return_type().no_params()) {
        let path = bare.split('<').next().unwrap_or_default();
        spellings.extend([&bare, path, path.rsplit("::").next().unwrap_or(path)].map(String::from));
    }
    spellings.iter().map(|spelling| spelling.replace(' ', "")).collect()
}

/// Whether each group may hold a kernel that is wanted, or one whose file stem could clash with such a
/// kernel's. Gives nothing if all are needed: for no names, or to find the nearest to a wrong one.
pub(super) fn needed_groups(groups: &[Group], wanted: &[String]) -> Option<Vec<bool>> {
    wanted.first()?;
    let stem = |name: &str| files::safe_stem(name).to_lowercase();
    let names: Vec<Vec<&str>> =
        groups.par_iter().map(|(_, units)| units.iter().flat_map(kernel_names).collect()).collect();
    let spellings: Vec<_> = names.par_iter().flatten().map(|name| spellings(name)).collect();
    let mut stems = HashSet::new();
    for wanted in wanted {
        let plain = wanted.replace(' ', "");
        let pattern = WildMatch::new(&plain);
        let mut matching = spellings
            .iter()
            .filter(|all| all.iter().any(|spelling| pattern.matches(spelling)))
            .peekable();
        matching.peek()?;
        stems.extend(matching.map(|all| stem(&all[0])));
    }
    let is_needed = |names: &Vec<&str>| names.iter().any(|name| stems.contains(&stem(name)));
    Some(names.iter().map(is_needed).collect())
}

/// The ways to write the names of some kernels.
pub struct Names(Vec<Vec<String>>);

impl Names {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(spellings).collect())
    }

    /// The numbers of the kernels that `wanted` names. A name is a pattern only if no kernel has it.
    pub fn find(&self, wanted: &str) -> Result<Vec<usize>, Failure> {
        let matching = |fits: &dyn Fn(&[String]) -> bool| {
            let numbers: Vec<_> = (0..self.0.len()).filter(|&at| fits(&self.0[at])).collect();
            Some(numbers).filter(|numbers| !numbers.is_empty())
        };
        let plain = wanted.replace(' ', "");
        let pattern = WildMatch::new(&plain);
        let found = matching(&|all| all[0] == plain)
            .or_else(|| matching(&|all| all.contains(&plain)))
            .or_else(|| matching(&|all| all.iter().any(|spelling| pattern.matches(spelling))));
        found.ok_or_else(|| {
            let likeness = |name: &&String| (strsim::jaro_winkler(name, &plain) * 1e6) as u32;
            let nearest = self.0.iter().flatten().max_by_key(likeness).map_or("", String::as_str);
            Failure::input(format!("no kernel matches `{wanted}`; the nearest is `{nearest}`"))
        })
    }
}

/// The kernels that any of `wanted` names.
pub(super) fn select(kernels: Vec<Kernel>, wanted: &[String]) -> Result<Vec<Kernel>, Failure> {
    let names = Names::new(kernels.iter().map(|kernel| &*kernel.name));
    let mut chosen = HashSet::new();
    for wanted in wanted {
        chosen.extend(names.find(wanted)?);
    }
    let numbered = kernels.into_iter().enumerate();
    Ok(numbered.filter_map(|(index, kernel)| chosen.contains(&index).then_some(kernel)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_is_not_demangled() {
        assert_eq!(demangle("f"), None);
    }

    #[test]
    fn arguments_are_split_outside_templates() {
        assert_eq!(
            argument_types("_Z1kIfEv4PairIiT_EPKS1_").unwrap(),
            ["Pair<int, float>", "float const*"]
        );
        assert_eq!(argument_types("_Z1kv").unwrap(), [""; 0]);
    }
}
