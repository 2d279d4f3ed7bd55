//! Reads each MessagePack value as the kind that its type asks for.
//!
//! rmp-serde's own decoder offers every kind of value to every type, which was over half of this crate's code.

use rmp::{Marker, decode};
use rmp_serde::decode::Error;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor},
};

use super::DecodeError;

/// Far deeper than any event, and shallow enough that junk cannot overflow the stack.
const MAX_DEPTH: usize = 64;

type Result<T> = std::result::Result<T, DecodeError>;

pub(super) struct Decoder<'de> {
    pub(super) rest: &'de [u8],
    depth: usize,
}

impl<'de> Decoder<'de> {
    pub(super) fn new(bytes: &'de [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    fn peek(&self) -> Result<Marker> {
        self.rest.first().map(|byte| Marker::from_u8(*byte)).ok_or_else(DecodeError::cut_short)
    }

    fn bytes(&mut self, length: u32) -> Result<&'de [u8]> {
        self.rest.split_off(..length as usize).ok_or_else(DecodeError::cut_short)
    }

    fn str(&mut self) -> Result<&'de str> {
        let length = match self.peek()? {
            // Every field's name is one of these, so they skip the general reader.
            Marker::FixStr(length) => self.bytes(1).map(|_| length.into())?,
            _ => decode::read_str_len(&mut self.rest)?,
        };
        Ok(str::from_utf8(self.bytes(length)?)?)
    }

    fn map(&mut self) -> Result<Items<'_, 'de>> {
        let length = decode::read_map_len(&mut self.rest)?;
        self.items(length)
    }

    fn array(&mut self) -> Result<Items<'_, 'de>> {
        let length = decode::read_array_len(&mut self.rest)?;
        self.items(length)
    }

    fn items(&mut self, length: u32) -> Result<Items<'_, 'de>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::DepthLimitExceeded.into());
        }
        Ok(Items { decoder: self, length, read: 0 })
    }

    /// For numbers, booleans and skipped values, which do not multiply code.
    fn general(&mut self) -> rmp_serde::Deserializer<rmp_serde::decode::ReadReader<&mut &'de [u8]>> {
        let mut general = rmp_serde::Deserializer::new(&mut self.rest);
        general.set_max_depth(MAX_DEPTH);
        general
    }
}

macro_rules! scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            Ok(self.general().$method(visitor)?)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($unused:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = DecodeError;

    scalars!(deserialize_bool deserialize_f32 deserialize_f64);
    scalars!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    scalars!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    same_as!(deserialize_str: deserialize_char() deserialize_string() deserialize_identifier());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_map: deserialize_struct(&'static str, &'static [&'static str]));
    same_as!(deserialize_any: deserialize_bytes() deserialize_byte_buf());
    same_as!(deserialize_ignored_any: deserialize_unit() deserialize_unit_struct(&'static str));

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => self.deserialize_map(visitor),
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => self.deserialize_seq(visitor),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => self.deserialize_str(visitor),
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => {
                let length = decode::read_bin_len(&mut self.rest)?;
                visitor.visit_borrowed_bytes(self.bytes(length)?)
            }
            // rmp-serde gives the visitor whichever scalar it finds.
            _ => self.deserialize_u64(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        IgnoredAny::deserialize(&mut self.general())?;
        visitor.visit_unit()
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.str()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.peek()? != Marker::Null {
            return visitor.visit_some(self);
        }
        self.bytes(1)?;
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let mut items = self.array()?;
        let value = visitor.visit_seq(&mut items)?;
        items.end().map(|()| value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let mut items = self.map()?;
        let value = visitor.visit_map(&mut items)?;
        items.end().map(|()| value)
    }

    /// A variant is its name, or a map from its name to its fields.
    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        let has_fields = self.peek()? == Marker::FixMap(1);
        self.bytes(has_fields.into())?;
        visitor.visit_enum(Variant { decoder: self, has_fields })
    }
}

/// The elements of an array, or the entries of a map.
struct Items<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    length: u32,
    read: u32,
}

impl Items<'_, '_> {
    fn end(self) -> Result<()> {
        self.decoder.depth -= 1;
        if self.read == self.length { Ok(()) } else { Err(Error::LengthMismatch(self.read).into()) }
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = DecodeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.read == self.length {
            return Ok(None);
        }
        self.read += 1;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.decoder.rest.len().min((self.length - self.read) as usize))
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = DecodeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}

struct Variant<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    has_fields: bool,
}

impl<'a, 'de> Variant<'a, 'de> {
    fn fields(self) -> Result<&'a mut Decoder<'de>> {
        if self.has_fields { Ok(self.decoder) } else { Err(serde::de::Error::custom("a variant lacks its fields")) }
    }
}

impl<'de> EnumAccess<'de> for Variant<'_, 'de> {
    type Error = DecodeError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((seed.deserialize(&mut *self.decoder)?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_, 'de> {
    type Error = DecodeError;

    fn unit_variant(self) -> Result<()> {
        if self.has_fields { Ok(decode::read_nil(&mut self.decoder.rest)?) } else { Ok(()) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.fields()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.fields()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.fields()?.deserialize_map(visitor)
    }
}
