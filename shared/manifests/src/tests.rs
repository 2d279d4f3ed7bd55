//! Tests the reader on whole inputs.

use loadline_types::{Cluster, PodShape};

use crate::{Input, Reader};

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: web
          resources:
            requests:
              cpu: 500m
";

fn try_read(bytes: impl AsRef<[u8]>) -> Result<Input, String> {
    let mut reader = Reader::default();
    reader.read("in.yaml", bytes.as_ref()).and_then(|()| reader.finish()).map_err(|diagnostic| diagnostic.to_string())
}

fn read(bytes: impl AsRef<[u8]>) -> Input {
    try_read(bytes).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    try_read(bytes).err().expect("it should be refused")
}

fn names(cluster: &Cluster) -> Vec<&str> {
    cluster.pods().map(|pod| pod.key.as_str()).collect()
}

fn first_shape(cluster: &Cluster) -> &PodShape {
    cluster.shape(cluster.pods().next().unwrap().shape).unwrap()
}

fn owned_pod(owner_kind: &str, owner: &str, app: &str) -> String {
    let owner = format!("[{{ apiVersion: apps/v1, kind: {owner_kind}, name: {owner}, uid: u, controller: true }}]");
    let metadata = format!("{{ name: old, namespace: shop, labels: {{ app: {app} }}, ownerReferences: {owner} }}");
    format!("---\n{{ apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{ containers: [{{ name: a }}] }} }}\n")
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let json = serde_json::to_string_pretty(&serde_saphyr::from_str::<serde_json::Value>(WEB).unwrap()).unwrap();
    let without_kind = json.replace("\"kind\": \"Deployment\",", "").replace("\"apiVersion\": \"apps/v1\",", "");
    let forms: Vec<Vec<u8>> = vec![
        format!("\u{FEFF}# a\n\u{FEFF}---\n{WEB}").into(),
        WEB.replace('\n', "\r\n").into(),
        utf16(&format!("\u{FEFF}{}", WEB.replace('\n', "\r\n")), u16::to_le_bytes),
        utf16(&format!("\u{FEFF}{WEB}"), u16::to_be_bytes),
        utf16(WEB, u16::to_le_bytes),
        format!("Pulled: registry/chart:1\nDigest: sha256:00\n---\n---\n# only this\n---\n{WEB}...\n---\n").into(),
        WEB.replace("500m", "0.5").replace("replicas: 2", "replicas: 2.0").into(),
        format!("{WEB}      volumes: null\n      tolerations:\n      hostNetwork: no\nstatus: {{}}\n").into(),
        WEB.replace("{ matchLabels: {", "{ matchLabels: &app {")
            .replace("{ labels: { app: web }", "{ labels: { <<: *app }")
            .into(),
        json.replace("  ", "\t").into(),
        format!("{{\"kind\": \"Secret\", \"data\": \"\\ud83d\\ude00 \\\\\"}}{json}\n").into(),
        format!("[{json}]").into(),
        format!("{{\"items\": [{json}], \"kind\": \"List\"}}").into(),
        format!("{{\"apiVersion\": \"apps/v1\", \"items\": [{without_kind}], \"kind\": \"DeploymentList\"}}").into(),
    ];
    let expected = read(WEB).cluster;
    assert_eq!((names(&expected), first_shape(&expected).requests.get("cpu")), (vec!["shop/web-0", "shop/web-1"], 500));
    for (index, form) in forms.iter().enumerate() {
        let Input { cluster, warnings, .. } = read(form);
        assert_eq!((&cluster, warnings), (&expected, Vec::new()), "form {index}");
    }
}

#[test]
fn own_keys_come_before_merged_ones_and_earlier_merges_before_later() {
    let merged = "cpu: 1\n              <<: [{ cpu: 2, memory: 3 }, { memory: 4 }]";
    assert_eq!(
        first_shape(&read(WEB.replace("cpu: 500m", merged)).cluster).requests.to_string(),
        "1 CPU, 3 bytes of memory"
    );
}

#[test]
fn an_error_names_the_file_line_object_and_field() {
    let cpu = "in.yaml:16: Deployment shop/web: spec.template.spec.containers[0].resources.requests.cpu: ";
    let cases = [
        ("500m", "2 cores", format!("{cpu}\"2 cores\" is not a quantity")),
        ("500m", "-1", format!("{cpu}expected a quantity that is not negative")),
        ("500m", "m", format!("{cpu}expected a number before the unit")),
        ("500m", "[1]", format!("{cpu}expected a quantity")),
        ("500m", "{{ .Values.cpu }}", "in.yaml:16: a key must be text; if this is a template".into()),
        (
            "replicas: 2",
            "replicas: 2.5",
            "in.yaml:7: Deployment shop/web: spec.replicas: expected a whole number".into(),
        ),
        ("replicas: 2", "replicas: -2", "in.yaml:7: Deployment shop/web: spec.replicas: it is negative".into()),
        ("replicas: 2", "replicas: 2000000000", "in.yaml:7: Deployment shop/web: spec.replicas: this brings".into()),
        ("apps/v1", "v1", "in.yaml:1: Deployment shop/web: apiVersion: expected apps/v1".into()),
        ("Deployment", "deployment", "in.yaml:2: Deployment shop/web: kind: expected Deployment".into()),
        ("Deployment", "Deployment.", "in.yaml:2: kind: \"Deployment.\" is not a kind".into()),
        ("kind: Deployment\n", "", "in.yaml:1: kind: missing".into()),
        ("  name: web\n  namespace", "  namespace", "in.yaml:3: Deployment: metadata.name: missing".into()),
        ("containers:", "container:", "in.yaml:11: Deployment shop/web: spec.template.spec.containers: ".into()),
        ("  replicas", "\treplicas", "in.yaml:7: not valid YAML".into()),
        ("500m\n", "500m\napiVersion: v1\n", "in.yaml:17: apiVersion is given twice".into()),
    ];
    for (from, to, expected) in cases {
        let refusal = refusal(WEB.replacen(from, to, 1));
        assert!(refusal.starts_with(&expected), "{refusal}");
    }
    assert!(refusal(b"a: 1\nb: \xE9\n").starts_with("in.yaml:2: this is neither UTF-8 nor UTF-16"));
    assert!(
        refusal("{\"kind\": \"Node\", \"apiVersion\": \"v1\",\n\"metadata\": {\"name\": \"n\"},\n\"spec\": 1}")
            .starts_with("in.yaml:3: Node n: spec: ")
    );
}

#[test]
fn an_unknown_field_is_an_error_in_our_resources_and_a_warning_in_others() {
    let pool = "apiVersion: loadline.dev/v1alpha1\nkind: CapacityPool\nmetadata: { name: a }\nspec:\n";
    assert!(
        refusal(format!("{pool}  maxNode: 3\n")).starts_with("in.yaml:5: CapacityPool a: spec.maxNode: unknown field")
    );
    assert!(refusal(format!("{pool}maxNodes: 3\n")).starts_with("in.yaml:5: CapacityPool a: maxNodes: unknown field"));
    let planned = read(format!("{pool}  tenant: null\n  headroom: []\n  repair: {{ after: 10m }}\n  maxNodes: 3\n"));
    assert_eq!(planned.cluster.pools["a"].max_nodes, 3);
    let warning = "in.yaml:14: Deployment shop/web: a Container has no field \"resource\", so it is ignored";
    assert_eq!(read(WEB.replace("resources:", "resource:")).warnings, [warning]);
}

#[test]
fn input_that_would_never_end_is_refused() {
    let doubling: String = (1..60).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1)).collect();
    assert!(refusal(format!("l0: &l0 x\n{doubling}")).contains("aliases stand for are over the limit"));
    let deepening: String = (1..200).map(|level| format!("l{level}: &l{level} [*l{}]\n", level - 1)).collect();
    assert!(refusal(format!("l0: &l0 x\n{deepening}")).contains("nesting are over the limit of 128"));
    assert!(refusal("[".repeat(100_000) + &"]".repeat(100_000)).contains("nesting are over the limit of 128"));
    assert!(refusal("a: &a [*a]").contains("inside its own anchor"));
    assert!(Reader::default().read("zeros", std::io::repeat(0)).is_err());
    let mut nearly_full = Reader { bytes_left: 10_000, ..Reader::default() };
    assert!(nearly_full.read("endless", std::io::repeat(b'#')).unwrap_err().to_string().contains("over the limit"));
}

#[test]
fn no_cut_or_damaged_file_causes_a_panic() {
    let mut refused = 0;
    for at in 0..WEB.len() {
        for damage in ["", "*", "&", "\"", "[", "{", ":", "-", "é", "\0", "!!", "<<: "] {
            refused += usize::from(try_read(format!("{}{damage}", &WEB[..at])).is_err());
            refused += usize::from(try_read(format!("{}{damage}{}", &WEB[..at], &WEB[at + 1..])).is_err());
        }
    }
    assert!(refused > WEB.len());
}

#[test]
fn only_the_pods_that_a_controller_lacks_are_created() {
    let with_one = read(WEB.to_owned() + &owned_pod("ReplicaSet", "web-5d9c", "web"));
    assert_eq!(names(&with_one.cluster), ["shop/old", "shop/web-0"]);
    let first = owned_pod("StatefulSet", "web", "web").replace("old", "web-0");
    assert_eq!(names(&read(WEB.replace("Deployment", "StatefulSet") + &first).cluster), ["shop/web-0", "shop/web-1"]);
    assert_eq!(names(&read(WEB.to_owned() + &owned_pod("ReplicaSet", "web-admin", "admin")).cluster).len(), 3);
    assert_eq!(names(&read(WEB.to_owned() + &owned_pod("StatefulSet", "web", "web")).cluster).len(), 3);
    let owner =
        "name: web-5d9c\n  ownerReferences: [{ apiVersion: apps/v1, kind: Deployment, name: web, controller: true }]";
    let set = WEB.replace("Deployment", "ReplicaSet").replacen("name: web", owner, 1);
    assert_eq!(names(&read(format!("{set}---\n{WEB}")).cluster), ["shop/web-0", "shop/web-1"]);
    assert_eq!(names(&read(set).cluster), ["shop/web-5d9c-0", "shop/web-5d9c-1"]);
    let job = WEB.replace("apps/v1", "batch/v1").replace("Deployment", "Job");
    assert_eq!(names(&read(job.replace("replicas: 2", "parallelism: 5\n  completions: 3")).cluster).len(), 3);
}

#[test]
fn controllers_of_one_name_lose_no_pod_and_a_repeated_object_counts_once() {
    let both = read(format!("{WEB}---\n{}", WEB.replace("Deployment", "StatefulSet"))).cluster;
    assert_eq!(names(&both), ["shop/web-0", "shop/web-0.deployment", "shop/web-1", "shop/web-1.deployment"]);
    let twice = read(format!("{WEB}---\n{}", WEB.replace("replicas: 2", "replicas: 1")));
    assert_eq!((names(&twice.cluster), twice.warnings.len()), (vec!["shop/web-0"], 1));
}

#[test]
fn admission_objects_in_the_input_apply_to_new_pods() {
    let admission = "      priorityClassName: urgent\n      runtimeClassName: kata\n---\n\
        { apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: { name: urgent }, value: 7 }\n---\n\
        { apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: { name: kata }, overhead: { podFixed: { cpu: 1 } } }\n---\n\
        { apiVersion: v1, kind: LimitRange, metadata: { name: a, namespace: shop },\n  \
          spec: { limits: [{ type: Container, default: { cpu: 4, memory: 1Gi } }] } }\n";
    let cluster = read(format!("{WEB}{admission}")).cluster;
    let shape = first_shape(&cluster);
    assert_eq!((shape.priority, shape.requests.to_string().as_str()), (7, "1.5 CPUs, 1Gi of memory"));
}

#[test]
fn each_pod_of_a_stateful_set_gets_a_claim_that_can_be_provisioned() {
    let claims = "  volumeClaimTemplates: [{ metadata: { name: data }, spec: { storageClassName: fast } }]\n";
    let mut input = read(WEB.replace("Deployment", "StatefulSet") + claims);
    input.assume_storage("disks.example.com");
    assert_eq!(input.cluster.pods().flat_map(|pod| &pod.claims).collect::<Vec<_>>(), ["data-web-0", "data-web-1"]);
    let class = &input.cluster.storage_classes["fast"];
    assert!(class.waits_for_pod && class.provisioner.as_deref() == Some("disks.example.com"));
}

#[test]
fn a_pdb_without_a_status_is_computed_from_its_pods() {
    let allowed = |rule: &str| {
        let pod = owned_pod("ReplicaSet", "web", "web")
            .replace("] } }\n", "] }, status: { conditions: [{ type: Ready, status: 'True' }] } }\n");
        let spec = format!("{{ selector: {{ matchLabels: {{ app: web }} }}, {rule} }}");
        let budget = format!(
            "{{ apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{ name: a, namespace: shop }}, spec: {spec} }}"
        );
        read(format!("{budget}\n{pod}")).cluster.pdbs[&"shop/a".into()].allowed
    };
    assert_eq!([allowed("minAvailable: 1"), allowed("minAvailable: 10%"), allowed("maxUnavailable: 10%")], [0, 0, 1]);
}

#[test]
fn an_empty_file_and_a_misspelt_workload_get_a_warning() {
    assert_eq!(read("\n").warnings[0], "in.yaml is empty");
    assert_eq!(
        read(WEB.replace("Deployment", "Deploymnet")).warnings[0],
        "in.yaml:1: a Deploymnet is not taken into account"
    );
}

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{ apiVersion: {version}, kind: {kind}, metadata: {{ name: {name}, namespace: shop }}, spec: {spec} }}\n"
    )
}

fn cpu_by_pod(cluster: &Cluster) -> Vec<(&str, i64)> {
    cluster.pods().map(|pod| (pod.key.name(), cluster.shape(pod.shape).unwrap().requests.get("cpu"))).collect()
}

#[test]
fn an_autoscaler_bounds_the_count_and_gives_a_maximum() {
    let counts = |replicas: u32, version: &str, kind: &str, bounds: &str| {
        let spec = format!("{{ scaleTargetRef: {{ kind: Deployment, name: web }}, {bounds} }}");
        let input =
            read(WEB.replace("replicas: 2", &format!("replicas: {replicas}")) + &object(version, kind, "a", &spec));
        assert_eq!(input.warnings, [""; 0]);
        (input.cluster.pods().len(), input.at_maximum.map(|cluster| cluster.pods().len()))
    };
    let hpa =
        |replicas| counts(replicas, "autoscaling/v2", "HorizontalPodAutoscaler", "minReplicas: 3, maxReplicas: 5");
    assert_eq!([0, 1, 4, 9].map(hpa), [(0, None), (3, Some(5)), (4, Some(5)), (5, None)]);
    assert_eq!(counts(0, "keda.sh/v1alpha1", "ScaledObject", "minReplicaCount: 4"), (4, Some(100)));
    let own = |mode: &str| {
        counts(
            1,
            "loadline.dev/v1alpha1",
            "WorkloadAutoscaler",
            &format!("minReplicas: 3, maxReplicas: 5, mode: {mode}"),
        )
    };
    assert_eq!([own("Auto"), own("Preview")], [(3, Some(5)), (1, None)]);
}

#[test]
fn only_hooks_that_run_on_an_install_or_an_upgrade_count() {
    let pods = |hooks: &str| {
        read(WEB.replace(
            "  name: web\n  names",
            &format!("  annotations: {{ helm.sh/hook: '{hooks}' }}\n  name: web\n  names"),
        ))
        .cluster
        .pods()
        .len()
    };
    assert_eq!(["test", "pre-delete, post-rollback", "pre-install", "post-upgrade,test"].map(pods), [0, 0, 2, 2]);
}

#[test]
fn any_kind_with_a_pod_template_and_replicas_is_counted_once() {
    let as_kind = |version: &str, kind: &str| WEB.replace("apps/v1", version).replace("Deployment", kind);
    for (version, kind) in
        [("argoproj.io/v1alpha1", "Rollout"), ("apps.kruise.io/v1beta1", "StatefulSet"), ("a.example/v1", "Fleet")]
    {
        let input = read(as_kind(version, kind));
        assert_eq!((cpu_by_pod(&input.cluster), input.not_counted), (vec![("web-0", 500), ("web-1", 500)], Vec::new()));
    }
    let pod = owned_pod("CloneSet", "web", "web").replace("apps/v1", "apps.kruise.io/v1alpha1");
    assert_eq!(names(&read(as_kind("apps.kruise.io/v1alpha1", "CloneSet") + &pod).cluster), ["shop/old", "shop/web-0"]);

    let borrowing = "{ replicas: 3, workloadRef: { kind: Deployment, name: web, scaleDown: onsuccess } }";
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "canary", borrowing);
    assert_eq!(names(&read(WEB.to_owned() + &rollout).cluster), ["shop/canary-0", "shop/canary-1", "shop/canary-2"]);
    assert_eq!(read(rollout).not_counted.len(), 1);
}

#[test]
fn the_common_operators_kinds_are_counted_unless_a_dump_has_their_pods() {
    let cpu = "resources: { requests: { cpu: 2 } }";
    let prometheus = object("monitoring.coreos.com/v1", "Prometheus", "main", &format!("{{ replicas: 2, {cpu} }}"));
    let database =
        object("postgresql.cnpg.io/v1", "Cluster", "db", &format!("{{ instances: 2, storage: {{}}, {cpu} }}"));
    let alerts = object("monitoring.coreos.com/v1", "Alertmanager", "main", "{}");
    let expected = [
        ("alertmanager-main-0", 10),
        ("db-0", 2000),
        ("db-1", 2000),
        ("prometheus-main-0", 2010),
        ("prometheus-main-1", 2010),
    ];
    assert_eq!(cpu_by_pod(&read(format!("{prometheus}{database}{alerts}")).cluster), expected);

    let set = WEB.replace("Deployment", "StatefulSet").replacen("name: web", "name: prometheus-main", 1);
    assert_eq!(cpu_by_pod(&read(set + &prometheus).cluster), [("prometheus-main-0", 500), ("prometheus-main-1", 500)]);
    let instance = owned_pod("Cluster", "db", "db").replace("apps/v1", "postgresql.cnpg.io/v1");
    assert_eq!(names(&read(database + &instance).cluster), ["shop/db-0", "shop/old"]);
}

#[test]
fn every_other_resource_that_may_run_pods_is_named() {
    let objects = [
        object("kafka.strimzi.io/v1beta2", "Kafka", "events", "{ kafka: { replicas: 3 } }"),
        object("batch/v1", "CronJob", "backup", "{}"),
        object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sum", "null"),
        object("serving.knative.dev/v1", "Service", "hello", "{ template: { spec: { containers: [{ image: a }] } } }"),
        object("monitoring.coreos.com/v1", "ServiceMonitor", "web", "{}"),
        object("networking.k8s.io/v1", "Ingress", "web", "{}"),
    ];
    let named: Vec<String> = read(objects.concat()).not_counted.into_iter().map(|id| id.kind).collect();
    assert_eq!(
        named,
        ["CronJob", "Kafka.kafka.strimzi.io", "Service.serving.knative.dev", "SparkApplication.sparkoperator.k8s.io"]
    );
}

#[test]
fn a_chart_or_a_kustomization_is_refused_with_the_command_that_makes_manifests() {
    let of_file = |name: &str| Reader::default().read_path(name.as_ref()).unwrap_err().to_string();
    assert!(of_file("shop/Chart.yaml").ends_with("helm template shop | loadline plan -f -"));
    assert!(of_file("kustomization.yaml").ends_with("kubectl kustomize . | loadline plan -f -"));
    assert!(
        refusal("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n").contains("kubectl kustomize")
    );
    assert!(refusal(format!("{{{{- if .Values.enabled }}}}\n{WEB}")).contains("helm template"));
}

#[test]
fn an_autoscaler_finds_an_operators_kind_and_one_with_no_target_is_named() {
    let hpa = "{ scaleTargetRef: { kind: Pooler, name: rw }, minReplicas: 3, maxReplicas: 3 }";
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "a", hpa);
    assert_eq!(read(object("postgresql.cnpg.io/v1", "Pooler", "rw", "{}") + &hpa).cluster.pods().len(), 3);
    assert!(read(WEB.to_owned() + &hpa).warnings[0].contains("the Pooler shop/rw, is not in the input"));
}

#[test]
fn of_a_chain_of_custom_controllers_only_the_last_stands_for_the_pods() {
    let parent = WEB.replace("apps/v1", "a.example/v1").replace("Deployment", "Fleet");
    let owned =
        "name: web-1\n  ownerReferences: [{ apiVersion: a.example/v1, kind: Fleet, name: web, controller: true }]";
    let child = parent.replace("kind: Fleet", "kind: Squad").replacen("name: web", owned, 1);
    assert_eq!(names(&read(format!("{parent}---\n{child}")).cluster), ["shop/web-1-0", "shop/web-1-1"]);
}
