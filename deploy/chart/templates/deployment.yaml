apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "replicaguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "replicaguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "replicaguard.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "replicaguard.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: replicaguard
          image: {{ required "no image is published: build and push one, then pass --set image=REGISTRY/NAME:TAG" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --listen=:6444
            - --admin-listen=:9644
            - --tls-cert-file=/etc/replicaguard/tls/tls.crt
            - --tls-private-key-file=/etc/replicaguard/tls/tls.key
            - --policy=/etc/replicaguard/policy/policy.yaml
            - --mode={{ .Values.mode }}
            {{- /* Left out otherwise, since an older image refuses the flag. */}}
            {{- if has .Values.view (list "live" "asked") }}
            - --view={{ .Values.view }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            # Nodes go on sending connections for a moment after SIGTERM.
            - --shutdown-delay=5s
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: REPLICAGUARD_RECORD
              value: deployment/{{ include "replicaguard.name" . }}
          ports:
            - name: https
              containerPort: 6444
            - name: rg-admin
              containerPort: 9644
          readinessProbe:
            httpGet:
              path: /readyz
              port: rg-admin
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /livez
              port: rg-admin
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tls
              mountPath: /etc/replicaguard/tls
              readOnly: true
            - name: policy
              mountPath: /etc/replicaguard/policy
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ include "replicaguard.tlsSecret" . | quote }}
        - name: policy
          configMap:
            name: {{ include "replicaguard.name" . }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "replicaguard.selector" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
