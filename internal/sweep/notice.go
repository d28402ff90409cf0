package sweep

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

const (
	noticeFormat = 1

	// The Secret that holds the key which notices are signed with. Losing it
	// only restarts the waits.
	keySecret = "winnow-notice-key"
	keyField  = "hmac-sha256.v1"
	keyBytes  = 32
)

// Notice is the value of a pending mark, as JSON.
type Notice struct {
	Format int `json:"format"`
	// Policy is Kind/name or Kind/namespace/name.
	Policy     string    `json:"policy"`
	Generation int64     `json:"generation"`
	NotBefore  time.Time `json:"notBefore"`
	// Signature binds the rest to one object and one policy, so that a mark
	// cannot be forged or copied.
	Signature string `json:"signature"`
}

// ParseNotice reads a pending mark without verifying it.
func ParseNotice(value string) (Notice, bool) {
	var n Notice
	err := json.Unmarshal([]byte(value), &n)
	return n, err == nil && n.Format == noticeFormat
}

// signer signs notices with a key that outlives the process.
type signer struct {
	client    *kube.Client
	namespace string

	mu  sync.Mutex
	key []byte
}

// load reads the key, and makes one if there is none. It must succeed before sign is used.
func (s *signer) load(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.key != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	secrets := s.client.Typed.CoreV1().Secrets(s.namespace)
	secret, err := secrets.Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		key := make([]byte, keyBytes)
		_, _ = rand.Read(key) // it never fails
		secret, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: keySecret},
			Data:       map[string][]byte{keyField: key},
		}, metav1.CreateOptions{FieldManager: kube.FieldManager})
	}
	if err != nil {
		return fmt.Errorf("loading the key that signs pending marks: %w", err)
	}
	if len(secret.Data[keyField]) < keyBytes {
		return fmt.Errorf("the Secret %s/%s holds no usable key; delete it to have a new one made", s.namespace, keySecret)
	}
	s.key = secret.Data[keyField]
	return nil
}

func (s *signer) sign(source rule.Source, object types.UID, notBefore time.Time) Notice {
	s.mu.Lock()
	mac := hmac.New(sha256.New, s.key)
	s.mu.Unlock()
	_, _ = fmt.Fprintf(mac, "%d\n%s\n%d\n%s\n%d", noticeFormat, source.UID, source.Generation, object, notBefore.UnixNano())
	return Notice{
		Format: noticeFormat, Policy: source.String(), Generation: source.Generation, NotBefore: notBefore.UTC(),
		Signature: base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18]),
	}
}

// verify returns the time in a mark, if this policy's current spec put it on this object.
func (s *signer) verify(value string, source rule.Source, object types.UID) (time.Time, bool) {
	if value == "" {
		return time.Time{}, false
	}
	n, ok := ParseNotice(value)
	return n.NotBefore, ok && hmac.Equal([]byte(n.Signature), []byte(s.sign(source, object, n.NotBefore).Signature))
}

// annotate sets annotations, or removes those that are nil. The ref's UID and
// resourceVersion are preconditions where they are set.
func annotate(ctx context.Context, client *kube.Client, ref kube.Ref, annotations map[string]*string) error {
	type metadata struct {
		UID             types.UID          `json:"uid,omitempty"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {ref.UID, ref.ResourceVersion, annotations}})
	if err != nil {
		return err
	}
	_, err = kube.Do(ctx, client.Request(http.MethodPatch, ref.Resource, ref.Namespace).Name(ref.Name).
		SetHeader("Content-Type", string(types.MergePatchType)).Param("fieldManager", kube.FieldManager).Body(patch))
	if kube.IsGone(err, ref.Name) {
		return nil
	}
	return err
}
