# The image that you built and pushed, as REGISTRY/NAME:TAG or with a digest. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# The routes of the policy. The first match wins, and a caller that matches none
# passes through. With no route, every caller is guarded.
routes: []
#  - serviceAccounts: [ops/my-operator]
#  - serviceAccounts: ["team-*/legacy"]
#    mode: audit

# The mode of routes that state none: enforce or audit.
mode: enforce

# The view of routes that state none: auto, live or asked.
view: auto

# Guard only these namespaces, with Roles in place of a ClusterRole.
watchNamespaces: []

tls:
  # A kubernetes.io/tls Secret for SERVICE.NAMESPACE.svc. Without one, cert-manager makes it.
  secretName: ""
  # The cert-manager issuer, as {kind, name}. Without one, the chart makes a CA of its own.
  issuerRef: {}

# Puts the CA in the operators' namespaces, as the ConfigMap SERVICE-ca.
clientCA:
  pem: ""
  namespaces: []

networkPolicy:
  enabled: true
  # Who may use the gateway, as NetworkPolicy peers. By default: the namespaces of
  # the routes' service accounts, or every namespace if a route names none or has a * there.
  clients: []
  # Who may reach the probes and /metrics.
  monitoring:
    - namespaceSelector: {}

podDisruptionBudget:
  enabled: true

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

logLevel: info
extraArgs: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
