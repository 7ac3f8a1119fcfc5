# Keys for k9s. Copy this file into $XDG_CONFIG_HOME/k9s/plugins/, or merge it into your plugins.yaml.
# None of them changes the cluster. Names reach the shell as arguments, never as part of its script.
plugins:
  reqpath-workload:
    shortCut: Shift-Y
    description: Why not running
    scopes: [pods, deployments, statefulsets, daemonsets, jobs, cronjobs, services, persistentvolumeclaims]
    command: env
    args:
    - KUBECONFIG=$KUBECONFIG
    - sh
    - -c
    - &run 'kubectl reqpath "$@"; printf "\nPress Enter to go back"; read -r _'
    - sh
    - diagnose
    - $RESOURCE_NAME/$NAME
    - --namespace=$NAMESPACE
    - --context=$CONTEXT
  reqpath-namespace:
    shortCut: Shift-Y
    description: Diagnose the API
    scopes: [namespaces]
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run, sh, diagnose, --namespace=$NAME, --context=$CONTEXT]
  reqpath-drain:
    shortCut: Shift-Y
    description: Would it drain
    scopes: [nodes]
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run, sh, diagnose, drain, node/$NAME, --context=$CONTEXT]
  reqpath-timeline:
    shortCut: Shift-Q
    description: Who changed it
    scopes: [pods, deployments, statefulsets, daemonsets, jobs, cronjobs, services, configmaps]
    command: env
    args: [KUBECONFIG=$KUBECONFIG, sh, -c, *run, sh, timeline, $RESOURCE_NAME/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
