package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/winnow-dev/winnow/internal/kube"
)

const node = "stand-in"

// kubelet stands in for a scheduler and a node. It runs nothing: it only says
// that Pods are running, at documentation addresses that nothing dials.
type kubelet struct {
	client kubernetes.Interface
	pods   int
}

// startKubelet works until ctx ends.
func startKubelet(ctx context.Context, client kubernetes.Interface) error {
	// Kubernetes leaves a Pod out of EndpointSlices unless its Node exists.
	if _, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	go func() {
		for k := (&kubelet{client: client}); kube.Sleep(ctx, 200*time.Millisecond); {
			if err := k.round(ctx); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "the stand-in kubelet:", err)
			}
		}
	}()
	return nil
}

func (k *kubelet) round(ctx context.Context) error {
	pods, err := k.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		// The last two mean that the Pod or its namespace is on its way out.
		if err := k.advance(ctx, &pod); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func (k *kubelet) advance(ctx context.Context, pod *corev1.Pod) (err error) {
	api := k.client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		err = api.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	case pod.Spec.NodeName == "":
		err = api.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: node}}, metav1.CreateOptions{})
	case pod.Status.Phase != corev1.PodRunning:
		k.pods++
		ip := fmt.Sprintf("192.0.2.%d", k.pods%254+1)
		pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, ip, []corev1.PodIP{{IP: ip}}
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		_, err = api.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	return err
}
