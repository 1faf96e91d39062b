# Rebuilds the recipe in the ConfigMap "products-recipe". See docs/nightly.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rebuild-products
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 72000
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # A retry mends neither a wrong recipe (2) nor a failed gate (3).
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
          # A killed pod's lock in a bucket lasts 300 s, and retries come after 10, 20, 40... s.
          # So a pod that finds the output locked (4) uses up none of them.
          - action: Ignore
            onExitCodes: {operator: In, values: [4]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: rebuild
              image: shardwright # What `make image` builds, as your registry names it.
              command: [shardwright, rebuild, /recipes/products.toml, --json]
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {cpu: "2", memory: 2Gi} # There is a worker for each core of the limit.
              volumeMounts:
                - {name: recipes, mountPath: /recipes, readOnly: true}
                - {name: data, mountPath: /data}
          volumes:
            - name: recipes
              configMap: {name: products-recipe}
            - name: data
              persistentVolumeClaim: {claimName: datasets}
