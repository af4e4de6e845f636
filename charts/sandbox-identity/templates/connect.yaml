{{- if .Values.publicURL }}
apiVersion: v1
kind: Service
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-connect" "Namespaced") }}
spec:
  selector:
    {{- include "sandbox-identity.selector" . | nindent 4 }}
  ports:
  - {name: connect, port: 8080, targetPort: connect}
{{- end }}
{{- if .Values.ingress.enabled }}
{{- $url := required "ingress.enabled needs publicURL, which gives the Ingress its host" .Values.publicURL | urlParse }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "sandbox-identity.metadata" (list . "sandbox-identity-connect" "Namespaced") }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
  - {hosts: [{{ quote $url.hostname }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
  - host: {{ quote $url.hostname }}
    http:
      paths:
      - path: {{ $url.path | default "/" | quote }}
        pathType: Prefix
        backend:
          service: {name: sandbox-identity-connect, port: {name: connect}}
{{- end }}
