# A scheduler and its workers, over TLS. cluster/README.md makes the two Secrets and the image.
apiVersion: v1
kind: Service
metadata:
  name: physid-scheduler
spec:
  selector: {app: physid-scheduler}
  ports:
    - {port: 8786, targetPort: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: physid-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: physid-scheduler}
  template:
    metadata:
      labels: {app: physid-scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: physid-dask
          command: [scheduler.sh]
          env:
            # Workers arrive at the pod's address, and `kubectl port-forward` at its loopback.
            - {name: LISTEN, value: 0.0.0.0}
          ports:
            - containerPort: 8786
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: certificates, mountPath: /certificates, readOnly: true}
      volumes:
        - name: certificates
          secret: {secretName: physid-tls, defaultMode: 0440}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: physid-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: physid-worker}
  template:
    metadata:
      labels: {app: physid-worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: physid-dask
          command: [worker.sh, --nworkers, "1"]
          env:
            - {name: SCHEDULER, value: "tls://physid-scheduler:8786"}
            - name: LISTEN
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - secretRef: {name: physid-s3}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: certificates, mountPath: /certificates, readOnly: true}
      volumes:
        - name: certificates
          secret: {secretName: physid-tls, defaultMode: 0440}
