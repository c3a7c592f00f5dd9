current-context: c
contexts: [{name: c, context: {cluster: k, user: u, namespace: ns}}]
clusters:
- name: k
  cluster: {server: "https://192.0.2.1:6443/", certificate-authority-data: aGk=, tls-server-name: k}
users: [{name: u, user: {token: t, client-certificate-data: aGk=, client-key-data: aGk=}}]
no-proxy: .example.com:443,198.51.100.0/24,[2001:db8::1],2001:db8::/32
