package guards

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"replicaguard.io/replicaguard/internal/evidence"
)

const (
	// maxStatusSize is several times what a proxy's bounded memory can fill.
	maxStatusSize = 32 << 20
	readsAtOnce   = 8
	directTimeout = 30 * time.Second
)

// Report is the merged and judged status of one guard.
type Report struct {
	Guard string `json:"guard"`
	// Replicas are the pods or addresses that were asked, and Unreachable counts those that did not answer.
	Replicas    []string `json:"replicas"`
	Unreachable int      `json:"unreachable,omitempty"`
	evidence.Status
	// Rows are the operators behind a guard that runs in a cluster.
	Rows []Row `json:"-"`
	// answers are the replicas' own, in their order. One that did not answer has the zero Status.
	answers []evidence.Status
}

// Operator returns the zero value for a caller that the guard does not know.
func (r Report) Operator(caller string) evidence.Operator {
	if i := slices.IndexFunc(r.Operators, func(o evidence.Operator) bool { return o.Caller == caller }); i >= 0 {
		return r.Operators[i]
	}
	return evidence.Operator{}
}

// lastFailure says why a replica did not answer. Those problems come last.
func (r Report) lastFailure() string { return r.Problems[len(r.Problems)-1].Message }

// Status asks every replica of the guard through a port-forward, and adds what the record has of processes that have
// ended. period is how long an operator must go without a correction to be safe to remove.
func (g *Guard) Status(ctx context.Context, period time.Duration) Report {
	report := g.ask(ctx, period)
	report.Rows = g.rows(ctx, report)
	return report
}

func (g *Guard) ask(ctx context.Context, period time.Duration) Report {
	var pods []string
	for _, replica := range g.Replicas {
		pods = append(pods, "pod/"+replica.Pod.Name)
	}
	var snapshots []evidence.Snapshot
	if g.Record != nil {
		snapshots = g.Record.Snapshots()
	}
	return gather(g.String(), pods, snapshots, period, func(i int) (s evidence.Status, err error) {
		replica := g.Replicas[i]
		err = replica.Forward(ctx, g.client, replica.AdminPort, func(conn net.Conn) (err error) {
			dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
			s, err = read(ctx, &http.Client{Transport: &http.Transport{DialContext: dial}}, "http://localhost")
			return err
		})
		return s, err
	})
}

// StatusAt asks the admin ports of one guard's replicas directly. Each is HOST:PORT or a URL.
func StatusAt(ctx context.Context, addresses []string, period time.Duration) Report {
	name := "proxy at " + strings.Join(addresses, ", ")
	return gather(name, addresses, nil, period, func(i int) (evidence.Status, error) {
		base := strings.TrimSuffix(strings.TrimSuffix(addresses[i], "/"), "/status")
		if !strings.Contains(base, "://") {
			base = "http://" + base
		}
		return read(ctx, &http.Client{Timeout: directTimeout}, base)
	})
}

func gather(
	name string, replicas []string, snapshots []evidence.Snapshot, period time.Duration,
	ask func(int) (evidence.Status, error),
) Report {
	answers, failures := make([]evidence.Status, len(replicas)), make([]error, len(replicas))
	var asking errgroup.Group
	asking.SetLimit(readsAtOnce)
	for i := range replicas {
		asking.Go(func() error {
			answers[i], failures[i] = ask(i)
			return nil
		})
	}
	_ = asking.Wait() // Each failure has its own slot.

	var answered []evidence.Status
	var problems []evidence.Problem
	for i, err := range failures {
		if err != nil {
			now := time.Now()
			answers[i] = evidence.Status{}
			problems = append(problems, evidence.Problem{
				Kind: evidence.Unreachable, Subject: replicas[i], Message: fmt.Sprintf("%s: %v", replicas[i], err),
				Count: 1, First: now, Last: now,
			})
		} else {
			answered = append(answered, answers[i])
		}
	}
	report := Report{Guard: name, Replicas: replicas, Unreachable: len(problems), answers: answers}
	report.Status = withSnapshots(answered, snapshots)
	report.Problems = append(report.Problems, problems...)
	report.Judge(period)
	return report
}

// withSnapshots merges the answers with each snapshot that none of them includes.
func withSnapshots(answers []evidence.Status, snapshots []evidence.Snapshot) evidence.Status {
	live, all := evidence.Merge(answers...), slices.Clone(answers)
	for _, snapshot := range snapshots {
		isItsProcess := func(p evidence.Process) bool { return p.ID == snapshot.Process().ID }
		if !slices.ContainsFunc(live.Processes, isItsProcess) {
			all = append(all, snapshot.StatusAtExit(time.Now()))
		}
	}
	merged := evidence.Merge(all...)
	merged.Ready, merged.Version = live.Ready, cmp.Or(live.Version, merged.Version)
	for i := range merged.Workloads {
		merged.Workloads[i].Trace = evidence.Trace{}
	}
	return merged
}

func read(ctx context.Context, client *http.Client, base string) (s evidence.Status, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/status", nil)
	if err != nil {
		return s, err
	}
	response, err := client.Do(request)
	if err != nil {
		return s, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return s, fmt.Errorf("GET /status: %s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxStatusSize)).Decode(&s); err != nil {
		return s, fmt.Errorf("read /status: %w; is this the admin port of replicaguard?", err)
	}
	if s.Since.IsZero() {
		return s, errors.New("the answer is no status; is this the admin port of replicaguard?")
	}
	return s, nil
}
