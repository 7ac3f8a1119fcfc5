package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// contents are the values in etcd, by key.
type contents map[string][]byte

// keyValue is a pair or a range, as etcd's JSON API writes them.
type keyValue struct {
	Key         []byte `json:"key"`
	Value       []byte `json:"value,omitempty"`
	RangeEnd    []byte `json:"range_end,omitempty"`
	ModRevision int64  `json:"mod_revision,omitempty,string"`
}

type etcdOperation struct {
	Put    *keyValue `json:"requestPut,omitempty"`
	Delete *keyValue `json:"requestDeleteRange,omitempty"`
}

// etcd's default --max-txn-ops.
const operationsPerTransaction = 128

var etcdClient = &http.Client{Timeout: 10 * time.Second}

// callEtcd calls a method of the KV service, and returns the pairs in its answer.
func callEtcd[Request any](l *Lab, method string, request Request) ([]keyValue, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	response, err := etcdClient.Post(l.etcd.URL.String()+"/v3/kv/"+method, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd answers %s with %s", method, response.Status)
	}
	var answer struct{ KVs []keyValue }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.KVs, err
}

// PutInEtcd stores a value behind the apiserver's back.
func (l *Lab) PutInEtcd(key, value string) {
	l.Spoil()
	l.Eventually("etcd takes the value", func(context.Context) bool {
		_, err := callEtcd(l, "put", keyValue{Key: []byte(key), Value: []byte(value)})
		return err == nil
	})
}

var everything = keyValue{Key: []byte("/registry/"), RangeEnd: []byte("/registry0")}

func (l *Lab) readEtcd() (contents, error) {
	pairs, err := callEtcd(l, "range", everything)
	if err != nil {
		return nil, err
	}
	all := contents{}
	for _, pair := range pairs {
		all[string(pair.Key)] = pair.Value
	}
	return all, nil
}

// lingering are the keys of objects that the apiserver goes on using for a while after they are deleted.
var lingering = []string{
	// Discovery forgets an API slowly.
	"/registry/apiregistration.k8s.io/",
	// Policies are compiled anew only once a second.
	"/registry/validatingadmissionpolicies/",
	"/registry/mutatingadmissionpolicies/",
	// Admission may keep these in a cache of its own for 30 seconds.
	"/registry/limitranges/",
	"/registry/resourcequotas/",
}

// restoreEtcd undoes every write. It works behind the apiserver's back, where no webhook or finalizer can refuse.
func (l *Lab) restoreEtcd(pristine contents) error {
	now, err := l.readEtcd()
	if err != nil {
		return err
	}
	var undo []etcdOperation
	for key := range now {
		if _, known := pristine[key]; known {
			continue
		}
		if slices.ContainsFunc(lingering, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return fmt.Errorf("%s would stay in force after its deletion", key)
		}
		undo = append(undo, etcdOperation{Delete: &keyValue{Key: []byte(key)}})
	}
	for key, value := range pristine {
		// The apiserver keeps renewing its own Lease.
		if !bytes.Equal(now[key], value) && !strings.HasPrefix(key, "/registry/leases/") {
			undo = append(undo, etcdOperation{Put: &keyValue{Key: []byte(key), Value: value}})
		}
	}
	type transaction struct {
		Success []etcdOperation `json:"success"`
	}
	for operations := range slices.Chunk(undo, operationsPerTransaction) {
		if _, err := callEtcd(l, "txn", transaction{operations}); err != nil {
			return err
		}
	}
	return nil
}

// Revisions has the revision at which etcd last wrote each key. It leaves out the Lease that the apiserver keeps renewing.
func (l *Lab) Revisions() map[string]int64 {
	l.T.Helper()
	pairs, err := callEtcd(l, "range", everything)
	l.Must(err)
	revisions := map[string]int64{}
	for _, pair := range pairs {
		if key := string(pair.Key); !strings.HasPrefix(key, "/registry/leases/") {
			revisions[key] = pair.ModRevision
		}
	}
	return revisions
}
