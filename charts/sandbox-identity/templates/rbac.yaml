{{- /* The manager outlives an uninstall by some seconds, and must still be able to store a refreshed grant. */ -}}
{{- $keep := "\n  annotations: {helm.sh/resource-policy: keep}" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-manager" "Namespaced") }}{{ $keep }}
{{- range $path, $_ := .Files.Glob "generated/rbac/*.yaml" }}
{{- range $.Files.Get $path | splitList "---\n" | compact }}
{{- $role := fromYaml . }}
{{- $metadata := include "sandbox-identity.metadata" (list $ $role.metadata.name (ternary "Namespaced" "Cluster" (eq $role.kind "Role"))) }}
{{- if and (eq $role.kind "Role") (eq $role.metadata.name "sandbox-identity-manager") }}{{ $metadata = print $metadata $keep }}{{ end }}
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
