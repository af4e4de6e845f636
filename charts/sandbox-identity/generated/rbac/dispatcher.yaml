---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-identity-dispatcher
rules:
- apiGroups:
  - sandboxidentity.dev
  resources:
  - sandboxidentities
  verbs:
  - get
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-identity-dispatcher
  namespace: sandbox-identity-system
rules:
- apiGroups:
  - sandboxidentity.dev
  resources:
  - actorconnections
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
