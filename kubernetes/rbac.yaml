# All that the daemon needs, in a namespace of its own. docs/pools.md says how to use it.
apiVersion: v1
kind: Namespace
metadata:
  name: pilotd
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pilotd
  namespace: pilotd
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pilotd
  namespace: pilotd
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  # These two belong to their Job, and go with it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pilotd
  namespace: pilotd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pilotd
subjects:
  - kind: ServiceAccount
    name: pilotd
    namespace: pilotd
