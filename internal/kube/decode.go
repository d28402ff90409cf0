package kube

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	acceptJSON         = "application/json"
	acceptProtobuf     = "application/vnd.kubernetes.protobuf,application/json"
	acceptMetadata     = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

	protobufMagic = "k8s\x00"
)

// Detail is how much of each object a query reads.
type Detail uint8

const (
	// MetadataOnly reads no body.
	MetadataOnly Detail = iota
	// Body reads whole objects, as protobuf where that loses nothing.
	Body
	// Verbatim reads whole objects as JSON, exactly as the server has them.
	Verbatim
)

// useProtobuf reports whether whole objects of the query may be read through
// their Go types. Those drop fields that they do not know, and a condition such
// as !has(object.spec.newField) would then hold for every object.
func (c *Client) useProtobuf(q Query) bool {
	return q.Detail == Body && c.protobuf.Load() && scheme.Scheme.Recognizes(q.Resource.GroupVersionKind())
}

func (c *Client) accept(q Query, metadataOnly string) string {
	switch {
	case q.Detail == MetadataOnly:
		return metadataOnly
	case c.useProtobuf(q):
		return acceptProtobuf
	}
	return acceptJSON
}

// DecodeMetadata reads the answer to a Request. It returns nil for a Status.
func DecodeMetadata(data []byte) (*metav1.ObjectMeta, error) {
	var partial metav1.PartialObjectMetadata
	kind, err := unmarshal(data, &partial, "PartialObjectMetadata")
	if err != nil || kind == "Status" || partial.Name == "" {
		return nil, err
	}
	return &partial.ObjectMeta, nil
}

// unmarshal decodes JSON, or protobuf of the wanted kind. For protobuf it
// returns the kind that was sent.
func unmarshal(data []byte, into interface{ Unmarshal([]byte) error }, want string) (string, error) {
	payload, ok := bytes.CutPrefix(data, []byte(protobufMagic))
	if !ok {
		return "", json.Unmarshal(data, into)
	}
	kind, raw, err := openEnvelope(payload)
	if err != nil || kind != want {
		return kind, err
	}
	return want, into.Unmarshal(raw)
}

// openEnvelope reads a runtime.Unknown, whose own Unmarshal would copy the whole page.
func openEnvelope(payload []byte) (kind string, raw []byte, err error) {
	const typeField, rawField = 1, 2
	var typeMeta runtime.TypeMeta
	for len(payload) > 0 && err == nil {
		number, wireType, size := protowire.ConsumeField(payload)
		if size < 0 {
			return "", nil, protowire.ParseError(size)
		}
		if wireType == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(payload)
			switch value, _ := protowire.ConsumeBytes(payload[tag:]); number {
			case typeField:
				err = typeMeta.Unmarshal(value)
			case rawField:
				raw = value
			}
		}
		payload = payload[size:]
	}
	return typeMeta.Kind, raw, err
}

func decodeObject(q Query, data []byte) (*Object, error) {
	if q.Detail == MetadataOnly {
		metadata, err := DecodeMetadata(data)
		if err != nil {
			return nil, err
		}
		if metadata == nil {
			return nil, fmt.Errorf("the API server sent no %s", q.Resource)
		}
		return FromMetadata(q.Resource, metadata), nil
	}
	if bytes.HasPrefix(data, []byte(protobufMagic)) {
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
		if err != nil {
			return nil, err
		}
		return wrap(q.Resource, typed)
	}
	var content map[string]any
	if err := json.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	return FromContent(q.Resource, content)
}

// page is one answer to a list request.
type page struct {
	metav1.ListMeta
	items []runtime.Object
	bytes int
}

func decodePage(q Query, data []byte, limit int64) (*page, error) {
	p := &page{bytes: len(data)}
	switch {
	case q.Detail == MetadataOnly:
		const want = "PartialObjectMetadataList"
		// An item is rarely under 256 bytes, so a short page takes no room for a full one.
		list := metav1.PartialObjectMetadataList{Items: make([]metav1.PartialObjectMetadata, 0, min(limit, int64(len(data)/256)))}
		if kind, err := unmarshal(data, &list, want); err != nil {
			return nil, err
		} else if kind != "" && kind != want {
			return nil, fmt.Errorf("the API server sent a %s", kind)
		}
		p.ListMeta = list.ListMeta
		for i := range list.Items {
			p.items = append(p.items, &list.Items[i])
		}
	case bytes.HasPrefix(data, []byte(protobufMagic)):
		list, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
		if err != nil {
			return nil, err
		}
		listMeta, err := meta.ListAccessor(list)
		if err != nil {
			return nil, err
		}
		p.ResourceVersion, p.Continue = listMeta.GetResourceVersion(), listMeta.GetContinue()
		if p.items, err = meta.ExtractList(list); err != nil {
			return nil, err
		}
	default:
		var list struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := json.Unmarshal(data, &list); err != nil {
			return nil, err
		}
		p.ListMeta = list.Metadata
		for _, item := range list.Items {
			p.items = append(p.items, &unstructured.Unstructured{Object: item})
		}
	}
	return p, nil
}
