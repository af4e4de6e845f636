# For crd-ref-docs, which writes docs/api.md.
processor:
  ignoreTypes: ["(Identity|Profile|Provider|Connection)List$"]
  ignoreFields: ["TypeMeta$"]
render:
  kubernetesVersion: "1.34"
