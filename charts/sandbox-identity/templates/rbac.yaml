apiVersion: v1
kind: ServiceAccount
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-manager" "Namespaced") }}
{{- range $path, $_ := .Files.Glob "generated/rbac/*.yaml" }}
{{- range $.Files.Get $path | splitList "---\n" | compact }}
{{- $role := fromYaml . }}
{{- $metadata := include "sandbox-identity.metadata" (list $ $role.metadata.name (ternary "Namespaced" "Cluster" (eq $role.kind "Role"))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
{{ $metadata }}
rules:
{{ toYaml $role.rules }}
{{- if eq $role.metadata.name "sandbox-identity-manager" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: sandbox-identity-manager}
subjects:
- {kind: ServiceAccount, name: sandbox-identity-manager, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
