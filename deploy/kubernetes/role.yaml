# All that staybox needs, in the namespace where its sandboxes run:
#
#   kubectl -n NAMESPACE apply -f role.yaml
#   kubectl -n NAMESPACE create rolebinding staybox --role staybox --user USER
#
# Whoever may create pods in a namespace can read its secrets through them, so give sandboxes a
# namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: staybox
rules:
  # Sandboxes. A forced stop patches the pod's deadline, and a restore its scheduling gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # The connection to the guest. A WebSocket is a `get`; newer clusters ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Workspaces, and the contents of snapshots.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, delete]
  # The guest, clearing away older ones, the flags that stuck to a task, and the list of its snapshots.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, delete]
  # Why a pod has not started, and whether it is worth waiting for.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # network = "none". Creating cannot be limited by name.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [staybox-no-network]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
