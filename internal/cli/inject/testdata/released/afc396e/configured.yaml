apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  namespace: operator-home
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
      annotations:
        kubectl.kubernetes.io/default-container: manager
        replicaguard.io/added-annotation: kubectl.kubernetes.io/default-container
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: replicaguard-shared
    spec:
      serviceAccountName: operator
      containers:
        - name: replicaguard
          image: example.com/replicaguard:v0
          args:
            - serve
            - --listen=127.0.0.1:7001
            - --cert-dir=/var/run/secrets/replicaguard.io/key
            - --write-kubeconfig=/var/run/secrets/replicaguard.io/shared/kubeconfig
            - --client-token-file=/var/run/secrets/replicaguard.io/token/token
            - --admin-listen=:7002
            - --namespace=shop
            - --mode=audit
            - --view=asked
            - --policy=/etc/replicaguard/policy.yaml
            - --shutdown-delay=2s
            - --shutdown-wait=30s
          ports:
            - name: rg-admin
              containerPort: 7002
              protocol: TCP
          env:
            - name: REPLICAGUARD_RECORD
              value: deployment/operator
          resources:
            limits:
              cpu: "1"
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          volumeMounts:
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/replicaguard.io/token
            - name: replicaguard-key
              mountPath: /var/run/secrets/replicaguard.io/key
            - name: replicaguard-shared
              mountPath: /var/run/secrets/replicaguard.io/shared
            - name: replicaguard-policy
              readOnly: true
              mountPath: /etc/replicaguard
          livenessProbe:
            exec:
              command:
                - /replicaguard
                - sidecar
                - wait
                - --admin=127.0.0.1:7002
                - --timeout=10s
            timeoutSeconds: 20
            periodSeconds: 30
            failureThreshold: 3
          startupProbe:
            exec:
              command:
                - /replicaguard
                - sidecar
                - wait
                - --admin=127.0.0.1:7002
                - --timeout=10s
            timeoutSeconds: 20
            periodSeconds: 1
            failureThreshold: 12
          lifecycle:
            postStart:
              exec:
                command:
                  - /replicaguard
                  - sidecar
                  - wait
                  - --admin=127.0.0.1:7002
          securityContext:
            capabilities:
              drop:
                - ALL
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
        - name: manager
          image: example.com/operator:v1
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          env:
            - name: KUBECONFIG
              value: /var/run/secrets/replicaguard.io/shared/kubeconfig
          volumeMounts:
            - name: replicaguard-shared
              readOnly: true
              mountPath: /var/run/secrets/replicaguard.io/shared
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/replicaguard.io/token
      initContainers:
        - name: replicaguard-init
          image: example.com/replicaguard:v0
          args:
            - sidecar
            - prepare
            - --listen=127.0.0.1:7001
            - --cert-dir=/var/run/secrets/replicaguard.io/key
            - --write-kubeconfig=/var/run/secrets/replicaguard.io/shared/kubeconfig
            - --client-token-file=/var/run/secrets/replicaguard.io/token/token
          resources:
            limits:
              cpu: "1"
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          volumeMounts:
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/replicaguard.io/token
            - name: replicaguard-key
              mountPath: /var/run/secrets/replicaguard.io/key
            - name: replicaguard-shared
              mountPath: /var/run/secrets/replicaguard.io/shared
          securityContext:
            capabilities:
              drop:
                - ALL
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
      volumes:
        - name: replicaguard-key
          emptyDir:
            medium: Memory
        - name: replicaguard-shared
          emptyDir: {}
        - name: replicaguard-token
          projected:
            sources:
              - serviceAccountToken:
                  expirationSeconds: 3607
                  path: token
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - key: ca.crt
                      path: ca.crt
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef:
                        apiVersion: v1
                        fieldPath: metadata.namespace
              - configMap:
                  name: openshift-service-ca.crt
                  items:
                    - key: service-ca.crt
                      path: service-ca.crt
                  optional: true
        - name: replicaguard-policy
          configMap:
            name: operator-replicaguard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: replicaguard:operator-home:operator
  namespace: shop
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
rules:
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: replicaguard:operator-home:operator
  namespace: shop
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: replicaguard:operator-home:operator
subjects:
- kind: ServiceAccount
  name: operator
  namespace: operator-home
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: replicaguard:operator-home:operator:record
  namespace: operator-home
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  resourceNames:
  - operator-replicaguard-record
  verbs:
  - get
  - watch
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - operator
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: replicaguard:operator-home:operator:record
  namespace: operator-home
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: replicaguard:operator-home:operator:record
subjects:
- kind: ServiceAccount
  name: operator
  namespace: operator-home
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: operator-replicaguard
  namespace: operator-home
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
data:
  policy.yaml: |
    apiVersion: replicaguard.io/v1alpha1
    kind: Policy
    routes: [{zero: operator}]
