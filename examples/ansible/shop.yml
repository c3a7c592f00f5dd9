# Changes an immutable Secret and a Deployment's selector, both of which Kubernetes refuses to update.
# It needs the collection lockstep.k8s: see docs/pipelines.md.
#
#   ansible-playbook examples/ansible/shop.yml -e db_password=... -e tier=blue --diff
- name: Keep the shop
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Apply its objects
      lockstep.k8s.apply:
        set: shop
        allow_replace: true
        wait: true
        definition:
          - apiVersion: v1
            kind: Secret
            metadata: {name: shop-db}
            immutable: true
            stringData: {password: "{{ db_password }}"}
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: shop}
            spec:
              selector:
                matchLabels: {app: shop, tier: "{{ tier }}"}
              template:
                metadata:
                  labels: {app: shop, tier: "{{ tier }}"}
                spec:
                  containers:
                    - name: shop
                      image: shop:1
                      envFrom: [{secretRef: {name: shop-db}}]
      register: shop

    - name: Show the Secret's generated name
      ansible.builtin.debug:
        msg: "The password is in {{ shop.names.Secret['shop-db'] }}."
