# Prometheus rules. They expect Lockstep's pods to be scraped with the label job="lockstep".
groups:
- name: lockstep
  rules:
  - alert: LockstepHasNoLeader
    expr: absent(lockstep_leader{job="lockstep"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No gateway holds the lease, so nothing is reconciled.
      description: Running pods are unaffected. Look at the gateway's pods and their logs.
  - alert: LockstepServiceUnavailable
    expr: sum by (service) (rate(lockstep_rpc_sent_total{job="lockstep", code=~"UNAVAILABLE|DEADLINE_EXCEEDED|PERMISSION_DENIED"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The gateway's calls to the {{ $labels.service }} service fail.
      description: Look at that service's pods and certificates. For amqp, look at the brokers too.
  - alert: LockstepWatchIsStale
    # A healthy watch is renewed at least every ten minutes.
    expr: time() - min by (resource) (lockstep_watch_last_contact_timestamp_seconds{job="lockstep"}) > 900
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The gateway has not heard about {{ $labels.resource }} for 15 minutes.
      description: Its log line "watch failed" gives the cause, which is often missing RBAC.
  - alert: LockstepReconcilesFail
    expr: sum by (controller) (rate(lockstep_reconciles_total{job="lockstep", result="error"}[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The {{ $labels.controller }} controller keeps failing.
      description: The Ready condition of the resource that it works on names the cause.
  - alert: LockstepBrokerIsDown
    expr: max by (namespace, server) (lockstep_amqp_server_up{job="lockstep"}) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Lockstep cannot manage the broker {{ $labels.namespace }}/{{ $labels.server }}.
      description: The AMQPServer's Ready condition says why.
  - alert: LockstepRolloutIsStuck
    # Nodes that are down are skipped, and do not hold a rollout up.
    expr: |-
      max by (namespace, name) (lockstep_set_nodes{job="lockstep", state="updated"})
        + max by (namespace, name) (lockstep_set_nodes{job="lockstep", state="skipped"})
        < max by (namespace, name) (lockstep_set_nodes{job="lockstep", state="desired"})
      and max by (namespace, name) (changes(lockstep_set_nodes{job="lockstep", state="updated"}[30m])) == 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The rollout of {{ $labels.namespace }}/{{ $labels.name }} makes no progress.
      description: "`lockstep status` shows what it waits for. A paused rollout fires this too."
  - alert: LockstepSetIsDegraded
    # In a large fleet, a few nodes are always down.
    expr: |-
      max by (namespace, name) (lockstep_set_nodes{job="lockstep", state="available"})
        < 0.9 * max by (namespace, name) (lockstep_set_nodes{job="lockstep", state="desired"})
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the nodes of {{ $labels.namespace }}/{{ $labels.name }} lack an available pod.
      description: "`lockstep status` names the nodes and their problems."
  - alert: LockstepUsersNotReady
    expr: max by (namespace, server) (lockstep_amqp_users_not_ready{job="lockstep"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Users of {{ $labels.namespace }}/{{ $labels.server }} have no working credential.
      description: "`kubectl get amqpusers -A` shows which, and why."
  - alert: LockstepOldUsersLinger
    expr: max by (namespace, server) (lockstep_amqp_oldest_retiring_age_seconds{job="lockstep"}) > 86400
    for: 5m
    labels: {severity: info}
    annotations:
      summary: Replaced users of {{ $labels.namespace }}/{{ $labels.server }} still work after a day.
      description: Each AMQPUser's status.retiring names the pods and connections that hold them.
