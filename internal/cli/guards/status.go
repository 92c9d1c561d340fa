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

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/status"
	"replicaguard.io/replicaguard/internal/text"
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
	status.Status
	// LaggingOwners and OwnersUnchecked come from CheckOwners. The second says why some owners could not be read.
	LaggingOwners   []LaggingOwner `json:"laggingOwners,omitempty"`
	OwnersUnchecked []string       `json:"ownersUnchecked,omitempty"`
	// Rows are the operators behind a guard that runs in a cluster. Reports has them in its JSON.
	Rows []Row `json:"-"`
	// answers are the replicas' own, in their order. One that did not answer has the zero Status.
	answers []status.Status
	// setViewAsked is the command that sets view: asked. Only a sidecar has one.
	setViewAsked string
}

func (r Report) title() string {
	if len(r.Replicas) == 1 {
		return r.Guard
	}
	return fmt.Sprintf("%s (%d of %d replicas)", r.Guard, len(r.Replicas)-r.Unreachable, len(r.Replicas))
}

// Reports is what the status command prints.
type Reports struct {
	Operators []Row    `json:"operators,omitempty"`
	Guards    []Report `json:"guards"`
	// RecordsUnread says why a lost guard would not be among the Operators.
	RecordsUnread string `json:"recordsUnread,omitempty"`
}

// Ask gathers the reports of guards in a cluster.
func Ask(ctx context.Context, client *kube.Client, found Found, period time.Duration, progress *output.Progress) Reports {
	rs := Reports{Guards: []Report{}}
	if found.RecordsErr != nil {
		rs.RecordsUnread = found.RecordsErr.Error()
	}
	for _, guard := range found.Guards {
		progress.Update("Asking the %s", guard)
		rs.Guards = append(rs.Guards, guard.Status(ctx, client, period))
	}
	rs.CheckOwners(ctx, client, progress)
	for _, report := range rs.Guards {
		for _, row := range report.Rows {
			rs.Operators = append(rs.Operators, row.withLagging(report.LaggingOwners))
		}
	}
	rs.Guards = slices.DeleteFunc(rs.Guards, func(r Report) bool { return len(r.Replicas) == 0 })
	return rs
}

// Err says how many replicas did not answer, if any.
func (rs Reports) Err() error {
	unreachable := 0
	for _, report := range rs.Guards {
		unreachable += report.Unreachable
	}
	if unreachable == 0 {
		return nil
	}
	return fmt.Errorf("%s did not answer, so the status is incomplete", text.Count(unreachable, "replica"))
}

// Status asks every replica of the guard through a port-forward, and adds what its record has of processes that have ended.
func (g *Guard) Status(ctx context.Context, client *kube.Client, period time.Duration) Report {
	report := g.ask(ctx, client, period)
	report.Rows = g.rows(ctx, client, report)
	if !g.Gateway {
		report.setViewAsked = g.command("install", "--view", "asked")
	}
	return report
}

func (g *Guard) ask(ctx context.Context, client *kube.Client, period time.Duration) Report {
	var pods []string
	for _, replica := range g.Replicas {
		pods = append(pods, "pod/"+replica.Pod.Name)
	}
	var memories []guard.Memory
	if g.Record != nil {
		memories = g.Record.Memories()
	}
	return gather(g.String(), pods, memories, period, func(i int) (s status.Status, err error) {
		replica := g.Replicas[i]
		err = replica.Forward(ctx, client, replica.AdminPort, func(conn net.Conn) (err error) {
			transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
			s, err = read(ctx, &http.Client{Transport: transport}, "http://localhost")
			return err
		})
		return s, err
	})
}

// StatusAt asks the admin ports of one guard's replicas directly. Each is HOST:PORT or a URL.
func StatusAt(ctx context.Context, addresses []string, period time.Duration) Report {
	return gather("proxy at "+strings.Join(addresses, ", "), addresses, nil, period, func(i int) (status.Status, error) {
		base := strings.TrimSuffix(strings.TrimSuffix(addresses[i], "/"), "/status")
		if !strings.Contains(base, "://") {
			base = "http://" + base
		}
		return read(ctx, &http.Client{Timeout: directTimeout}, base)
	})
}

func gather(guard string, replicas []string, memories []guard.Memory, period time.Duration, ask func(int) (status.Status, error)) Report {
	answers, failures := make([]status.Status, len(replicas)), make([]error, len(replicas))
	var asking errgroup.Group
	asking.SetLimit(readsAtOnce)
	for i := range replicas {
		asking.Go(func() error {
			answers[i], failures[i] = ask(i)
			return nil
		})
	}
	_ = asking.Wait() // Each failure has its own slot.

	var answered []status.Status
	var problems []status.Problem
	for i, err := range failures {
		if now := time.Now(); err != nil {
			answers[i] = status.Status{}
			problems = append(problems, status.Problem{
				Kind: status.Unreachable, Subject: replicas[i], Message: fmt.Sprintf("%s: %v", replicas[i], err), Count: 1, First: now, Last: now,
			})
		} else {
			answered = append(answered, answers[i])
		}
	}
	report := Report{Guard: guard, Replicas: replicas, Unreachable: len(problems), Status: withMemories(answered, memories), answers: answers}
	report.Problems = append(report.Problems, problems...)
	report.Judge(period)
	return report
}

// withMemories merges the answers with each memory that none of them includes.
func withMemories(answers []status.Status, memories []guard.Memory) status.Status {
	live, all := status.Merge(answers...), slices.Clone(answers)
	for _, m := range memories {
		if !slices.ContainsFunc(live.Processes, func(p status.Process) bool { return p.ID == m.Process().ID }) {
			all = append(all, m.Left(time.Now()))
		}
	}
	merged := status.Merge(all...)
	merged.Ready, merged.Version = live.Ready, cmp.Or(live.Version, merged.Version)
	for i := range merged.Workloads {
		merged.Workloads[i].Trace = status.Trace{}
	}
	return merged
}

func read(ctx context.Context, client *http.Client, base string) (s status.Status, err error) {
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
		text, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return s, fmt.Errorf("GET /status: %s: %s", response.Status, strings.TrimSpace(string(text)))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxStatusSize)).Decode(&s); err != nil {
		return s, fmt.Errorf("read /status: %w; is this the admin port of replicaguard?", err)
	}
	if s.Since.IsZero() {
		return s, errors.New("the answer is no status; is this the admin port of replicaguard?")
	}
	return s, nil
}
