/// Declares a structure as Argo CD's Go types serialise: camelCase, every field optional on reading,
/// and the fields after `omitted_when_empty` left out when they hold nothing.
macro_rules! argo_struct {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$always_meta:meta])* pub $always:ident: $always_type:ty,)*
        }
        omitted_when_empty {
            $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$always_meta])* pub $always: $always_type,)*
            $($(#[$field_meta])* #[serde(skip_serializing_if = "crate::macros::is_default")] pub $field: $type,)*
        }
    };
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        argo_struct! { $(#[$meta])* pub struct $name {} omitted_when_empty { $($fields)* } }
    };
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
