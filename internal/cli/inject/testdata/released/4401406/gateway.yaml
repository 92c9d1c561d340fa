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
              value: replicaguard.replicaguard.svc
            - name: KUBERNETES_SERVICE_PORT
              value: "443"
          volumeMounts:
            - name: replicaguard-gateway
              readOnly: true
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      volumes:
        - name: replicaguard-gateway
          projected:
            sources:
              - serviceAccountToken:
                  expirationSeconds: 3607
                  path: token
              - configMap:
                  name: replicaguard-ca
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
