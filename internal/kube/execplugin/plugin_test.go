package execplugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const version = "client.authentication.k8s.io/v1"

func answer(status string) string {
	return `echo '{"apiVersion":"` + version + `","kind":"ExecCredential","status":` + status + `}'`
}

func configOf(script string) *rest.Config {
	return &rest.Config{Host: "https://127.0.0.1:1", ExecProvider: &clientcmdapi.ExecConfig{
		APIVersion: version, Command: "sh", Args: []string{"-c", script}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}
}

func refresh(t *testing.T, config *rest.Config) error {
	t.Helper()
	plugin, err := For(config)
	if err != nil {
		t.Fatal(err)
	}
	return plugin.Refresh(t.Context())
}

func TestABadAnswerIsNamedAndNotQuoted(t *testing.T) {
	for script, want := range map[string]string{
		"exit 3":       "failed with exit code 3",
		"echo hunter2": "not an ExecCredential",
		"yes hunter2":  "failed with exit code",
		answer(`{}`):   "needs a token",
		answer(`{"token":"hunter2","clientKeyData":"hunter2"}`):              "valid certificate and key",
		strings.Replace(answer(`{"token":"hunter2"}`), "/v1", "/v1beta1", 1): "configured to use API version",
	} {
		if err := refresh(t, configOf(script)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestItRunsOnceForAllClientsAndIsToldOfItsCluster(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	config := configOf(`echo "$KUBERNETES_EXEC_INFO" | grep . >>"$LOG"; ` + answer(`{"token":"t"}`))
	config.ExecProvider.ProvideClusterInfo = true
	config.ExecProvider.Env = []clientcmdapi.ExecEnvVar{{Name: "LOG", Value: log}}
	for range 2 {
		if err := refresh(t, rest.CopyConfig(config)); err != nil {
			t.Fatal(err)
		}
	}
	told, _ := os.ReadFile(log)
	if strings.Count(string(told), version) != 1 || !strings.Contains(string(told), `"server":"https://127.0.0.1:1"`) {
		t.Errorf("it was told:\n%s", told)
	}
}

func TestAnotherCredentialComesFirst(t *testing.T) {
	config := configOf("exit 1")
	config.BearerToken = "t"
	if plugin, err := For(config); plugin != nil || err != nil {
		t.Errorf("%v, %v", plugin, err)
	}
}
