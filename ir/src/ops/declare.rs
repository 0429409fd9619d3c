//! The macros that declare operators and their attributes.

/// Declares a struct of attributes, each named as in ONNX. One without a default is required.
///
/// The struct is itself a [`Field`](super::Field), so operators can share a group: `window: Window`.
macro_rules! attributes {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name;

        impl $crate::ops::Field for $name {
            fn take(_: &str, _: &mut $crate::ops::Attributes) -> $crate::Result<Option<Self>> {
                Ok(Some(Self))
            }
            fn put(&self, _: &str, _: &mut $crate::ops::Attributes) {}
        }
    };
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty $(= $default:expr)?),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "the fields are the attributes of the specification")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)+
        }

        impl $crate::ops::Field for $name {
            fn take(_: &str, attributes: &mut $crate::ops::Attributes) -> $crate::Result<Option<Self>> {
                Ok(Some(Self {$(
                    $field: {
                        let name = stringify!($field).trim_start_matches("r#");
                        let found = <$ty as $crate::ops::Field>::take(name, attributes)?;
                        $(let found = found.or(Some($default));)?
                        found.ok_or_else(|| $crate::error!(Model, "attribute `{name}` is missing"))?
                    },
                )+}))
            }

            fn put(&self, _: &str, attributes: &mut $crate::ops::Attributes) {
                $(if None::<$ty>$(.or(Some($default)))?.as_ref() != Some(&self.$field) {
                    $crate::ops::Field::put(&self.$field, stringify!($field).trim_start_matches("r#"), attributes);
                })+
            }
        }

        $crate::ops::attributes!(@default $name $($field $(= $default)?,)+);
    };
    (@default $name:ident $($field:ident = $default:expr,)+) => {
        #[allow(clippy::derivable_impls, reason = "only some defaults are the types' own")]
        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default),+ }
            }
        }
    };
    (@default $name:ident $($some_are_required:tt)+) => {};
}

/// Declares an operator: its signature, and its attributes as [`attributes!`] does.
///
/// ```text
/// operator! { Relu(since 1, inputs 1..=1) }
/// operator! { Concat(since 1, inputs 1..) { axis: i64 } }
/// operator! { MsGelu(MICROSOFT "Gelu", since 1, inputs 1..=1) }
/// ```
macro_rules! operator {
    ($(#[$doc:meta])* $name:ident(since $($signature:tt)+) $($fields:tt)?) => {
        $crate::ops::operator! { $(#[$doc])* $name(ONNX stringify!($name), since $($signature)+) $($fields)? }
    };
    ($(#[$doc:meta])* $name:ident($domain:ident, since $($signature:tt)+) $($fields:tt)?) => {
        $crate::ops::operator! { $(#[$doc])* $name($domain stringify!($name), since $($signature)+) $($fields)? }
    };
    (
        $(#[$doc:meta])*
        $name:ident($domain:ident $onnx_name:expr, since $since:literal, inputs $least:literal $(..)? $(..= $most:literal)?)
        $($fields:tt)?
    ) => {
        $crate::ops::attributes! { $(#[$doc])* $name $($fields)? }

        impl $name {
            pub(crate) const SIGNATURE: $crate::ops::Signature = $crate::ops::Signature {
                domain: $crate::ops::domain::$domain,
                name: $onnx_name,
                since: $since,
                inputs: ($least, [$($most,)? usize::MAX][0]),
            };
        }
    };
}

/// Declares an enum for a string attribute: `keywords! { Mode { Nearest = "nearest", Linear = "linear" | "bilinear" } }`.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* #[doc = concat!("`", $word, "`")] $variant,)+
        }

        impl $crate::ops::Field for $name {
            fn take(name: &str, attributes: &mut $crate::ops::Attributes) -> $crate::Result<Option<Self>> {
                Ok(Some(match <String as $crate::ops::Field>::take(name, attributes)?.as_deref() {
                    None => return Ok(None),
                    $(Some($word $(| $alias)*) => Self::$variant,)+
                    Some(other) => $crate::bail!(Model, "attribute `{name}` is {other:?}, not one of {:?}", [$($word),+]),
                }))
            }

            fn put(&self, name: &str, attributes: &mut $crate::ops::Attributes) {
                let word = match self { $(Self::$variant => $word,)+ };
                attributes.insert(name.to_owned(), $crate::ops::Attribute::String(word.to_owned()));
            }
        }
    };
}

/// Makes [`Op`](super::Op) and [`OpKind`](super::OpKind) from the list of operators.
macro_rules! operators {
    ($($name:ident)*) => {
        /// An operator with its attributes.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc(hidden)] $name(Box<$name>),)*
        }

        /// An operator without its attributes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum OpKind {
            $(#[doc(hidden)] $name,)*
        }

        impl OpKind {
            /// Every operator, at the position of its discriminant.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        pub(super) static ENTRIES: &[Entry] = &[$(Entry::of::<$name>($name::SIGNATURE)),*];

        impl Op {
            /// Which operator this is.
            pub fn kind(&self) -> OpKind {
                match self { $(Self::$name(_) => OpKind::$name,)* }
            }

            /// The operator's rules.
            #[doc(hidden)]
            pub fn rules(&self) -> &dyn Operator {
                match self { $(Self::$name(op) => &**op,)* }
            }

            /// The attributes that differ from their defaults.
            pub fn attributes(&self) -> Attributes {
                let mut attributes = Attributes::new();
                match self { $(Self::$name(op) => op.put("", &mut attributes),)* }
                attributes
            }
        }

        $(
            impl From<$name> for Op {
                fn from(op: $name) -> Self {
                    Self::$name(Box::new(op))
                }
            }

            impl Variant for $name {
                const KIND: OpKind = OpKind::$name;
                fn of(op: &Op) -> Option<&Self> {
                    if let Op::$name(op) = op { Some(op) } else { None }
                }
            }
        )*
    };
}

pub(crate) use {attributes, keywords, operator, operators};
