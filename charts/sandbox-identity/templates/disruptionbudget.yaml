{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-manager" "Namespaced") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sandbox-identity.selector" . | nindent 6 }}
{{- end }}
