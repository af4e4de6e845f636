apiVersion: v1
kind: Config
clusters:
- name: node
  cluster: {server: "https://10.88.0.1:6443", certificate-authority: cert.pem}
users:
- name: admin
  user: {client-certificate: cert.pem, client-key: key.pem}
contexts:
- name: node
  context: {cluster: node, user: admin}
current-context: node
