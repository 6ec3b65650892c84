name: shop
mode: enforce
caller:
  - jwt_claim: sub
  - mtls: uri_san
  - {header: X-Caller, reveal: true}
address: {trusted_hops: 1, ipv6_prefix: 56}
class:
  rules:
    - {match: {path_prefix: /checkout}, class: critical}
  header: x-request-class
  default: normal
exempt:
  - {path: /healthz}
trust_marks: {source: 10.0.0.0/8}
rate_limits:
  - name: api
    match:
      path_prefix: /api
      path_regex: /api/v\d+/.*
      host: "*.example.com"
      route: api
      mtls: spiffe://cluster.local/ns/shop/*
      query: {format: [csv, "x*"]}
      header: {x-version: [1, 2]}
      metadata: {envoy.filters.http.ext_authz: {tier: gold}}
      not: {method: OPTIONS}
    per: [caller, path, {header: X-Tenant}]
    algorithm: token_bucket
    limit: 5
    period: 1s
    burst: 20
    cost: 1
    overrides:
      - {match: {jwt_claim: {plan: pro}}, limit: 500}
      - {match: {path: /api/search}, cost: 4}
    scope: fleet
  - name: tokens
    per: [{query: key}]
    limit: 90000
    cost: {response_header: x-tokens, estimate: 500, max: 200000}
    overrides: {match: {path: /embed}, cost: {metadata: llm.tokens}}
rate_table: {size: 5000}
concurrency: {algorithm: fixed, limit: 200, critical_reserve: 40, per_caller: 50, release: end}
queue: {size: 100, timeout: 250ms, max_bytes: 1048576, order: adaptive}
brownout:
  when: {signal: queue_depth, enter: 20, exit: 5, hold: 10s}
  ramp: 10s
  retry_after: 5s
pools:
  - {name: writes, match: {upstream: orders, method: [POST, PUT]}, concurrency: {algorithm: fixed, limit: 4}}
  - name: search
    concurrency: {algorithm: aimd, latency_target: 0.2s, min: 2, max: 50}
    queue: {size: 0}
    brownout: false
features:
  - name: recs
    match: {path_prefix: /recommendations}
    kill: hard
    disabled: false
    when: {signal: latency_p99, pool: writes, enter: 1.5s, exit: 500ms, hold: 30s}
    ramp: 30s
    group: personalisation
    owner: discovery-team
    effect: The home page shows no recommendations
signals:
  - {name: db_pool, response_header: x-db-pool-used}
  - {name: lag, prometheus: {cluster: prometheus, query: sum(kafka_consumergroup_lag), every: 10s}}
  - {name: cpu, orca: cpu_utilization, max_age: 3s}
shed:
  - {name: pause-imports, match: {class: background}, when: {signal: lag, enter: 100000, exit: 20000}}
responses:
  jitter: true
  shed_retry_after: 1s
  rate_limit_headers: x_ratelimit
  throttled: {status: 420, grpc_status: 14, body: slow down, content_type: text/plain}
admin:
  path: /.spillway
  match: {source: 10.0.0.0/8}
  tokens:
    - {name: oncall, role: operator, sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}
fleet:
  rate_limit_service: {cluster: "outbound|8081||ratelimit.infra.svc", on_failure: local}
  etcd: {cluster: etcd, prefix: /spillway/shop/}
telemetry: {access_log: true, labels: istio}
