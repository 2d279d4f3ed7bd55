//! Kubernetes: custom resources, watches, manifests and conversion to the model.
