//! Label selectors, as fields and as the text of a query. kube's `Selector` has no parser, and neither `>` nor `<`.

use loadline_kube::crd::workloads::Expression;
use loadline_types::{Labels, Operator, Requirement, Selector};
use serde::Deserialize;
use serde_json::Value;

pub(super) fn of(labels: &Labels, expressions: &[Expression]) -> Selector {
    let expressions =
        expressions.iter().map(|rule| match Operator::deserialize(&Value::from(rule.operator.as_str())) {
            Ok(operator) => Requirement { key: rule.key.clone(), operator, values: rule.values.clone() },
            // An unknown operator matches nothing.
            Err(_) => Requirement { key: rule.key.clone(), operator: Operator::In, values: Vec::new() },
        });
    Selector(labels.iter().map(|(key, value)| Requirement::equals(key, value)).chain(expressions).collect())
}

pub(super) fn text(selector: &Selector) -> String {
    let rules = selector.0.iter().map(|Requirement { key, operator, values }| match (operator, values.join(",")) {
        (Operator::In, value) if values.len() == 1 => format!("{key}={value}"),
        (Operator::In, values) => format!("{key} in ({values})"),
        (Operator::NotIn, values) => format!("{key} notin ({values})"),
        (Operator::Exists, _) => key.clone(),
        (Operator::DoesNotExist, _) => format!("!{key}"),
        (Operator::Gt, value) => format!("{key}>{value}"),
        (Operator::Lt, value) => format!("{key}<{value}"),
    });
    rules.collect::<Vec<_>>().join(",")
}

/// Reads the `status.selector` of a scale.
pub(crate) fn parse(text: &str) -> Selector {
    let mut in_list = false;
    let rules = text.split(|c| {
        in_list = (in_list || c == '(') && c != ')';
        c == ',' && !in_list
    });
    let signs = [
        (" notin ", Operator::NotIn),
        (" in ", Operator::In),
        ("!=", Operator::NotIn),
        ("==", Operator::In),
        ("=", Operator::In),
        (">", Operator::Gt),
        ("<", Operator::Lt),
    ];
    let rule = |rule: &str| match signs.iter().find_map(|(sign, operator)| Some((rule.split_once(sign)?, *operator))) {
        Some(((key, values), operator)) => {
            let values = values.trim_matches([' ', '(', ')']).split(',').map(|value| value.trim().to_owned()).collect();
            Requirement { key: key.trim().to_owned(), operator, values }
        }
        None => {
            let operator = if rule.starts_with('!') { Operator::DoesNotExist } else { Operator::Exists };
            Requirement { key: rule.trim_start_matches('!').to_owned(), operator, values: Vec::new() }
        }
    };
    Selector(rules.map(str::trim).filter(|rule| !rule.is_empty()).map(rule).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_reads_back_as_it_was_written() {
        let written = "app=shop,tier in (a,b),zone notin (c),live,!canary,n>3";
        assert_eq!(text(&parse(written)), written);
        assert_eq!(text(&parse("a==b, c != d")), "a=b,c notin (d)");
    }
}
