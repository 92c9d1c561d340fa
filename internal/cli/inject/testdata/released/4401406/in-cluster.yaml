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
    spec:
      serviceAccountName: operator
      containers:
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
            - name: KUBERNETES_SERVICE_HOST
              value: 127.0.0.1
            - name: KUBERNETES_SERVICE_PORT
              value: "6444"
          volumeMounts:
            - name: replicaguard-shared
              readOnly: true
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
            - name: replicaguard-token
              readOnly: true
              mountPath: /var/run/secrets/replicaguard.io/token
      initContainers:
        - name: replicaguard
          image: example.com/replicaguard:v0
          args:
            - serve
            - --listen=127.0.0.1:6444
            - --cert-dir=/var/run/secrets/replicaguard.io/key
            - --write-service-account=/var/run/secrets/replicaguard.io/shared
            - --client-token-file=/var/run/secrets/replicaguard.io/token/token
            - --admin-listen=:9644
          ports:
            - name: rg-admin
              containerPort: 9644
              protocol: TCP
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          restartPolicy: Always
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
          livenessProbe:
            httpGet:
              path: /livez
              port: 9644
            timeoutSeconds: 5
            failureThreshold: 6
          startupProbe:
            httpGet:
              path: /livez
              port: 9644
            periodSeconds: 1
            failureThreshold: 120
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
          emptyDir:
            medium: Memory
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: replicaguard:operator-home:operator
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
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: replicaguard:operator-home:operator
  labels:
    app.kubernetes.io/part-of: replicaguard
  annotations:
    replicaguard.io/injected-for: operator-home/Deployment/operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: replicaguard:operator-home:operator
subjects:
- kind: ServiceAccount
  name: operator
  namespace: operator-home
