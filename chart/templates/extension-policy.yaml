{{- if eq .Values.mode "envoy-gateway" }}
# Each route rule gets a pool of its own.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "spillway.metadata" (list . "") }}
spec:
  targetRefs:
    - {{ include "spillway.gatewayRef" . }}
  wasm:
    - name: spillway
      code:
        type: Image
        image:
          url: {{ include "spillway.image" . }}
          {{- with .Values.imagePullSecret }}
          pullSecretRef: {kind: Secret, name: {{ toYaml . }}}
          {{- end }}
      # Traffic keeps flowing if the module cannot be loaded.
      failOpen: true
      config:
        {{- include "spillway.policy" . | nindent 8 }}
{{- end }}
