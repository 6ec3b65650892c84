//! A YAML or JSON document that remembers its lines.

use std::fmt;
use std::io::Read;
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{MergeKeyPolicy, Spanned};
use spillway::policy::Step;

/// Room for a large proxy's whole configuration.
const MAX_NODES: usize = 2_000_000;
/// Brings a quick end to aliases that multiply.
const MAX_ALIASED_NODES: usize = 200_000;

/// Cheap to clone.
#[derive(Clone)]
pub struct Node {
    /// From 1. A field's value is on the line of its key.
    pub line: u64,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Value),
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Node {
    /// Each document of the text, except the empty ones.
    pub fn documents(
        mut text: impl Read,
        merge_keys: MergeKeyPolicy,
    ) -> Result<Vec<Self>, serde_saphyr::Error> {
        let options = serde_saphyr::options! {
            merge_keys: merge_keys,
            // A snippet could show a secret on a neighbouring line.
            with_snippet: false,
            leading_zero_numbers_as_strings: true,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
            budget: serde_saphyr::budget! {
                max_nodes: MAX_NODES,
                max_events: 2 * MAX_NODES,
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::read_with_options(&mut text, options).collect()
    }

    /// Envoy also takes its field names in camel case.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let lower = |letter: u8| letter.to_ascii_lowercase();
        let is_named = |key: &str| {
            let letters = name.bytes().filter(|&letter| letter != b'_');
            key == name || letters.map(lower).eq(key.bytes().map(lower))
        };
        self.fields()
            .iter()
            .find(|(key, _)| is_named(key))
            .map(|(_, value)| value)
    }

    /// Follows names joined by dots. A blank field counts as absent, as it does for Envoy.
    pub fn at(&self, path: &str) -> Option<&Self> {
        let node = path.split('.').try_fold(self, Self::get)?;
        (!matches!(node.content, Content::Scalar(Value::Null))).then_some(node)
    }

    /// The items of a list. Envoy also takes one item alone.
    pub fn list_at(&self, path: &str) -> &[Self] {
        match self.at(path) {
            Some(Self {
                content: Content::List(items),
                ..
            }) => items,
            other => other.map_or(&[], std::slice::from_ref),
        }
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    /// For an enum or a flag, which Envoy takes in quotes and in any letter case.
    pub fn says(&self, path: &str, word: &str) -> bool {
        let written = self.at(path).and_then(Self::spelling);
        written.is_some_and(|it| it.eq_ignore_ascii_case(word))
    }

    pub fn number_at(&self, path: &str) -> Option<f64> {
        self.at(path)?.spelling()?.parse().ok()
    }

    /// A scalar as text, whatever its type.
    pub fn spelling(&self) -> Option<String> {
        match &self.content {
            Content::Scalar(Value::String(text)) => Some(text.clone()),
            Content::Scalar(other) => Some(other.to_string()),
            _ => None,
        }
    }

    /// The message that a `google.protobuf.Any` holds, bare or as a `TypedStruct`: its type and fields.
    pub fn message(&self) -> Option<(&str, &Self)> {
        let type_url = self.text_at("@type")?;
        match type_url.ends_with(".TypedStruct") {
            true => Some((self.text_at("type_url")?, self.at("value").unwrap_or(self))),
            false => Some((type_url, self)),
        }
    }

    /// Whether both are one map of the file, and not merely alike.
    pub fn is(&self, other: &Self) -> bool {
        matches!((&self.content, &other.content), (Content::Map(one), Content::Map(other)) if Rc::ptr_eq(one, other))
    }

    /// Itself and everything below it.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending
                .pop()
                .inspect(|node| pending.extend(node.children()))
        })
    }

    pub fn fields(&self) -> &[(String, Self)] {
        match &self.content {
            Content::Map(fields) => fields,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.items()
            .iter()
            .chain(self.fields().iter().map(|(_, value)| value))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The line of the deepest part of the path that is written out.
    pub fn line_of(&self, path: &[Step]) -> u64 {
        let deepest = path.iter().fold(self, |node, step| {
            let child = match step {
                Step::Field(name) => node
                    .fields()
                    .iter()
                    .find(|(key, _)| key == name)
                    .map(|(_, value)| value),
                Step::Item(position) => node.items().get(*position),
            };
            child.unwrap_or(node)
        });
        deepest.line
    }

    /// The documents inside a string, with the lines that they have in the outer file.
    pub fn embedded(&self, merge_keys: MergeKeyPolicy) -> Result<Vec<Self>, serde_saphyr::Error> {
        let text = self.text().unwrap_or_default();
        let mut documents = Self::documents(text.as_bytes(), merge_keys)?;
        // A block's text begins on the line after its key.
        let lines_before = if text.ends_with('\n') || text.lines().count() > 1 {
            self.line
        } else {
            self.line - 1
        };
        documents
            .iter_mut()
            .for_each(|document| document.move_down(lines_before));
        Ok(documents)
    }

    fn move_down(&mut self, lines: u64) {
        self.line += lines;
        match &mut self.content {
            Content::Scalar(_) => {}
            Content::List(items) => Rc::make_mut(items)
                .iter_mut()
                .for_each(|item| item.move_down(lines)),
            Content::Map(fields) => Rc::make_mut(fields)
                .iter_mut()
                .for_each(|(_, value)| value.move_down(lines)),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields
                .iter()
                .map(|(key, value)| (key, value.to_json()))
                .collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(yaml)?;
        Ok(Self {
            line: spanned.defined.line(),
            content: spanned.value,
        })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Content, E> {
        Ok(Content::Scalar(flag.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Content, E> {
        Ok(Content::Scalar(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Content, E> {
        Ok(Content::Scalar(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Content, E> {
        Ok(Content::Scalar(number.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Scalar(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            fields.push((
                key.value,
                Node {
                    line: key.defined.line(),
                    ..value
                },
            ));
        }
        Ok(Content::Map(fields.into()))
    }
}
