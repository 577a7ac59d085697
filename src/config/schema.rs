//! The JSON Schemas of the values in `worker.toml` that can be written in several ways.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Declares a type that stands only for its schema, to be named in `#[schemars(with)]`.
macro_rules! described {
    ($($name:ident = $schema:tt;)*) => {$(
        pub(super) enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

// `gitcrew schema` copies in the definitions that these refer to in `values.json`.
described! {
    Names = {"type": ["array", "string", "number"], "items": {"type": "string"}};
    Tools = {"type": ["boolean", "array", "string", "number"], "items": {"type": "string"}};
    Span = {"$ref": "values.json#/definitions/duration"};
    Price = {"$ref": "values.json#/definitions/price"};
}

/// Makes `schema`, which describes a table, also accept a string that isn't blank.
pub(super) fn or_text(schema: &mut Schema) {
    schema.insert("type".to_owned(), ["object", "string"].as_slice().into());
    schema.insert("pattern".to_owned(), r"\S".into());
}
