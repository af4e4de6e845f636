---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-identity-viewer
rules:
- apiGroups:
  - sandboxidentity.dev
  resources:
  - credentialproviders
  - sandboxidentities
  - sandboxidentityprofiles
  verbs:
  - get
  - list
  - watch
