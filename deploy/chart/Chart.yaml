apiVersion: v2
name: loadline
description: A Kubernetes autoscaler that buys the cheapest nodes that fit
type: application
version: 0.1.0
appVersion: "0.1.0"
