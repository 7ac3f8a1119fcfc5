package command

// The templates that the checks and the table of error messages share, so that diagnose and explain advise alike.
const (
	Diagnose       = "kubectl reqpath diagnose"
	DiagnoseWindow = "kubectl reqpath diagnose --window=30s"
	DiagnoseWrite  = "kubectl reqpath diagnose --write"

	ShowKubeconfig = "kubectl config view --minify"
	ShowClock      = "date -u"
	ShowReadiness  = "kubectl get --raw '/readyz?verbose'"
	ShowEtcdStatus = "etcdctl endpoint status --cluster -w table"
	ShowEtcdAlarms = "etcdctl alarm list"

	ListAPIResources = "kubectl api-resources"
	ListCSRs         = "kubectl get csr"
	ListNamespaces   = "kubectl get namespaces"
	ListNodes        = "kubectl get nodes -o wide"
	ListServices     = "kubectl get services -A"

	DescribeAPIService = "kubectl describe apiservice %s"
	DescribeNamespace  = "kubectl describe namespace %s"
	DescribeNode       = "kubectl describe node %s"
)
