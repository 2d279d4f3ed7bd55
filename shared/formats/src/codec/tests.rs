use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Option<u64>),
    Tuple(i128, bool),
    Struct { ratio: f64, by_number: BTreeMap<u32, String> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Whole {
    shapes: Vec<Shape>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

fn whole() -> Whole {
    let by_number = (0..20).map(|number| (number << 20, "é".repeat(number as usize * 9))).collect();
    let shapes = vec![
        Shape::Unit,
        Shape::Newtype(None),
        Shape::Newtype(Some(u64::MAX)),
        Shape::Tuple(i128::MIN, true),
        Shape::Struct { ratio: 0.25, by_number },
    ];
    Whole { shapes, others: [("any".to_owned(), json!([null, -3, 1.5, "text", { "deep": [false] }]))].into() }
}

#[test]
fn every_kind_of_value_reads_back_and_every_cut_is_known_as_one() {
    let bytes = encode(&whole()).unwrap();
    assert_eq!(decode::<Whole>(&bytes).unwrap(), whole());
    for end in 0..bytes.len() {
        assert!(decode::<Whole>(&bytes[..end]).unwrap_err().is_cut_short(), "cut at {end}");
        assert!(decode::<IgnoredAny>(&bytes[..end]).unwrap_err().is_cut_short(), "cut at {end}");
    }
}

#[test]
fn whatever_is_read_of_damaged_bytes_is_what_rmp_serde_reads() {
    let bytes = encode(&whole()).unwrap();
    for (at, flip) in (0..bytes.len()).flat_map(|at| [(at, 0x01), (at, 0x10), (at, 0x40)]) {
        let mut damaged = bytes.clone();
        damaged[at] ^= flip;
        if let Ok(read) = decode::<Whole>(&damaged) {
            assert_eq!(rmp_serde::from_slice::<Whole>(&damaged).unwrap(), read, "byte {at} ^ {flip}");
        }
    }
}

#[test]
fn deep_nesting_and_surplus_elements_are_refused() {
    let nested = [0x91].repeat(100_000);
    assert!(decode::<Value>(&nested).unwrap_err().to_string().contains("depth"));
    assert!(decode::<IgnoredAny>(&nested).unwrap_err().to_string().contains("depth"));
    assert!(decode::<(u8, u8)>(&encode(&[1, 2, 3]).unwrap()).is_err());
}

#[test]
fn a_stream_gives_values_that_span_its_chunks() {
    let texts = [3, CHUNK - 9, 40, 5 * CHUNK, 0].map(|length| "x".repeat(length));
    let bytes = texts.iter().flat_map(|text| encode(text).unwrap()).collect::<Vec<u8>>();
    let mut values = Values::new(&bytes[..]);
    assert!(texts.iter().all(|text| values.next::<String>().unwrap() == *text));
    assert!(values.next::<String>().is_err());
}
