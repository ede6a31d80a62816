//! `#[derive(Tuple)]`.
//!
//! A type travels as its *shape*: its fields as nested pairs, its variants as nested `Result`s. The
//! data plane knows how to archive those, so all that is generated here is a borrowed twin of the
//! type and the conversions between the three.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, Member, Type, parse_macro_input, parse_quote};

/// Lets a struct or an enum travel on a stream, and declares `NameRef`, its borrowed twin.
///
/// A type without any fields is its own twin, and has to derive `Clone`, `Copy` and `Debug` too.
#[proc_macro_derive(Tuple)]
pub fn derive_tuple(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// One variant of an enum, or a whole struct.
struct Variant<'a> {
    name: Option<&'a Ident>,
    fields: &'a Fields,
}

impl Variant<'_> {
    fn bindings(&self) -> impl Iterator<Item = (Ident, &Type)> {
        self.fields.iter().enumerate().map(|(i, field)| (format_ident!("field{i}"), &field.ty))
    }

    /// This variant of `owner` with `value` for each field, as a pattern or an expression.
    fn with(&self, owner: &Ident, value: impl Fn(Ident, &Type) -> TokenStream) -> TokenStream {
        let (name, members) = (self.name.iter(), self.fields.members());
        let values = self.bindings().map(|(binding, ty)| value(binding, ty));
        quote!(#owner #(::#name)* { #(#members: #values),* })
    }

    fn bound(&self, owner: &Ident) -> TokenStream {
        self.with(owner, |binding, _| quote!(#binding))
    }
}

fn pairs<T: ToTokens>(items: impl Iterator<Item = T>) -> TokenStream {
    let items: Vec<T> = items.collect();
    items.iter().rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// The shape of `variants`, and for each of them its fields' bindings in that shape.
fn shape(variants: &[Variant]) -> (TokenStream, Vec<TokenStream>) {
    if let [only] = variants {
        let bindings = pairs(only.bindings().map(|(binding, _)| binding));
        return (pairs(only.bindings().map(|(_, ty)| ty)), vec![bindings]);
    }
    let (left, right) = variants.split_at(variants.len() / 2);
    let ((left, oks), (right, errs)) = (shape(left), shape(right));
    let oks = oks.iter().map(|inner| quote!(::core::result::Result::Ok(#inner)));
    let errs = errs.iter().map(|inner| quote!(::core::result::Result::Err(#inner)));
    (quote!(::core::result::Result<#left, #right>), oks.chain(errs).collect())
}

fn variants(input: &DeriveInput) -> syn::Result<Vec<Variant<'_>>> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let advice = "a tuple owns its fields; to emit borrowed data, use its derived `Ref` twin";
        return Err(Error::new_spanned(lifetime, advice));
    }
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant { name: None, fields: &data.fields }]),
        Data::Enum(data) if !data.variants.is_empty() => {
            let variants = data.variants.iter();
            Ok(variants.map(|it| Variant { name: Some(&it.ident), fields: &it.fields }).collect())
        }
        _ => Err(Error::new_spanned(&input.ident, "a tuple is a struct or an enum with variants")),
    }
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (name, variants) = (&input.ident, variants(input)?);
    let mut generics = input.generics.clone();
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::squall::Tuple)));
    let (params, arguments, bounds) = generics.split_for_impl();

    let borrows = variants.iter().any(|variant| !variant.fields.is_empty());
    let twin = if borrows { format_ident!("{name}Ref") } else { name.clone() };
    let mut twin_generics = generics.clone();
    if borrows {
        twin_generics.params.insert(0, parse_quote!('view));
    }
    let (twin_params, twin_arguments, _) = twin_generics.split_for_impl();

    let (shape, shaped) = shape(&variants);
    let shape = quote!(<#shape as ::squall::Tuple>);
    let owners: Vec<_> = variants.iter().map(|variant| variant.bound(name)).collect();
    let twins: Vec<_> = variants.iter().map(|variant| variant.bound(&twin)).collect();
    let owned = variants.iter().map(|variant| {
        variant.with(name, |field, ty| quote!(<#ty as ::squall::Tuple>::owned(#field)))
    });
    let view = |field, ty: &Type| quote!(::squall::Emit::<#ty>::as_view(#field));
    let views: Vec<_> = variants.iter().map(|variant| variant.with(&twin, view)).collect();
    let keys = variants.iter().map(|variant| {
        let label = variant.name.map(|name| name.to_string().into_token_stream());
        pairs(label.into_iter().chain(variant.bindings().map(|(field, _)| quote!(#field))))
    });
    let texts = variants.iter().map(type_text);

    let twin_only = borrows.then(|| {
        let declaration = declare_twin(input, &twin, &twin_generics, &variants);
        let debugs = variants.iter().map(|variant| debug(name, variant));
        quote! {
            #declaration
            impl #twin_params ::core::marker::Copy for #twin #twin_arguments #bounds {}
            impl #twin_params ::core::clone::Clone for #twin #twin_arguments #bounds {
                fn clone(&self) -> Self { *self }
            }
            impl #twin_params ::core::fmt::Debug for #twin #twin_arguments #bounds {
                fn fmt(&self, f: &mut ::core::fmt::Formatter) -> ::core::fmt::Result {
                    match self { #(#twins => #debugs,)* }
                }
            }
            impl #twin_params ::squall::Emit<#name #arguments> for #twin #twin_arguments #bounds {
                #[inline]
                fn as_view(&self) -> <#name #arguments as ::squall::Tuple>::Ref<'_> {
                    match self { #(#twins => #views,)* }
                }
            }
        }
    });

    Ok(quote! {
        #twin_only
        impl #params ::squall::Element for #name #arguments #bounds {}
        impl #params ::squall::Tuple for #name #arguments #bounds {
            type Ref<'view> = #twin #twin_arguments;
            type Archived = #shape::Archived;
            type Wire<'view> = #shape::Wire<'view>;

            fn type_text() -> ::std::string::String {
                [#(#texts),*].join(" | ")
            }
            fn owned(view: Self::Ref<'_>) -> Self {
                match view { #(#twins => #owned,)* }
            }
            #[inline]
            fn wire(view: Self::Ref<'_>) -> Self::Wire<'_> {
                #shape::wire(match view { #(#twins => #shaped,)* })
            }
            #[inline]
            fn view(archived: &Self::Archived) -> Self::Ref<'_> {
                match #shape::view(archived) { #(#shaped => #twins,)* }
            }
        }
        impl #params ::squall::Emit<Self> for #name #arguments #bounds {
            #[inline]
            fn as_view(&self) -> <Self as ::squall::Tuple>::Ref<'_> {
                match self { #(#owners => #views,)* }
            }
        }
        impl #twin_params ::squall::KeyPart for #twin #twin_arguments #bounds {
            #[inline]
            fn chain(&self, hash: u64) -> u64 {
                match self { #(#twins => ::squall::KeyPart::chain(&#keys, hash),)* }
            }
        }
    })
}

fn declare_twin(
    input: &DeriveInput,
    twin: &Ident,
    generics: &syn::Generics,
    variants: &[Variant],
) -> TokenStream {
    let borrowed = variants.iter().map(|variant| {
        let mut fields = variant.fields.clone();
        for field in &mut fields {
            let ty = &field.ty;
            field.ty = parse_quote!(<#ty as ::squall::Tuple>::Ref<'view>);
            field.attrs.retain(|attribute| attribute.path().is_ident("doc"));
        }
        let name = variant.name;
        quote!(#name #fields)
    });
    let (visibility, bounds) = (&input.vis, &generics.where_clause);
    let item = match (&input.data, variants[0].fields) {
        (Data::Enum(_), _) => quote!(enum #twin #generics #bounds { #(#borrowed),* }),
        (_, Fields::Named(_)) => quote!(struct #twin #generics #bounds #(#borrowed)*),
        _ => quote!(struct #twin #generics #(#borrowed)* #bounds;),
    };
    let doc = format!("A borrowed [`{}`]: what a bolt reads in place, or emits.", input.ident);
    quote!(#[doc = #doc] #[allow(missing_docs)] #visibility #item)
}

/// Names the fields and not the type, so that renaming that leaves checkpoints readable.
fn type_text(variant: &Variant) -> TokenStream {
    let name = variant.name.map_or(String::new(), |name| format!("{name} "));
    let (members, types) = (variant.fields.members(), variant.bindings().map(|(_, ty)| ty));
    let labels = members.map(|member| member.to_token_stream().to_string());
    quote!({
        let fields: &[::std::string::String] =
            &[#(::std::format!("{}: {}", #labels, <#types as ::squall::Tuple>::type_text())),*];
        ::std::format!("{}{{{}}}", #name, fields.join(", "))
    })
}

/// Prints a twin under its owner's name, which is the one that its user wrote.
fn debug(owner: &Ident, variant: &Variant) -> TokenStream {
    let name = variant.name.unwrap_or(owner).to_string();
    let fields =
        variant.fields.members().zip(variant.bindings()).map(|(member, (field, _))| match member {
            Member::Named(label) => quote!(.field(stringify!(#label), #field)),
            Member::Unnamed(_) => quote!(.field(#field)),
        });
    match variant.fields {
        Fields::Named(_) => quote!(f.debug_struct(#name) #(#fields)* .finish()),
        _ => quote!(f.debug_tuple(#name) #(#fields)* .finish()),
    }
}
