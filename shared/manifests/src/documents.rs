//! Finds the objects in a document, and validates each one's kind, version and name.

use crate::{
    Diagnostic,
    objects::Objects,
    source::Source,
    tree::{Node, Value},
    unrendered,
};

/// The kinds that affect a plan: each with its version, and whether it is namespaced.
const KINDS: [(&str, &str, bool); 21] = [
    ("Pod", "v1", true),
    ("Node", "v1", false),
    ("Namespace", "v1", false),
    ("PersistentVolume", "v1", false),
    ("PersistentVolumeClaim", "v1", true),
    ("ReplicationController", "v1", true),
    ("LimitRange", "v1", true),
    ("Deployment", "apps/v1", true),
    ("ReplicaSet", "apps/v1", true),
    ("StatefulSet", "apps/v1", true),
    ("DaemonSet", "apps/v1", true),
    ("Job", "batch/v1", true),
    ("CronJob", "batch/v1", true),
    ("PodDisruptionBudget", "policy/v1", true),
    ("StorageClass", "storage.k8s.io/v1", false),
    ("CSINode", "storage.k8s.io/v1", false),
    ("PriorityClass", "scheduling.k8s.io/v1", false),
    ("RuntimeClass", "node.k8s.io/v1", false),
    ("CapacityPool", "loadline.dev/v1alpha1", false),
    ("SizeCatalog", "loadline.dev/v1alpha1", false),
    ("Tenant", "loadline.dev/v1alpha1", false),
];
/// Lines that `helm` and `kubectl` print around their output, and that happen to be YAML.
const TOOL_OUTPUT_KEYS: [&str; 4] = ["Pulled", "Digest", "Warning", "WARNING"];
const MAX_NAME_BYTES: usize = 253;
/// Each tool's annotation for hooks, with the hooks that do not run when a release is installed or upgraded.
const IDLE_HOOKS: [(&str, &[&str]); 2] = [
    (
        "helm.sh/hook",
        &["test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"],
    ),
    ("argocd.argoproj.io/hook", &["PreDelete", "PostDelete", "SyncFail", "Skip"]),
];

fn group(version: &str) -> &str {
    version.split_once('/').map_or("", |(group, _)| group)
}

/// A hook that is in a dump has been created, and counts like any object.
fn is_idle_hook(node: &Node<'_>) -> bool {
    let is_idle = |(key, idle): &(&str, &[&str])| {
        node.annotation(key).is_some_and(|hooks| hooks.split(',').all(|hook| idle.contains(&hook.trim())))
    };
    IDLE_HOOKS.iter().any(is_idle) && node.at("metadata.creationTimestamp").is_none()
}

impl Objects {
    pub(crate) fn add_document(&mut self, file: &str, document: &Node<'_>, in_folder: bool) -> Result<(), Diagnostic> {
        let refuse = |cause: &str| Diagnostic::new(cause).at_line(document.line).in_file(file);
        let (kind, version) = (document.text_of("kind"), document.text_of("apiVersion"));
        match (&document.value, kind) {
            (Value::Null, _) => Ok(()),
            (Value::List(items), _) => items.iter().try_for_each(|item| self.add_document(file, item, in_folder)),
            (Value::Scalar { text, .. }, _) if text.starts_with("No resources found") => Ok(()),
            (Value::Map(_), Some(kind)) => match (kind.strip_suffix("List"), document.get("items").map(|i| &i.value)) {
                // The API server leaves the kind out of the items of a list such as PodList.
                (Some(of), Some(Value::List(items))) => items.iter().try_for_each(|item| match &item.value {
                    Value::Map(_) if !of.is_empty() && item.get("kind").is_none() => {
                        self.add_object(file, item, of, version)
                    }
                    _ => self.add_document(file, item, in_folder),
                }),
                (Some(""), Some(Value::Map(_) | Value::Scalar { .. })) => {
                    Err(refuse("expected a list").under_field("items"))
                }
                _ => self.add_object(file, document, kind, version),
            },
            (Value::Map(entries), _) if entries.iter().all(|(key, _)| TOOL_OUTPUT_KEYS.contains(&key.as_ref())) => {
                Ok(())
            }
            // A folder may also hold a chart's values, or other settings.
            _ if in_folder && document.get("metadata").is_none() => {
                self.warn(refuse(&format!("{file} has a document that is not a Kubernetes object; it is skipped")));
                Ok(())
            }
            (Value::Map(_), _) => Err(refuse("missing, so this is not a Kubernetes object").under_field("kind")),
            (Value::Scalar { text, .. }, _) => {
                let start = &text[..text.floor_char_boundary(24)];
                Err(refuse(&format!("expected a Kubernetes object, found text that starts {start:?}")))
            }
        }
    }

    fn add_object(&mut self, file: &str, node: &Node<'_>, kind: &str, version: Option<&str>) -> Result<(), Diagnostic> {
        if is_idle_hook(node) {
            return Ok(());
        }
        let own_group = group(version.unwrap_or_default());
        if own_group == "kustomize.config.k8s.io" {
            return Err(unrendered::kustomization("FOLDER").at_line(node.line));
        }
        // Another project's kind may have the name of one of these.
        let is_foreign = |expected: &str| {
            own_group.contains('.') && own_group != group(expected) && !own_group.starts_with("loadline.")
        };
        let found =
            KINDS.into_iter().find(|(known, expected, _)| known.eq_ignore_ascii_case(kind) && !is_foreign(expected));
        let Some((known, expected, namespaced)) = found else {
            if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
                return Err(Diagnostic::new(format!("{kind:?} is not a kind"))
                    .under_field("kind")
                    .at_line(node.line_of("kind")));
            }
            return self.add_other_kind(file, node, kind, own_group);
        };
        let meta = |key: &str| node.get("metadata")?.text_of(key);
        let generated = || meta("generateName").map(|stem| format!("{stem}{}", self.seen.len()));
        let name = meta("name").map(str::to_owned).or_else(generated).unwrap_or_default();
        let namespace = meta("namespace").unwrap_or("default");
        let title = match () {
            () if name.is_empty() || name.len() > MAX_NAME_BYTES || namespace.len() > MAX_NAME_BYTES => {
                known.to_owned()
            }
            () if namespaced => format!("{known} {namespace}/{name}"),
            () => format!("{known} {name}"),
        };
        let location = Diagnostic::default().at_line(node.line).in_object(&title).in_file(file);
        let mut source = Source { node, name, location, warnings: Vec::new() };

        let version = version.unwrap_or_default();
        let older =
            group(expected) != "loadline.dev" && version.contains("/v1beta") || version.starts_with("apps/v1beta");
        let is_name = |name: &str| name.len() <= MAX_NAME_BYTES && !name.contains('/');
        let read = if kind != known {
            Err(source.error_at("kind", &format!("expected {known}, found {kind:?}")))
        } else if version != expected && !older {
            Err(source.error_at("apiVersion", &format!("expected {expected}, found {version:?}")))
        } else if source.name.is_empty() {
            Err(source.error_at("metadata.name", "missing"))
        } else if let Some((field, _)) =
            [("name", &*source.name), ("namespace", namespace)].iter().find(|n| !is_name(n.1))
        {
            Err(source.error_at(&format!("metadata.{field}"), "a name may have 253 characters, and no slash"))
        } else {
            self.insert(known, &mut source)
        };
        read.map_err(|diagnostic| diagnostic.at_line(node.line).in_object(&title))?;
        if !self.seen.insert(title.clone()) {
            self.warn(source.location.with_cause("an object of this name came earlier; the last counts"));
        }
        source.warnings.into_iter().for_each(|warning| self.warn(warning.in_object(&title).in_file(file)));
        Ok(())
    }

    fn add_other_kind(&mut self, file: &str, node: &Node<'_>, kind: &str, group: &str) -> Result<(), Diagnostic> {
        // These groups have few other kinds, so this may be a typo.
        if ["apps", "batch", "loadline.dev"].contains(&group)
            && !["ControllerRevision", "WorkloadAutoscaler"].contains(&kind)
        {
            self.warn(Diagnostic::new(format!("a {kind} is not taken into account")).at_line(node.line).in_file(file));
            return Ok(());
        }
        let name = node.text_at("metadata.name").or(node.text_at("metadata.generateName")).unwrap_or_default();
        let mut source = Source { node, name: name.to_owned(), location: Diagnostic::default(), warnings: Vec::new() };
        let title = format!("{kind} {}", source.key());
        if title.len() > 3 * MAX_NAME_BYTES {
            return Err(source.error_at("metadata.name", "a name may have 253 characters"));
        }
        source.location = Diagnostic::default().at_line(node.line).in_object(&title).in_file(file);
        self.insert_other(kind, group, &mut source).map_err(|fault| fault.at_line(node.line).in_object(&title))?;
        source.warnings.into_iter().for_each(|warning| self.warn(warning.in_object(&title).in_file(file)));
        Ok(())
    }
}
