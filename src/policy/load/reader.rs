//! Feeds a tree of values to serde, taking each in the forms in which people and tools write it.
//!
//! - One value stands for a list of one, and a null section for an empty one.
//! - Enum values ignore letter case.
//! - A number or a flag may be text: Envoy turns `0.5` in its YAML into a string, and so does Helm.

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_json::{Map, Value};

use super::error::{At, PolicyError, Result, describe};
use super::limits::MAX_ITEMS;

#[derive(Clone, Copy)]
pub(super) struct Reader<'v>(pub &'v Value);

impl Reader<'_> {
    fn expected(self, expected: impl std::fmt::Display) -> PolicyError {
        PolicyError::found(describe(self.0), expected)
    }
}

/// The items of a list, or the one value that stands for it.
pub(super) fn items(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.len() > MAX_ITEMS => Err(PolicyError::found(
            format_args!("{} items", items.len()),
            format_args!("at most {MAX_ITEMS}"),
        )),
        Value::Array(items) => Ok(items),
        only => Ok(std::slice::from_ref(only)),
    }
}

impl<'v> Deserializer<'v> for Reader<'v> {
    type Error = PolicyError;

    fn deserialize_any<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value> {
        self.0.deserialize_any(visitor).map_err(PolicyError::new)
    }

    fn deserialize_option<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_bool<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value> {
        let spelled = || self.0.as_str()?.to_ascii_lowercase().parse().ok();
        visitor.visit_bool(
            self.0
                .as_bool()
                .or_else(spelled)
                .ok_or_else(|| self.expected("true or false"))?,
        )
    }

    fn deserialize_string<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            _ => Err(self.expected("text")),
        }
    }

    fn deserialize_seq<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items(items(self.0)?.iter().enumerate()))
    }

    fn deserialize_struct<V: Visitor<'v>>(
        self,
        _name: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(Fields::of(self, fields)?)
    }

    fn deserialize_enum<V: Visitor<'v>>(
        self,
        _name: &str,
        variants: &'static [&str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(Variant::of(self, variants)?)
    }

    fn deserialize_newtype_struct<V: Visitor<'v>>(
        self,
        _name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'v>>
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple
        tuple_struct map identifier ignored_any
    }
}

struct Items<'v>(std::iter::Enumerate<std::slice::Iter<'v, Value>>);

impl<'v> SeqAccess<'v> for Items<'v> {
    type Error = PolicyError;

    fn next_element_seed<S: DeserializeSeed<'v>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((position, item)) = self.0.next() else {
            return Ok(None);
        };
        let read = match item {
            Value::Null => Err(PolicyError::new("this item is empty")),
            _ => seed.deserialize(Reader(item)),
        };
        read.map(Some).map_err(|error| error.at_item(position))
    }
}

struct Fields<'v> {
    rest: Option<serde_json::map::Iter<'v>>,
    current: (&'v str, &'v Value),
}

impl<'v> Fields<'v> {
    fn of(reader: Reader<'v>, names: &[&str]) -> Result<Self> {
        match reader.0 {
            Value::Null | Value::Object(_) => Ok(Self {
                rest: reader.0.as_object().map(Map::iter),
                current: ("", reader.0),
            }),
            _ => Err(reader.expected(format_args!("a map with any of: {}", names.join(", ")))),
        }
    }
}

impl<'v> MapAccess<'v> for Fields<'v> {
    type Error = PolicyError;

    fn next_key_seed<S: DeserializeSeed<'v>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((name, value)) = self.rest.as_mut().and_then(Iterator::next) else {
            return Ok(None);
        };
        self.current = (name, value);
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'v>>(&mut self, seed: S) -> Result<S::Value> {
        let (name, value) = self.current;
        seed.deserialize(Reader(value)).at(name)
    }
}

/// `name`, or `{name: content}`.
struct Variant<'v> {
    name: &'v str,
    content: Option<&'v Value>,
}

impl<'v> Variant<'v> {
    fn of(reader: Reader<'v>, known: &'static [&str]) -> Result<Self> {
        let sole_field = reader
            .0
            .as_object()
            .filter(|map| map.len() == 1)
            .and_then(|map| map.iter().next());
        let (name, content) = match (reader.0, sole_field) {
            (Value::String(name), _) => (name, None),
            (_, Some((name, content))) => (name, Some(content)),
            _ => return Err(reader.expected(format_args!("one of: {}", known.join(", ")))),
        };
        let spelled = known
            .iter()
            .find(|known| known.eq_ignore_ascii_case(name.trim()));
        Ok(Self {
            name: spelled.copied().unwrap_or(name),
            content,
        })
    }

    fn wrong_shape(&self, expected: &str) -> PolicyError {
        PolicyError::new(format_args!("`{}` is written {expected}", self.name))
    }
}

impl<'v> EnumAccess<'v> for Variant<'v> {
    type Error = PolicyError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'v>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((
            seed.deserialize(StrDeserializer::<PolicyError>::new(self.name))?,
            self,
        ))
    }
}

impl<'v> VariantAccess<'v> for Variant<'v> {
    type Error = PolicyError;

    fn unit_variant(self) -> Result<()> {
        self.content
            .map_or(Ok(()), |_| Err(self.wrong_shape("alone, without a value")))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'v>>(self, seed: S) -> Result<S::Value> {
        let content = self
            .content
            .ok_or_else(|| self.wrong_shape(&format!("as {{{}: NAME}}", self.name)))?;
        seed.deserialize(Reader(content)).at(self.name)
    }

    fn tuple_variant<V: Visitor<'v>>(self, _length: usize, visitor: V) -> Result<V::Value> {
        Reader(self.content.unwrap_or(&Value::Null)).deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'v>>(
        self,
        fields: &'static [&str],
        visitor: V,
    ) -> Result<V::Value> {
        Reader(self.content.unwrap_or(&Value::Null)).deserialize_struct("", fields, visitor)
    }
}
