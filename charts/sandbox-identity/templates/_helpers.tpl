{{/* Names are fixed, since a cluster has one install and the manager's role names its objects. */}}

{{- define "sandbox-identity.selector" -}}
app.kubernetes.io/name: sandbox-identity
app.kubernetes.io/component: manager
{{- end }}

{{/* Takes the root, a name, whether the object is in a namespace, and perhaps more labels. */}}
{{- define "sandbox-identity.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ index . 1 }}
  {{- if eq (index . 2) "Namespaced" }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "sandbox-identity") (slice . 3 | first | default dict) | toYaml | nindent 4 }}
{{- end }}

{{/* Takes the root, and "manager" or "sidecar". A schema can refuse an empty value, but cannot say what to do. */}}
{{- define "sandbox-identity.image" -}}
{{- $name := index . 1 }}
{{- with (get (index . 0).Values $name).image }}
{{- if not (and .repository (or .tag .digest)) }}
{{- fail (printf "set %[1]s.image.repository, and %[1]s.image.tag or digest. No image is published: build and push them with make image REGISTRY=..." $name) }}
{{- end }}
{{- .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Keeps the kubelet from expanding a text. */}}
{{- define "sandbox-identity.literal" -}}
{{ replace "$" "$$" . }}
{{- end }}

{{- define "sandbox-identity.sidecar" -}}
{{- $env := list }}
{{- with .Values.proxy.httpsProxy }}
{{- $env = append $env (dict "name" "HTTPS_PROXY" "value" (include "sandbox-identity.literal" .)) }}
{{- end }}
{{- with .Values.proxy.noProxy }}
{{- $env = append $env (dict "name" "NO_PROXY" "value" .) }}
{{- end }}
{{- with .Values.sidecar }}
{{- toYaml (dict "imagePullPolicy" .image.pullPolicy "imagePullSecrets" .imagePullSecrets "resources" .resources "env" (concat $env (default (list) .extraEnv))) }}
{{- end }}
{{- end }}
