//! The sizes of variables, and where a kernel's parameters lie.

use super::Type;
use crate::Problem;
use crate::error::Diagnostic;
use crate::front::syntax::ast::{Function, Space, Variable};
use crate::manifest::Parameter;

/// CUDA's own limit is 32,764.
const MAX_PARAMETER_BYTES: u64 = 1 << 16;

/// Whether it is a texture, sampler or surface. As a parameter, each is a 64-bit handle.
pub(crate) fn is_reference(variable: &Variable) -> bool {
    variable.space == Space::Tex
        || matches!(&*variable.ty.text, "texref" | "samplerref" | "surfref")
}

pub(crate) fn element_type(variable: &Variable) -> Type {
    Type::named(&variable.ty.text).unwrap_or(Type::B64)
}

/// Bytes in an element, which may be a vector.
pub(crate) fn element_bytes(variable: &Variable) -> u32 {
    element_type(variable).bytes() * u32::from(variable.lanes)
}

pub(crate) fn alignment(variable: &Variable) -> u32 {
    variable.align.unwrap_or(element_bytes(variable).next_power_of_two())
}

/// Bytes in the variable; none if its extent is left open.
pub(crate) fn size(variable: &Variable, limit: u64) -> Result<u64, Diagnostic> {
    let extents = variable.dimensions.iter().map(|extent| extent.unwrap_or(0));
    let bytes = extents.fold(element_bytes(variable).into(), u64::saturating_mul);
    if bytes > limit || u64::from(alignment(variable)) > limit {
        let what = format!("the size in bytes of `{}`", variable.name.text);
        return Err(Problem::too_large(what, limit).at(variable.name.span));
    }
    Ok(bytes)
}

pub(crate) fn parameters(kernel: &Function) -> Result<Vec<Parameter>, Diagnostic> {
    let mut end = 0;
    let place = |variable: &Variable| {
        let size = size(variable, MAX_PARAMETER_BYTES)?;
        let offset = u64::next_multiple_of(end, alignment(variable).into());
        end = offset + size;
        if end > MAX_PARAMETER_BYTES {
            let what = format!("the size in bytes of the parameters of `{}`", kernel.name.text);
            return Err(Problem::too_large(what, MAX_PARAMETER_BYTES).at(variable.name.span));
        }
        let space_name = |space| format!("{space:?}").to_lowercase();
        Ok(Parameter {
            name: variable.name.text.to_string(),
            ty: variable.ty.text.to_string(),
            points_to: variable
                .pointer
                .map(|pointer| pointer.space.map_or("generic".into(), space_name)),
            offset: offset as u32,
            size: size as u32,
        })
    };
    kernel.signature.parameters.iter().map(place).collect()
}
