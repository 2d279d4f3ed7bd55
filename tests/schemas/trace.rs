//! Learns the JSON Schema of a type by answering its `Deserialize` with made-up values.
//!
//! So the schema is what the real decoder takes, and the model needs no second derive on every type.

use std::{
    any::type_name,
    collections::{BTreeMap, BTreeSet},
};

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde_json::{Map, Value, json};

const MOST_RUNS: usize = 1_000_000;
/// What transparent wrappers mean, which serde does not show.
const UNITS: [(&str, &str); 4] = [
    ("::Timestamp", "Milliseconds since the Unix epoch."),
    ("::Period", "Milliseconds."),
    ("::Money", "Millionths of the cloud's currency."),
    ("::Resources", "CPU in thousandths of a core, and all else in whole units."),
];

/// The values of `loadline.yaml` that are parsed from text: by type, an example, and whether a bare number will do.
const PARSED: [(&str, &str, bool); 6] = [
    ("::Period>", "90s", false),
    ("::PeriodKey>", "lease", false),
    ("::CostLimit>", "25", true),
    ("::Quantity>", "1Gi", true),
    ("::ClusterName>", "prod", false),
    ("::SocketAddr>", "127.0.0.1:8443", false),
];

#[derive(Default)]
pub(super) struct Trace {
    /// By type, or for the fields of a variant, by type and variant.
    records: BTreeMap<String, Record>,
    enums: BTreeMap<String, Enum>,
    /// The full name behind each short one.
    names: BTreeMap<String, &'static str>,
    /// The entry of [`PARSED`] for the value in hand.
    parsed: Option<(&'static str, bool)>,
    /// While a sample is made: the variants still to be chosen.
    path: Option<Vec<&'static str>>,
}

#[derive(Default)]
struct Record {
    fields: &'static [&'static str],
    schemas: BTreeMap<&'static str, Value>,
    /// How many fields have been left out once, to see whether they may be.
    probed: usize,
    required: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Enum {
    variants: &'static [&'static str],
    /// `None` for a variant without data.
    payloads: BTreeMap<&'static str, Option<Value>>,
    visits: usize,
}

#[derive(Debug)]
pub(super) enum Stop {
    Missing(&'static str),
    Probed,
    Other(String),
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Other(cause) => f.write_str(cause),
            other => write!(f, "{other:?}"),
        }
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: std::fmt::Display>(cause: T) -> Self {
        Self::Other(cause.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

impl Trace {
    /// Gives the schema of `T`, which refers to [`Self::definitions`].
    pub(super) fn learn<T: DeserializeOwned>(&mut self) -> Value {
        for _ in 0..MOST_RUNS {
            let mut schema = Value::Null;
            match T::deserialize(Tracer { trace: self, schema: &mut schema }) {
                Ok(_) if self.is_complete() => return schema,
                Ok(_) | Err(Stop::Probed) => {}
                Err(cause) => panic!("{} does not take made-up values: {cause}", type_name::<T>()),
            }
        }
        panic!("some part of {} was never reached", type_name::<T>());
    }

    fn is_complete(&self) -> bool {
        self.enums.values().all(|one| one.payloads.len() == one.variants.len())
            && self.records.values().all(|one| one.probed == one.fields.len() && one.schemas.len() == one.fields.len())
    }

    /// A value of this kind, with every field filled in.
    pub(super) fn sample<T: DeserializeOwned>(&mut self, kind: &[&'static str]) -> T {
        self.path = Some(kind.iter().rev().copied().collect());
        let sample = T::deserialize(Tracer { trace: self, schema: &mut Value::Null }).unwrap();
        self.path = None;
        sample
    }

    /// Values with every field filled in, which between them hold every variant of every enum.
    pub(super) fn every_variant<T: DeserializeOwned>(&mut self) -> Vec<T> {
        self.learn::<T>();
        self.enums.values_mut().for_each(|one| one.payloads.clear());
        let seen = |trace: &Self| trace.enums.values().map(|one| one.payloads.len()).sum::<usize>();
        let mut values = Vec::new();
        while !self.is_complete() {
            let before = seen(self);
            let value = T::deserialize(Tracer { trace: self, schema: &mut Value::Null }).unwrap();
            values.extend((seen(self) > before).then_some(value));
        }
        values
    }

    /// The variants of an enum, and of those enums with data that a variant merely wraps.
    pub(super) fn kinds(&self, name: &str) -> Vec<Vec<&'static str>> {
        let mut kinds = Vec::new();
        for (variant, payload) in &self.enums[name].payloads {
            let mut families = self.enums.iter().filter(|(_, inner)| inner.payloads.values().any(Option::is_some));
            match families.find(|(inner, _)| payload.as_ref() == Some(&reference(inner))) {
                Some((inner, _)) => {
                    kinds.extend(self.kinds(inner).into_iter().map(|rest| [vec![*variant], rest].concat()))
                }
                None => kinds.push(vec![*variant]),
            }
        }
        kinds
    }

    pub(super) fn variants(&self, name: &str) -> &'static [&'static str] {
        self.enums[name].variants
    }

    pub(super) fn definitions(&self) -> Map<String, Value> {
        let records = self.records.iter().map(|(name, record)| {
            let mut schema = json!({ "type": "object", "properties": record.schemas });
            if !record.required.is_empty() {
                schema["required"] = json!(record.required);
            }
            (name.clone(), schema)
        });
        let enums = self.enums.iter().map(|(name, one)| {
            let plain: Vec<_> = one.payloads.iter().filter(|(_, payload)| payload.is_none()).map(|(name, _)| name).collect();
            let plain = (!plain.is_empty()).then(|| json!({ "type": "string", "enum": plain }));
            let tagged = one.payloads.iter().filter(|(_, payload)| payload.is_some()).map(|(variant, payload)| {
                let properties = json!({ *variant: payload });
                json!({ "type": "object", "properties": properties, "required": [variant], "additionalProperties": false })
            });
            let mut forms: Vec<Value> = plain.into_iter().chain(tagged).collect();
            (name.clone(), if forms.len() == 1 { forms.remove(0) } else { json!({ "oneOf": forms }) })
        });
        records.chain(enums).collect()
    }

    /// `Weighted<NodeTerm>` is `WeightedNodeTerm`, and a type of a family with its own module is `demand.Status`.
    fn name_of<T>(&mut self) -> String {
        let full = type_name::<T>();
        let parts = full.split(['<', '>', ',', ' ']).filter_map(|path| path.rsplit("::").next());
        let family = full.split("::").nth(1).filter(|module| ["demand", "replicas", "tenancy"].contains(module));
        let short: String = family.into_iter().flat_map(|family| [family, "."]).chain(parts).collect();
        let known = self.names.entry(short.clone()).or_insert(full);
        assert_eq!(*known, full, "two types would both be called {short}");
        short
    }

    fn child<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<(S::Value, Value), Stop> {
        let mut schema = Value::Null;
        let name = type_name::<S::Value>();
        let parsed = PARSED.iter().find(|(inner, ..)| name.contains("::Parsed<") && name.contains(inner));
        self.parsed = parsed.map(|(_, example, numeric)| (*example, *numeric));
        let value = seed.deserialize(Tracer { trace: self, schema: &mut schema })?;
        let name = name.strip_prefix("core::option::Option<").and_then(|rest| rest.strip_suffix('>')).unwrap_or(name);
        if let Some((_, unit)) = UNITS.iter().find(|(suffix, _)| name.ends_with(suffix)) {
            schema["description"] = (*unit).into();
        }
        Ok((value, schema))
    }

    fn record<'de, V: Visitor<'de>>(
        &mut self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let record = self.records.entry(name.to_owned()).or_insert_with(|| Record { fields, ..Record::default() });
        let left_out = fields.get(record.probed).filter(|_| record.schemas.len() == fields.len());
        record.probed += usize::from(left_out.is_some());
        let left = fields.iter().rev().filter(|field| Some(*field) != left_out).copied().collect();
        match visitor.visit_map(Fields { trace: self, name, left }) {
            Err(Stop::Missing(field)) => {
                self.records.get_mut(name).unwrap().required.insert(field);
                Err(Stop::Probed)
            }
            // Something inside was probed first, so this field's turn comes again.
            Err(Stop::Probed) => {
                self.records.get_mut(name).unwrap().probed -= usize::from(left_out.is_some());
                Err(Stop::Probed)
            }
            other => other,
        }
    }

    fn items<'de, V: Visitor<'de>>(&mut self, left: usize, visitor: V) -> Result<(V::Value, Vec<Value>), Stop> {
        let mut items = Items { trace: self, left, schemas: Vec::new() };
        Ok((visitor.visit_seq(&mut items)?, items.schemas))
    }

    fn tuple<'de, V: Visitor<'de>>(&mut self, len: usize, visitor: V) -> Result<(V::Value, Value), Stop> {
        let (value, items) = self.items(len, visitor)?;
        Ok((value, json!({ "type": "array", "items": items, "minItems": len, "maxItems": len })))
    }
}

struct Tracer<'a> {
    trace: &'a mut Trace,
    schema: &'a mut Value,
}

macro_rules! scalars {
    ($($($method:ident)+ => $visit:ident, $schema:tt;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            *self.schema = json!($schema);
            Self::$visit(visitor)
        }
    )+)+};
}

impl Tracer<'_> {
    fn number<'de, V: Visitor<'de>>(visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_u8(7)
    }

    fn truth<'de, V: Visitor<'de>>(visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_bool(true)
    }
}

impl<'de> de::Deserializer<'de> for Tracer<'_> {
    type Error = Stop;

    scalars! {
    deserialize_bool => truth, { "type": "boolean" };
    deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => number, { "type": "integer" };
    deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => number, { "type": "integer", "minimum": 0 };
    deserialize_f32 deserialize_f64 => number, { "type": "number" };
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let Some((example, numeric)) = self.trace.parsed else {
            *self.schema = json!({ "type": "string" });
            return visitor.visit_str("a/b");
        };
        *self.schema = json!({ "type": if numeric { json!(["string", "number"]) } else { json!("string") }, "examples": [example] });
        visitor.visit_str(example)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    serde::forward_to_deserialize_any!(char bytes byte_buf unit unit_struct identifier ignored_any);

    /// Text of `loadline.yaml` comes this way if it keeps its line.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        if type_name::<V::Value>().contains("::Spanned<") {
            return self.deserialize_str(visitor);
        }
        Err(Stop::Other(format!("{} does not say what form it has", type_name::<V::Value>())))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let mut inner = Value::Null;
        let value = visitor.visit_some(Tracer { trace: self.trace, schema: &mut inner })?;
        *self.schema = json!({ "anyOf": [inner, { "type": "null" }] });
        Ok(value)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let (value, items) = self.trace.items(1, visitor)?;
        *self.schema = json!({ "type": "array", "items": items[0] });
        Ok(value)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        let value;
        (value, *self.schema) = self.trace.tuple(len, visitor)?;
        Ok(value)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let mut entry = Items { trace: self.trace, left: 2, schemas: Vec::new() };
        let value = visitor.visit_map(&mut entry)?;
        *self.schema = json!({ "type": "object", "additionalProperties": entry.schemas[1] });
        Ok(value)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let name = self.trace.name_of::<V::Value>();
        *self.schema = reference(&name);
        self.trace.record(&name, fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let name = self.trace.name_of::<V::Value>();
        *self.schema = reference(&name);
        let known = self.trace.enums.entry(name.clone()).or_insert_with(|| Enum { variants, ..Enum::default() });
        known.visits += 1;
        let variant = match &mut self.trace.path {
            Some(path) => path.pop().unwrap_or(variants[variants.len() - 1]),
            None => variants[known.visits % variants.len()],
        };
        visitor.visit_enum(Variant { trace: self.trace, name, variant })
    }
}

/// The items of a list, or the key and the value of a map's one entry.
struct Items<'a> {
    trace: &'a mut Trace,
    left: usize,
    schemas: Vec<Value>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let (value, schema) = self.trace.child(seed)?;
        self.schemas.push(schema);
        Ok(Some(value))
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        de::SeqAccess::next_element_seed(self, seed).map(Option::unwrap)
    }
}

struct Fields<'a> {
    trace: &'a mut Trace,
    name: &'a str,
    /// The next is last.
    left: Vec<&'static str>,
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.left.last().map(|field| seed.deserialize(field.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        let (value, schema) = self.trace.child(seed)?;
        self.trace.records.get_mut(self.name).unwrap().schemas.insert(self.left.pop().unwrap(), schema);
        Ok(value)
    }
}

struct Variant<'a> {
    trace: &'a mut Trace,
    name: String,
    variant: &'static str,
}

impl Variant<'_> {
    fn found<T>(self, value: T, payload: Option<Value>) -> Result<T, Stop> {
        self.trace.enums.get_mut(&self.name).unwrap().payloads.insert(self.variant, payload);
        Ok(value)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Stop;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Stop> {
        Ok((seed.deserialize(IntoDeserializer::<Stop>::into_deserializer(self.variant))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.found((), None)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        let (value, schema) = self.trace.child(seed)?;
        self.found(value, Some(schema))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        let (value, schema) = self.trace.tuple(len, visitor)?;
        self.found(value, Some(schema))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Stop> {
        let name = format!("{}.{}", self.name, self.variant);
        let value = self.trace.record(&name, fields, visitor)?;
        self.found(value, Some(reference(&name)))
    }
}
