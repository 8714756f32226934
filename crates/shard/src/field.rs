//! Translates values field by field. Each table that these macros read names all fields or variants of its type, so
//! one that is forgotten does not compile.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_sync::Options;
use tonic::Status;

use crate::{from_json, to_json};

/// A `Field` is a value that travels in a protobuf field of the type `M`.
pub trait Field<M>: Sized {
    fn write(&self) -> M;

    fn read(message: M) -> Result<Self, Status>;
}

/// Implements `Field` from one expression for each direction.
macro_rules! field {
    ($type:ty as $message:ty: |$value:ident| $write:expr, |$read_from:ident| $read:expr) => {
        impl $crate::Field<$message> for $type {
            fn write(&self) -> $message {
                let $value = self;
                $write
            }

            fn read($read_from: $message) -> Result<Self, tonic::Status> {
                Ok($read)
            }
        }
    };
}

field!(bool as bool: |value| *value, |value| value);
field!(i64 as i64: |value| *value, |value| value);
field!(u64 as u64: |value| *value, |value| value);
field!(usize as u64: |value| *value as u64, |value| value as usize);
field!(String as String: |text| text.clone(), |text| text);
field!(Box<str> as String: |text| text.to_string(), |text| text.into());
field!(Box<[u64]> as Vec<u64>: |values| values.to_vec(), |values| values.into());
field!(Options as String: |options| options.as_str().into(), |text| Options::from_annotation(&text));
field!(Value as String: |object| to_json(object), |text| from_json(&text)?);

impl<T: Field<M>, M> Field<M> for Box<T> {
    fn write(&self) -> M {
        T::write(self)
    }

    fn read(message: M) -> Result<Self, Status> {
        T::read(message).map(Box::new)
    }
}

impl<T: Field<M>, M> Field<Option<M>> for Option<T> {
    fn write(&self) -> Option<M> {
        self.as_ref().map(T::write)
    }

    fn read(message: Option<M>) -> Result<Self, Status> {
        message.map(T::read).transpose()
    }
}

impl<T: Field<M>, M> Field<Vec<M>> for Vec<T> {
    fn write(&self) -> Vec<M> {
        self.iter().map(T::write).collect()
    }

    fn read(messages: Vec<M>) -> Result<Self, Status> {
        messages.into_iter().map(T::read).collect()
    }
}

impl<K: Clone + Ord, V: Clone, M> Field<Vec<M>> for BTreeMap<K, V>
where
    (K, V): Field<M>,
{
    fn write(&self) -> Vec<M> {
        self.iter().map(|(key, value)| (key.clone(), value.clone()).write()).collect()
    }

    fn read(messages: Vec<M>) -> Result<Self, Status> {
        messages.into_iter().map(<(K, V)>::read).collect()
    }
}

pub fn missing<T>() -> Status {
    Status::invalid_argument(format!("the message has no known {}", std::any::type_name::<T>()))
}

/// Pairs a struct, or a tuple of two, with its message. `a: b` says that the message calls the field `b`.
macro_rules! message {
    (@field $message:ident $field:ident) => { $message.$field };
    (@field $message:ident $field:ident $renamed:ident) => { $message.$renamed };
    (@wire $type:ty as $message:ty) => {
        impl $crate::Wire for $type {
            type Message = $message;
        }
        field!($type as Option<$message>: |value| Some($crate::Wire::encode(value)), |message| $crate::Wire::require(message)?);
    };
    ($type:ty as $message:ty [$first:ident, $second:ident]) => {
        field!($type as $message: |pair| {
            type Message = $message;
            Message { $first: $crate::Field::write(&pair.0), $second: $crate::Field::write(&pair.1) }
        }, |message| ($crate::Field::read(message.$first)?, $crate::Field::read(message.$second)?));
        message!(@wire $type as $message);
    };
    ($type:ty as $message:ty { $($field:ident $(: $renamed:ident)?),* $(,)? }) => {
        field!($type as $message: |value| {
            let mut message = <$message>::default();
            $(message!(@field message $field $($renamed)?) = $crate::Field::write(&value.$field);)*
            message
        }, |message| Self { $($field: $crate::Field::read(message!(@field message $field $($renamed)?))?),* });
        message!(@wire $type as $message);
    };
}

/// Pairs two enums whose variants have the same names.
macro_rules! enumeration {
    ($type:ty as $message:ty { $($variant:ident),* $(,)? }) => {
        field!($type as i32: |value| match value { $(Self::$variant => <$message>::$variant.into()),* }, |number| {
            match <$message>::try_from(number).map_err(|_| $crate::field::missing::<Self>())? {
                $(<$message>::$variant => Self::$variant),*
            }
        });
    };
}

/// Pairs an enum with a `oneof`. The three lists hold its variants with no field, with one, and with named ones.
macro_rules! oneof {
    ($type:ty as $oneof:ty { $($unit:ident),*; $($single:ident),* $(; $($named:ident { $($field:ident),* } in $inner:ty),*)? }) => {
        field!($type as Option<$oneof>: |value| {
            type Oneof = $oneof;
            Some(match value {
                $(Self::$unit => Oneof::$unit(true),)*
                $(Self::$single(inner) => Oneof::$single($crate::Field::write(inner)),)*
                $($(Self::$named { $($field),* } => {
                    type Inner = $inner;
                    Oneof::$named(Inner { $($field: $crate::Field::write($field)),* })
                })*)?
            })
        }, |message| {
            type Oneof = $oneof;
            match message.ok_or_else($crate::field::missing::<Self>)? {
                $(Oneof::$unit(_) => Self::$unit,)*
                $(Oneof::$single(inner) => Self::$single($crate::Field::read(inner)?),)*
                $($(Oneof::$named(inner) => Self::$named { $($field: $crate::Field::read(inner.$field)?),* },)*)?
            }
        });
    };
}
