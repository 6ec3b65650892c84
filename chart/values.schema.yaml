# `make manifests` turns this into values.schema.json, and adds the policy's schema as `Policy`.
$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
required: [mode, image, kind, policy, admin, envoyGateway, alerts, dashboard]
properties:
  mode: {enum: [sidecar, gateway, waypoint, envoy-gateway]}
  # The templates say what to set if it is empty.
  image: {type: string, pattern: "^((oci://)?[A-Za-z0-9][A-Za-z0-9._:-]*(/[A-Za-z0-9._:@-]*[A-Za-z0-9])+)?$"}
  imagePullSecret: &optional-name {type: string, maxLength: 253, pattern: "^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$"}
  selector: &labels {type: object, additionalProperties: {type: string}}
  gateway: *optional-name
  # Istio allows 16 targets, and the admin API's Service is one.
  services: {type: array, maxItems: 15, uniqueItems: true, items: {type: string, pattern: "^[a-z]([a-z0-9-]*[a-z0-9])?$"}}
  kind: {enum: [WasmPlugin, TrafficExtension]}
  policy: {$ref: "#/definitions/Policy"}
  admin:
    type: object
    additionalProperties: false
    required: [port, hostname]
    properties:
      port: {type: integer, minimum: 1, maximum: 65535}
      hostname: {type: string, pattern: "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"}
  envoyGateway:
    type: object
    additionalProperties: false
    properties: {clientTrafficPolicy: {type: boolean}, backendTrafficPolicy: {type: boolean}}
  alerts: &optional-resource
    type: object
    additionalProperties: false
    properties: {enabled: {type: boolean}, labels: *labels}
  dashboard: *optional-resource
  # Helm adds this to a chart that another depends on.
  global: {type: object}
