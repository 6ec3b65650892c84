apiVersion: v2
name: spillway
description: Overload protection for a service behind Istio or Envoy Gateway
type: application
version: 0.1.0
appVersion: 0.1.0
