//nolint:staticcheck // KMS v1 is deprecated, but clusters still run it, and only it makes every write wait.
package lab

import (
	"context"

	kmsv1 "k8s.io/kms/apis/v1beta1"
)

type kmsV1 struct {
	kmsv1.UnimplementedKeyManagementServiceServer
	backend *Backend
}

func (k *kmsV1) Version(context.Context, *kmsv1.VersionRequest) (*kmsv1.VersionResponse, error) {
	return &kmsv1.VersionResponse{Version: "v1beta1"}, nil
}

func (k *kmsV1) Encrypt(ctx context.Context, r *kmsv1.EncryptRequest) (*kmsv1.EncryptResponse, error) {
	return &kmsv1.EncryptResponse{Cipher: r.Plain}, k.backend.serve(ctx)
}

func (k *kmsV1) Decrypt(ctx context.Context, r *kmsv1.DecryptRequest) (*kmsv1.DecryptResponse, error) {
	return &kmsv1.DecryptResponse{Plain: r.Cipher}, k.backend.serve(ctx)
}
