//! The attribute that makes a Rust function into one of CUDA's calls.

use proc_macro::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Expr, FnArg, ItemFn, Token, parse_macro_input};

/// Exports a function that returns a `Result` under its own name, as a C function that returns a status.
/// That runs it through the `enter` of its crate. Rust code can still call the function itself.
///
/// | argument | effect |
/// | --- | --- |
/// | `3020` | `cuGetProcAddress` finds it from this version of CUDA on |
/// | `ptsz`, `ptds` | It also has a name with this suffix, under which stream 0 is the thread's own |
/// | `cuOther`, `cuOther = 2000` | It also has this name |
#[proc_macro_attribute]
pub fn call(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let arguments =
        parse_macro_input!(arguments with Punctuated::<Expr, Token![,]>::parse_terminated);
    let function = parse_macro_input!(item as ItemFn);
    let own = &function.sig.ident;
    let (mut names, mut suffix) = (vec![(own.to_string(), None)], None);
    for argument in arguments {
        let text = |expression: &Expr| quote!(#expression).to_string();
        match argument {
            Expr::Lit(_) | Expr::Group(_) => names[0].1 = Some(argument),
            Expr::Assign(alias) => names.push((text(&alias.left), Some(*alias.right))),
            _ if text(&argument).starts_with("pt") => suffix = Some(text(&argument)),
            _ => names.push((text(&argument), None)),
        }
    }

    let typed = |input: &'_ FnArg| {
        if let FnArg::Typed(input) = input { Some(input.ty.clone()) } else { None }
    };
    let types: Vec<_> = function.sig.inputs.iter().filter_map(typed).collect();
    let values: Vec<_> = (0..types.len()).map(|number| format_ident!("argument{number}")).collect();
    let exports = names.iter().map(|(name, since)| {
        let per_thread = suffix.as_ref().map(|suffix| {
            let name = format!("{name}_{suffix}");
            quote! {
                #[unsafe(export_name = #name)]
                extern "C" fn per_thread(#(#values: #types),*) -> ::cuda_api::Status {
                    ::cuda_api::with_per_thread_stream(|| plain(#(#values),*))
                }
            }
        });
        let other = format_ident!("{}", if suffix.is_some() { "per_thread" } else { "plain" });
        let entry =
            since.as_ref().map(|since| quote!(crate::entry!(#name, #since, plain, #other);));
        quote! {
            #[allow(unsafe_code)]
            const _: () = {
                #[unsafe(export_name = #name)]
                extern "C" fn plain(#(#values: #types),*) -> ::cuda_api::Status {
                    crate::enter(|| #own(#(#values),*))
                }
                #per_thread
                #entry
            };
        }
    });
    quote!(#[allow(non_snake_case, clippy::too_many_arguments)] #function #(#exports)*).into()
}
