//! Deserializes Kubernetes' types from a tree. A field's type decides how its text is read.

use std::{cell::RefCell, slice};

use loadline_kube::quantity::Quantity;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use crate::{
    Diagnostic,
    tree::{Entry, Node, Value},
};

/// Never read: they are large, or may hold secrets that an error would print.
const UNUSED: [(&str, &[&str]); 4] = [
    ("ObjectMeta", &["managedFields"]),
    ("Container", &["env", "envFrom", "command", "args"]),
    ("PodSpec", &["ephemeralContainers"]),
    ("NodeStatus", &["images"]),
];
const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
/// Text fields in which a typo would silently change the plan.
const CHOICES: [(&str, &str, &[&str]); 9] = [
    ("NodeSelectorRequirement", "operator", &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    ("LabelSelectorRequirement", "operator", &["In", "NotIn", "Exists", "DoesNotExist"]),
    ("Taint", "effect", EFFECTS),
    ("Toleration", "effect", EFFECTS),
    ("Toleration", "operator", &["Equal", "Exists", "Gt", "Lt"]),
    ("TopologySpreadConstraint", "whenUnsatisfiable", &["DoNotSchedule", "ScheduleAnyway"]),
    ("Container", "restartPolicy", &["Always", "OnFailure", "Never"]),
    ("ContainerPort", "protocol", &["TCP", "UDP", "SCTP"]),
    ("StorageClass", "volumeBindingMode", &["Immediate", "WaitForFirstConsumer"]),
];

/// With `strict`, an unknown field is an error; otherwise it adds to `notes`.
pub(crate) fn read<T: DeserializeOwned>(
    node: &Node<'_>,
    strict: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<T, Diagnostic> {
    let context = Context { strict, warnings: RefCell::default() };
    let read = T::deserialize(Field { node, context: &context });
    warnings.append(&mut context.warnings.into_inner());
    read
}

struct Context {
    strict: bool,
    warnings: RefCell<Vec<Diagnostic>>,
}

#[derive(Clone, Copy)]
struct Field<'t, 'a> {
    node: &'t Node<'a>,
    context: &'t Context,
}

impl de::Error for Diagnostic {
    fn custom<T: std::fmt::Display>(cause: T) -> Self {
        Self::new(cause.to_string())
    }
}

/// Whole numbers as Kubernetes' YAML 1.1 reads them, where a leading zero means octal.
pub(crate) fn integer(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    digits.starts_with(|c: char| c.is_ascii_digit()).then_some(())?;
    let digits = digits.replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
        let digits = digits.strip_prefix(prefix).filter(|digits| !digits.starts_with(['-', '+']))?;
        i64::from_str_radix(digits, radix).ok()
    });
    prefixed.or_else(|| digits.parse().ok()).map(|number| sign * number)
}

impl<'t> Field<'t, '_> {
    fn expected(self, what: &str) -> Diagnostic {
        let found = match &self.node.value {
            Value::Null => "nothing".to_owned(),
            Value::Scalar { text, .. } => format!("{:?}", text.chars().take(40).collect::<String>()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        Diagnostic::new(format!("expected {what}, found {found}"))
    }

    fn scalar(self, what: &str) -> Result<(&'t str, bool), Diagnostic> {
        match &self.node.value {
            Value::Scalar { text, quoted } => Ok((text, *quoted)),
            _ => Err(self.expected(what)),
        }
    }

    fn whole_number(self, min: i64, max: i64) -> Result<i64, Diagnostic> {
        let (text, quoted) = self.scalar("a whole number")?;
        // Tools that keep all numbers as floats write 3.0 and 1e3.
        let float = || text.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| number as i64);
        let number = if quoted { text.parse().ok() } else { integer(text).or_else(float) };
        let number = number.ok_or_else(|| self.expected("a whole number"))?;
        let fits = (min..=max).contains(&number);
        fits.then_some(number).ok_or_else(|| self.expected(&format!("a whole number from {} to {max}", min.max(0))))
    }

    fn quantity(self) -> Result<String, Diagnostic> {
        let (text, quoted) = self.scalar("a quantity such as 500m or 2Gi")?;
        let text = integer(text).filter(|_| !quoted).map_or_else(|| text.to_owned(), |number| number.to_string());
        if text.parse::<Quantity>().map_err(|bad| Diagnostic::new(bad.to_string()))? < Quantity::ZERO {
            return Err(self.expected("a quantity that is not negative"));
        }
        // A unit alone is a template's missing value. The API server would read it as zero.
        let has_number = text.trim().trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit());
        if has_number { Ok(text) } else { Err(self.expected("a number before the unit")) }
    }

    fn entries<'de, V: Visitor<'de>>(self, of: Option<Struct>, visitor: V) -> Result<V::Value, Diagnostic> {
        let Value::Map(entries) = &self.node.value else { return Err(self.expected("a map")) };
        visitor.visit_map(Entries { rest: entries.iter(), current: None, of, seen: 0, context: self.context })
    }
}

impl<'de> de::Deserializer<'de> for Field<'_, '_> {
    type Error = Diagnostic;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        let (text, quoted) = self.scalar("a number or text")?;
        match integer(text).filter(|_| !quoted) {
            Some(number) => visitor.visit_i64(number),
            None => visitor.visit_str(text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        match self.scalar("true or false")?.0.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => visitor.visit_bool(true),
            "false" | "no" | "n" | "off" => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_i64(self.whole_number(i32::MIN.into(), i32::MAX.into())?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_i64(self.whole_number(0, i32::MAX.into())?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_i64(self.whole_number(i64::MIN, i64::MAX)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_str(self.scalar("text")?.0)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        self.deserialize_str(visitor)
    }

    /// Null never gets this far: it is left out of maps and lists.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Diagnostic> {
        if name == "Quantity" { visitor.visit_string(self.quantity()?) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        let Value::List(items) = &self.node.value else { return Err(self.expected("a list")) };
        visitor.visit_seq(Items { rest: items.iter().enumerate(), context: self.context })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        self.entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Diagnostic> {
        self.entries(Some(Struct { name, fields }), visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct enum identifier
    }
}

struct Items<'t, 'a> {
    rest: std::iter::Enumerate<slice::Iter<'t, Node<'a>>>,
    context: &'t Context,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Diagnostic;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Diagnostic> {
        let Some((index, node)) = self.rest.find(|(_, node)| !matches!(node.value, Value::Null)) else {
            return Ok(None);
        };
        let item = seed.deserialize(Field { node, context: self.context });
        item.map(Some).map_err(|diagnostic| diagnostic.at_line(node.line).under_field(&format!("[{index}]")))
    }
}

#[derive(Clone, Copy)]
struct Struct {
    name: &'static str,
    fields: &'static [&'static str],
}

struct Entries<'t, 'a> {
    rest: slice::Iter<'t, Entry<'a>>,
    current: Option<&'t Entry<'a>>,
    /// `None` for a map with any keys.
    of: Option<Struct>,
    /// A bit for each field that has been given.
    seen: u128,
    context: &'t Context,
}

impl Entries<'_, '_> {
    /// Whether the entry is to be read.
    fn accept_entry(&mut self, (key, node): &Entry<'_>) -> Result<bool, Diagnostic> {
        let given = !matches!(node.value, Value::Null);
        let Some(Struct { name, fields }) = self.of else { return Ok(given) };
        let warn = |cause: String| self.context.warnings.borrow_mut().push(Diagnostic::new(cause).at_line(node.line));
        let Some(position) = fields.iter().position(|field| field == key) else {
            if self.context.strict {
                return Err(Diagnostic::new(format!("unknown field; the fields here are {}", fields.join(", "))));
            } else if !name.ends_with("Status") && !name.ends_with("Condition") {
                warn(format!("a {name} has no field {key:?}, so it is ignored"));
            }
            return Ok(false);
        };
        let bit = 1 << position.min(127);
        if self.seen & bit != 0 {
            warn(format!("{key} is given twice, and the last counts"));
        }
        self.seen |= bit;
        if let Some((_, _, choices)) = CHOICES.iter().find(|(of, field, _)| *of == name && field == key)
            && let Value::Scalar { text, .. } = &node.value
            && !(text.is_empty() || choices.contains(&text.as_ref()))
        {
            return Err(Field { node, context: self.context }.expected(&format!("one of {}", choices.join(", "))));
        }
        // The caller has already checked an object's apiVersion, and accepts older ones too.
        let version = key == "apiVersion" && fields.contains(&"metadata");
        Ok(given && !version && !UNUSED.iter().any(|(of, unused)| *of == name && unused.contains(&key.as_ref())))
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Diagnostic;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Diagnostic> {
        while let Some(entry @ (key, node)) = self.rest.next() {
            if self.accept_entry(entry).map_err(|diagnostic| diagnostic.at_line(node.line).under_field(key))? {
                self.current = Some(entry);
                return seed.deserialize(key.as_ref().into_deserializer()).map(Some);
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Diagnostic> {
        let (key, node) = self.current.take().ok_or_else(|| Diagnostic::new("a value has no key"))?;
        seed.deserialize(Field { node, context: self.context })
            .map_err(|diagnostic| diagnostic.at_line(node.line).under_field(key))
    }
}
