# Keeps an immutable Secret under its fixed name, and reports a change only when there is one.
#
#   ansible-playbook examples/ansible/secret.yml -e db_password=...
- name: Keep the shop's database password
  hosts: localhost
  gather_facts: false
  vars:
    secret:
      apiVersion: v1
      kind: Secret
      metadata:
        name: shop-db
      immutable: true
      stringData:
        password: "{{ db_password }}"
  tasks:
    - name: Apply the Secret
      ansible.builtin.command:
        argv: [lockstep, "{{ 'diff' if ansible_check_mode else 'apply' }}", -f, "-",
               --fixed-names, --allow-replace, -o, json]
        stdin: "{{ secret | to_json }}"
      check_mode: false
      register: result
      changed_when: result.stdout != '' and (result.stdout | from_json).changed
      # For diff, 1 only means that there is a difference.
      failed_when: result.rc > (1 if ansible_check_mode else 0)
      # Lockstep prints no secret, but with -v Ansible would print the task's input.
      no_log: true
