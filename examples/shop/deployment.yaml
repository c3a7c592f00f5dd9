# `lockstep apply -f examples/shop` points the references at the current versions, so that a change
# of config rolls the pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
      - name: shop
        image: registry.example/shop:1
        env:
        - name: DB_PASSWORD
          valueFrom:
            secretKeyRef: {name: shop-db, key: password}
        resources:
          requests: {cpu: 0.5, memory: 1024Mi}
        volumeMounts:
        - {name: config, mountPath: /etc/shop}
      volumes:
      - name: config
        configMap: {name: shop-config, defaultMode: 0644}
