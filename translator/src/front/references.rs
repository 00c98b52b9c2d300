//! A module's `.texref`, `.surfref` and `.samplerref` variables: their handles and initializers.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::Problem;
use crate::error::Diagnostic;
use crate::front::link::{Program, layout};
use crate::front::syntax::ast::{FieldValue, Initializer, Item, Text, Variable};
use crate::images::{Address, Filter, Kind, Object, Sampling, Slot};

/// The references that a kernel names.
#[derive(Default)]
pub(crate) struct References {
    /// The number of each of the module's references, which is the same in all its kernels.
    numbers: OnceCell<FxHashMap<Text, u32>>,
    named: Vec<Reference>,
}

pub(crate) struct Reference {
    name: Text,
    pub(crate) kind: Kind,
    pub(crate) handle: u64,
    /// What its initializer says, if it has one.
    declared: Option<Sampling>,
}

impl References {
    /// The handle of a reference that the kernel names.
    pub(crate) fn handle(
        &mut self,
        program: &Program,
        variable: &Variable,
    ) -> Result<u64, Diagnostic> {
        let name = &variable.name;
        if let Some(known) = self.named.iter().find(|known| known.name == name.text) {
            return Ok(known.handle);
        }
        let kind = match &*variable.ty.text {
            "surfref" => Kind::Surface,
            "samplerref" => Kind::Sampler,
            _ => Kind::Texture,
        };
        let problem = || Problem::invalid("a reference must be declared outside any function");
        let number = self.number(program, &name.text).ok_or_else(|| problem().at(name.span))?;
        let (handle, declared) =
            (kind.reference_handle(number), declared_sampling(variable, kind)?);
        self.named.push(Reference { name: name.text.clone(), kind, handle, declared });
        Ok(handle)
    }

    pub(crate) fn number(&self, program: &Program, name: &str) -> Option<u32> {
        let numbers = self.numbers.get_or_init(|| {
            let mut numbers = FxHashMap::default();
            for (_, item) in program.items() {
                if let Item::Variable(variable) = item
                    && layout::is_reference(variable)
                {
                    let next = numbers.len() as u32;
                    numbers.entry(variable.name.text.clone()).or_insert(next);
                }
            }
            numbers
        });
        numbers.get(name).copied()
    }

    pub(crate) fn named(&self) -> &[Reference] {
        &self.named
    }
}

impl Reference {
    /// What the reference stands for when `bound` is bound to it. A sampler needs no binding if it
    /// has an initializer; a texture's initializer fills in what its binding leaves at the default.
    pub(crate) fn object(&self, bound: Option<Object>) -> Option<Object> {
        match (bound, self.declared) {
            (None, Some(declared)) if self.kind == Kind::Sampler => Some(Object::Sampler(declared)),
            (Some(Object::Texture(texels, mut sampling)), Some(declared)) => {
                sampling.normalized |= declared.normalized;
                if sampling.filter == Filter::default() {
                    sampling.filter = declared.filter;
                }
                if sampling.address == [Address::default(); 3] {
                    sampling.address = declared.address;
                }
                Some(Object::Texture(texels, sampling))
            }
            _ => bound,
        }
    }

    pub(crate) fn slot(&self) -> Slot {
        Slot::Reference(self.name.to_string())
    }
}

fn declared_sampling(variable: &Variable, kind: Kind) -> Result<Option<Sampling>, Diagnostic> {
    let Some(Initializer::Fields(fields)) = &variable.initializer else { return Ok(None) };
    let mut sampling = Sampling { normalized: kind == Kind::Sampler, ..Sampling::default() };
    for (name, value) in fields {
        if set_field(&mut sampling, &name.text, value).is_none() {
            let message = format!("a `.{}` has no such `{}`", variable.ty.text, name.text);
            return Err(Problem::invalid(message).at(name.span));
        }
    }
    Ok(Some(sampling))
}

fn set_field(sampling: &mut Sampling, field: &str, value: &FieldValue) -> Option<()> {
    let among = |words: &[&str]| match value {
        FieldValue::Word(word) => words.iter().position(|choice| word == choice),
        FieldValue::Integer(number) => (*number < words.len() as u64).then_some(*number as usize),
    };
    let address = || Some(Address::IN_PTX[among(&Address::IN_PTX.map(|(word, _)| word))?].1);
    let truth = || among(&["false", "true"]).map(|index| index == 1);
    match field {
        "addr_mode_0" => sampling.address[0] = address()?,
        "addr_mode_1" => sampling.address[1] = address()?,
        "addr_mode_2" => sampling.address[2] = address()?,
        "filter_mode" => {
            sampling.filter = [Filter::Point, Filter::Linear][among(&["nearest", "linear"])?]
        }
        "normalized_coords" => sampling.normalized = truth()?,
        "force_unnormalized_coords" => sampling.normalized = !truth()?,
        // Binding an image sets these.
        "width" | "height" | "depth" | "channel_data_type" | "channel_order" | "array_size"
        | "num_mipmap_levels" | "num_samples" | "memory_layout" => {}
        _ => return None,
    }
    Some(())
}
