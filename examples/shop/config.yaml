# Immutable, so each content gets a name of its own, such as shop-db-x7k2m9qd4f.
apiVersion: v1
kind: Secret
metadata:
  name: shop-db
immutable: true
stringData:
  password: change-me
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-config
immutable: true
data:
  shop.conf: |
    workers = 4
    currency = EUR
