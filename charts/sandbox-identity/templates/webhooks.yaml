apiVersion: v1
kind: Service
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-webhook" "Namespaced") }}
spec:
  selector:
    {{- include "sandbox-identity.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
{{- range $kind, $verb := dict "Mutating" "inject" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "sandbox-identity.metadata" (list $ "sandbox-identity" "Cluster") }}
webhooks:
- name: {{ $verb }}.sandboxidentity.dev
  admissionReviewVersions: [v1]
  # The manager fills in the caBundle.
  clientConfig:
    service: {name: sandbox-identity-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /{{ $verb }}}
  failurePolicy: Fail
  sideEffects: None
  {{- if eq $kind "Mutating" }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  objectSelector:
    matchExpressions:
    - {key: sandboxidentity.dev/profile, operator: Exists}
  # No update or deletion of a pod depends on the manager.
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE], scope: Namespaced}
{{- end }}
