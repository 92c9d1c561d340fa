package guards

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Forward calls use with a connection to a port of the replica. It opens no port on this machine,
// where other users could reach it. It returns when ctx ends at the latest.
func (r Replica) Forward(ctx context.Context, client *kube.Client, port int32, use func(net.Conn) error) error {
	if !r.runs() {
		return fmt.Errorf("the pod is %s; see why with kubectl describe", r.Pod.Status.Phase)
	}
	ctx, cancel := context.WithTimeout(ctx, client.Timeout())
	defer cancel()
	connection, err := r.upgrade(ctx, client)
	if err != nil {
		return fmt.Errorf("port-forward: %w", err)
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()

	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return fmt.Errorf("port-forward: %w", err)
	}
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return fmt.Errorf("port-forward: %w", err)
	}
	// The kubelet's own words, such as "connection refused", say more than the EOF that use will see.
	kubeletError := make(chan []byte, 1)
	go func() {
		message, _ := io.ReadAll(io.LimitReader(failures, 4096))
		kubeletError <- message
	}()
	err = useAsConn(data, use)
	if err == nil {
		return nil
	}
	data.Close()
	if message := <-kubeletError; len(message) > 0 {
		return fmt.Errorf("port-forward: %s", message)
	}
	return errors.Join(err, ctx.Err())
}

func useAsConn(stream io.ReadWriter, use func(net.Conn) error) error {
	near, far := net.Pipe()
	defer near.Close()
	// If either copy fails, use sees the connection end.
	go func() { _, _ = io.Copy(stream, far) }()
	go func() {
		_, _ = io.Copy(far, stream)
		far.Close()
	}()
	return use(near)
}

// upgrade tries WebSocket and then SPDY, as kubectl does: old servers know only SPDY, and many
// load balancers only WebSocket.
func (r Replica) upgrade(ctx context.Context, client *kube.Client) (httpstream.Connection, error) {
	url := client.URL(kube.Call{Path: guard.Pods.In(r.Pod.Namespace).Named(r.Pod.Name).Path() + "/portforward"})
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, client.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(client.Config)
	if err != nil {
		return nil, err
	}
	dialer := portforward.NewFallbackDialerForStreaming(webSocket,
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		func(error) bool { return true })

	// Dial takes no context.
	type dialed struct {
		connection httpstream.Connection
		err        error
	}
	result := make(chan dialed)
	go func() {
		connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
		select {
		case result <- dialed{connection, err}:
		case <-ctx.Done():
			if err == nil {
				connection.Close()
			}
		}
	}()
	select {
	case d := <-result:
		return d.connection, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
