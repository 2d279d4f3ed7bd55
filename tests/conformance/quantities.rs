//! The quantity parser against the API server's.

use loadline_kube::quantity::Quantity;
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    plane::{for_all, pick, with_plane},
    world::{container, object},
};

/// Exponents stay short: the API server works a huge one out in full.
fn spellings() -> Vec<String> {
    let random = &mut StdRng::seed_from_u64(1);
    let digits = |random: &mut StdRng| -> String {
        (0..pick(random, &[0, 1, 1, 2, 3, 9, 19, 25])).map(|_| pick(random, &['0', '0', '1', '5', '7', '9'])).collect()
    };
    let suffixes = "n u m k M G T P E Ki Mi Gi Ti Pi Ei e0 e3 E+2 e-3 e-9 e-10 e18 e30 e-30 e007 \
        K ki mi i e E- e1.5 Mi1 KB ee3 e+-1 % µ";
    let suffixes: Vec<&str> = suffixes.split(' ').chain(["", "", "", " ", " Mi"]).collect();
    let mut spellings: Vec<String> = suffixes.iter().map(|suffix| (*suffix).to_owned()).collect();
    spellings.extend(
        [".", "+", "-", "-.", "1..", "0x10", "1_0", "1,5", " 1 ", "8Ei", "9223372036854775807"].map(String::from),
    );
    for _ in 0..600 {
        let sign = pick(random, &["", "", "", "", "", "", "+", "-"]);
        let fraction = if random.random_bool(0.5) { format!(".{}", digits(random)) } else { String::new() };
        spellings.push(format!("{sign}{}{fraction}{}", digits(random), pick(random, &suffixes)));
    }
    spellings
}

/// The API server admits it only if each left side is at most its right side, so it does the comparing.
fn pod_claiming(orderings: &[(String, String)]) -> Value {
    let containers = orderings.iter().enumerate().map(|(index, (less, more))| {
        container(&format!("c{index}"), json!({ "requests": { "cpu": less }, "limits": { "cpu": more } }))
    });
    let spec = json!({ "containers": containers.collect::<Vec<_>>() });
    object("v1", "Pod", "quantities", json!({ "metadata": { "namespace": "default" }, "spec": spec }))
}

/// Bounds that pin both of our readings, as far as they have not saturated.
fn orderings(text: &str, ours: Quantity) -> Vec<(String, String)> {
    let (millis, units) = (ours.millis(), ours.units());
    let mut orderings = vec![(format!("{millis}m"), text.to_owned())];
    orderings.extend((millis < i64::MAX).then(|| (text.to_owned(), format!("{millis}m"))));
    orderings.extend((units > 0).then(|| (format!("{}.001", units - 1), text.to_owned())));
    orderings.extend((units < i64::MAX).then(|| (text.to_owned(), units.to_string())));
    orderings
}

#[test]
fn quantities_are_read_as_the_api_server_reads_them() {
    with_plane(async |plane| {
        let wrong = [("1001m".to_owned(), "1".to_owned())];
        assert_eq!(
            plane.try_out(&pod_claiming(&wrong)).await.unwrap_err().0,
            422,
            "the comparison must be able to fail"
        );

        let accepted = for_all(spellings(), async |text| {
            let ours = text.parse::<Quantity>();
            let claims = match ours {
                Ok(ours) if ours >= Quantity::ZERO => orderings(&text, ours),
                _ => vec![(text.clone(), text.clone())],
            };
            match (&ours, plane.try_out(&pod_claiming(&claims)).await) {
                (Ok(ours), Ok(_)) if *ours >= Quantity::ZERO => {}
                (Ok(ours), Err((422, why))) if *ours < Quantity::ZERO && why.contains("greater than or equal to 0") => {
                }
                (Err(_), Err((400, _))) => {}
                (_, theirs) => panic!("{text:?}: ours is {ours:?}, and the API server says {:?}", theirs.map(drop)),
            }
            ours.is_ok()
        })
        .await;
        let refused = accepted.iter().filter(|accepted| !**accepted).count();
        assert!(refused >= 100 && accepted.len() - refused >= 300, "{refused} of {} were refused", accepted.len());
    });
}
