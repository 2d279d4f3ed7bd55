//! Decodes a message into a demand's fields: JSON or MessagePack, bare or in a CloudEvent.
//!
//! Only four attributes are read, and a refusal must name the one at fault, so no CloudEvents SDK is used.

use base64::{Engine, engine::general_purpose::STANDARD};
use loadline_state::demand::{RefusalReason, Token};
use loadline_types::demand::DemandLimits;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::refusal::{Refusal, clipped};

/// The `type` of a CloudEvent that holds a demand.
pub const EVENT_TYPE: &str = "dev.loadline.demand.v1";

/// What identifies a CloudEvent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudEvent {
    pub id: String,
    pub token: Token,
}

pub(crate) type Fields = Map<String, Value>;

/// Far deeper than a demand. JSON's own limit is 128.
const MAX_DEPTH: usize = 32;
const MAX_ATTRIBUTE_BYTES: usize = 1_024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// `event` is set as soon as it is known, so that a refusal can name it.
pub(crate) fn open(
    headers: &[(String, String)],
    body: &[u8],
    event: &mut Option<CloudEvent>,
) -> Result<Fields, Refusal> {
    let header = |name: &str| headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let structured = header("content-type")
        .is_some_and(|media| media.trim().to_ascii_lowercase().starts_with("application/cloudevents"));
    if !structured && header("ce-specversion").is_some() {
        identify("ce-", |name| header(name).and_then(|value| unescaped(value)), event)?;
        return parse(body);
    }
    let mut fields = parse(body)?;
    if !structured && !fields.contains_key("specversion") {
        return Ok(fields);
    }
    identify("", |name| Some(fields.get(name)?.as_str()?.to_owned()), event)?;
    match (fields.remove("data"), fields.remove("data_base64")) {
        (Some(Value::Object(data)), None | Some(Value::Null)) => Ok(data),
        // An SDK that is handed text that is encoded already keeps it as a string.
        (Some(Value::String(text)), None | Some(Value::Null)) => parse(text.as_bytes()).map_err(|why| why.at("data")),
        (None | Some(Value::Null), Some(Value::String(text))) => {
            let bytes = STANDARD.decode(text).map_err(|_| Refusal::invalid("data_base64", "it is not base64"))?;
            parse(&bytes).map_err(|why| why.at("data_base64"))
        }
        _ => Err(Refusal::invalid("data", "give the demand in one of data and data_base64")),
    }
}

fn identify(
    prefix: &str,
    attribute: impl Fn(&str) -> Option<String>,
    event: &mut Option<CloudEvent>,
) -> Result<(), Refusal> {
    let required = |name: &str| {
        let name = format!("{prefix}{name}");
        let value = attribute(&name).filter(|value| (1..=MAX_ATTRIBUTE_BYTES).contains(&value.len()));
        let missing = || format!("a CloudEvent needs this attribute, as text of 1 to {MAX_ATTRIBUTE_BYTES} bytes");
        value.ok_or_else(|| Refusal::invalid(&name, missing()))
    };
    let (id, source) = (required("id")?, required("source")?);
    *event = Some(CloudEvent { token: Token::of_event(&source, &id), id });
    for (name, wanted) in [("specversion", "1.0"), ("type", EVENT_TYPE)] {
        let given = required(name)?;
        if given != wanted {
            let detail = format!("it is {:?}, and must be {wanted:?}", clipped(&given));
            return Err(Refusal::invalid(&format!("{prefix}{name}"), detail));
        }
    }
    Ok(())
}

/// As the NATS binding of CloudEvents has it: quotes come off, and then percent signs are decoded once.
fn unescaped(value: &str) -> Option<String> {
    let value = value.trim();
    let quoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let plain = quoted.map_or_else(|| value.to_owned(), |inner| inner.replace("\\\"", "\"").replace("\\\\", "\\"));
    Some(percent_encoding::percent_decode_str(&plain).decode_utf8().ok()?.into_owned())
}

/// The first byte tells the format, as no JSON starts like a MessagePack map.
fn parse(body: &[u8]) -> Result<Fields, Refusal> {
    if body.len() > DemandLimits::MESSAGE_BYTES {
        let detail = format!("the message has {} bytes, and the limit is {}", body.len(), DemandLimits::MESSAGE_BYTES);
        return Err(Refusal::new(RefusalReason::OverLimit, detail));
    }
    let value = match body {
        [] => Err("the message is empty".to_owned()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("it is UTF-16, and JSON must be UTF-8".to_owned()),
        [0x80..=0x9f | 0xdc..=0xdf, ..] => message_pack(body),
        _ => serde_json::from_slice(body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body))
            .map_err(|cause| format!("it is not JSON: {cause}")),
    };
    match value {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("it must be one object, with named fields".to_owned()),
        Err(detail) => Err(detail),
    }
    .map_err(|detail| Refusal::new(RefusalReason::Unreadable, clipped(&detail)))
}

fn message_pack(mut body: &[u8]) -> Result<Value, String> {
    let mut decoder = rmp_serde::Deserializer::new(&mut body);
    decoder.set_max_depth(MAX_DEPTH);
    let value = Value::deserialize(&mut decoder)
        .map_err(|cause| format!("it is not MessagePack of the types that JSON has: {cause}"))?;
    if body.is_empty() { Ok(value) } else { Err(format!("{} more bytes follow its MessagePack", body.len())) }
}
