package lab

import (
	"context"
	"fmt"
	"net"
	"path/filepath"

	"google.golang.org/grpc"
	kmsv1 "k8s.io/kms/apis/v1beta1"
	kmsv2 "k8s.io/kms/apis/v2"
)

// Encrypt stores Secrets through providers, a YAML list. Call it before Start.
func (l *Lab) Encrypt(providers string) {
	l.Flag("encryption-provider-config", l.File("encryption-*.yaml",
		"apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: [{resources: [secrets], providers: "+providers+"}]"))
}

// KMS encrypts Secrets through a plugin named "vault" of API version "v1" or "v2". Call it before Start.
func (l *Lab) KMS(version string) *Backend {
	b, socket := &Backend{}, filepath.Join(l.Dir, "kms.sock")
	listener, err := net.Listen("unix", socket)
	l.Must(err)
	server := grpc.NewServer()
	kmsv1.RegisterKeyManagementServiceServer(server, &kmsV1{backend: b})
	kmsv2.RegisterKeyManagementServiceServer(server, &kmsV2{backend: b})
	go func() { _ = server.Serve(listener) }()
	l.T.Cleanup(server.Stop)
	if version == "v1" {
		l.Flag("feature-gates", "KMSv1=true")
	}
	l.Encrypt(fmt.Sprintf(`[{kms: {apiVersion: %s, name: vault, endpoint: "unix://%s", timeout: 3s}}]`, version, socket))
	return b
}

// The plugins' cipher is the identity: only their timing and health matter.
type kmsV2 struct {
	kmsv2.UnimplementedKeyManagementServiceServer
	backend *Backend
}

func (k *kmsV2) Status(ctx context.Context, _ *kmsv2.StatusRequest) (*kmsv2.StatusResponse, error) {
	return &kmsv2.StatusResponse{Version: "v2", Healthz: "ok", KeyId: "1"}, k.backend.serve(ctx)
}

func (k *kmsV2) Encrypt(ctx context.Context, r *kmsv2.EncryptRequest) (*kmsv2.EncryptResponse, error) {
	return &kmsv2.EncryptResponse{Ciphertext: r.Plaintext, KeyId: "1"}, k.backend.serve(ctx)
}

func (k *kmsV2) Decrypt(ctx context.Context, r *kmsv2.DecryptRequest) (*kmsv2.DecryptResponse, error) {
	return &kmsv2.DecryptResponse{Plaintext: r.Ciphertext}, k.backend.serve(ctx)
}
