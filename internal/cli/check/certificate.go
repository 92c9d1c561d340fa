package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	certificateCheck = "certificate"
	expiryNotice     = 14 * 24 * time.Hour
	dialTimeout      = 10 * time.Second
)

// trust is how one client sees a gateway: the name that it dials and the CAs that it knows.
type trust struct {
	who, host string
	// ca is nil where it is not known. source says where it came from.
	ca     []byte
	source string
}

// servedChain shakes hands to see the certificate, and sends nothing. trust.verify checks it.
func servedChain(ctx context.Context, conn net.Conn) ([]*x509.Certificate, error) {
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	if err := client.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return client.ConnectionState().PeerCertificates, nil
}

// verify returns what is wrong with a chain for this client, and the fix. Both are empty if nothing is.
func (t trust) verify(chain []*x509.Certificate, now time.Time) (fault, fix string) {
	leaf := chain[0]
	if now.After(leaf.NotAfter) || now.Before(leaf.NotBefore) {
		from, to := leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339)
		return "it is valid only from " + from + " to " + to,
			"renew it in the gateway's TLS Secret; the gateway reloads it"
	}
	if t.host != "" && leaf.VerifyHostname(t.host) != nil {
		return fmt.Sprintf("it is not valid for %s, the name that %s uses", t.host, t.who),
			"issue it again with that name, or point the operator at a name that it has"
	}
	if t.source == "" {
		return "", ""
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AppendCertsFromPEM(t.ca)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Sprintf("%s does not trust it: %v", t.who, err),
			fmt.Sprintf("put the gateway's CA in %s, then restart the operator, which reads its CA once", t.source)
	}
	return "", ""
}

func (c *checker) checkChain(server string, chain []*x509.Certificate, trusts []trust) {
	verified := 0
	var faults []string
	// The empty trust checks the dates, even where no client is known.
	for _, t := range append([]trust{{}}, trusts...) {
		if fault, fix := t.verify(chain, time.Now()); fault != "" && !slices.Contains(faults, fault) {
			faults = append(faults, fault)
			c.add(Failed, certificateCheck, server+": "+fault, fix)
		}
		if t.source != "" {
			verified++
		}
	}
	left := time.Until(chain[0].NotAfter)
	valid := server + ": valid for another " + text.Span(left)
	switch {
	case len(faults) > 0:
	case left < expiryNotice:
		c.add(Warning, certificateCheck, server+": it expires in "+text.Span(left),
			"renew it in the gateway's TLS Secret, unless something does that for you")
	case verified == 0:
		c.add(Passed, certificateCheck, valid+"; no client's CA was found to verify it against", "")
	default:
		c.add(Passed, certificateCheck, valid+", and trusted by "+text.Count(verified, "client"), "")
	}
}

func (c *checker) checkReachableGateway(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Gateway)
	if err != nil {
		c.add(Unknown, certificateCheck, err.Error(), "give --gateway as a HOST:PORT that can be reached from here, "+
			"or leave it out and name the gateway's namespace with -n")
		return
	}
	defer conn.Close()
	chain, err := servedChain(ctx, conn)
	if err != nil {
		c.add(Unknown, certificateCheck, err.Error(), "give --gateway the HTTPS port, not the admin port")
		return
	}
	t := trust{who: "a client", ca: c.GatewayCA}
	t.host, _, _ = net.SplitHostPort(c.Gateway)
	if c.GatewayCA != nil {
		t.source = "the file given as --gateway-ca-file"
	}
	c.checkChain(c.Gateway, chain, []trust{t})
}

// checkGateway checks what each replica really serves against its Services and the operators that use them.
func (c *checker) checkGateway(
	ctx context.Context, gateway *guards.Guard, port int32, p *policy.Policy, accounts []string,
) {
	c.Progress.Update("Checking the gateway's certificate")
	services, err := guards.ServicesOf(ctx, c.client, gateway.ID.Namespace, gateway.Replicas[0].Pod.Labels)
	if err != nil {
		c.unknown(certificateCheck, err)
	} else if len(services) == 0 {
		c.add(Failed, "service", "no Service selects the gateway's pods", "apply the gateway's manifests again")
	}
	var hosts []string
	for _, service := range services {
		hosts = append(hosts, service+"."+gateway.ID.Namespace+".svc")
	}
	trusts := c.clientsOf(ctx, hosts, p, accounts)
	for _, replica := range gateway.Replicas {
		var chain []*x509.Certificate
		err := replica.Forward(ctx, c.client, port, func(conn net.Conn) (err error) {
			chain, err = servedChain(ctx, conn)
			return err
		})
		if err != nil {
			c.unknown(certificateCheck, fmt.Errorf("pod/%s: %w", replica.Pod.Name, err))
			continue
		}
		// A Service for metrics selects the same pods, so one name in the certificate is enough.
		named := slices.ContainsFunc(hosts, func(host string) bool { return chain[0].VerifyHostname(host) == nil })
		clients := trusts
		if len(hosts) > 0 && !named {
			clients = append([]trust{{who: "its Service", host: hosts[0]}}, trusts...)
		}
		c.checkChain("pod/"+replica.Pod.Name, chain, clients)
	}
}

// clientsOf finds the pods that are pointed at one of the hosts, in the namespaces of the routed
// accounts and in those that the check covers.
func (c *checker) clientsOf(ctx context.Context, hosts []string, p *policy.Policy, accounts []string) (trusts []trust) {
	namespaces := []string{c.Namespace}
	for _, account := range accounts {
		if namespace, _, _ := strings.Cut(account, "/"); c.Namespace != "" {
			namespaces = append(namespaces, namespace)
		}
	}
	seen := map[guard.Workload]bool{}
	for _, namespace := range distinct(namespaces) {
		var clients []*corev1.Pod
		_, err := kube.List(ctx, c.client, guard.Pods.In(namespace), "", func(pod *corev1.Pod) {
			if id := guard.WorkloadOf(pod); guard.IsActive(pod) && !seen[id] && clientContainer(pod, hosts) != nil {
				seen[id] = true
				clients = append(clients, pod)
			}
		})
		if err != nil {
			c.unknown(certificateCheck, err)
		}
		for _, pod := range clients {
			c.checkRouted(guard.Account(pod.Namespace, pod.Spec), p)
			trusts = append(trusts, c.trustOf(ctx, pod, *clientContainer(pod, hosts)))
		}
	}
	return trusts
}

// clientContainer returns the first that is pointed at one of the Services, under a longer or shorter name too, or nil.
func clientContainer(pod *corev1.Pod, services []string) *corev1.Container {
	for _, container := range pod.Spec.Containers {
		host := guard.ContainerHost(container)
		for _, service := range services {
			if strings.HasPrefix(host+".", service+".") || host+".svc" == service {
				return &container
			}
		}
	}
	return nil
}

func (c *checker) trustOf(ctx context.Context, pod *corev1.Pod, container corev1.Container) trust {
	t := trust{who: guard.WorkloadOf(pod).Title(), host: guard.ContainerHost(container)}
	for _, mount := range container.VolumeMounts {
		configMap, key := sourceOf(pod, mount.Name, "ca.crt")
		if mount.MountPath != guard.CADir(container) || configMap == "" {
			continue
		}
		var err error
		// A ConfigMap that is missing trusts nobody.
		t.ca, err = c.configMapValue(ctx, pod.Namespace, configMap, key)
		if err != nil && !apierrors.IsNotFound(err) {
			c.unknown(certificateCheck, err)
		} else {
			t.source = fmt.Sprintf("the key %s of the ConfigMap %s in %s", key, configMap, pod.Namespace)
		}
	}
	return t
}
