package cluster

import (
	"context"
	"encoding/json"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
)

// Problems returns the messages of the proxy's present problems of one kind.
func (p *Proxy) Problems(ctx context.Context, kind finding.ProblemKind) (messages []string, err error) {
	body, err := p.Get(ctx, "/status")
	if err != nil {
		return nil, err
	}
	var report evidence.Status
	if err := json.Unmarshal([]byte(body), &report); err != nil {
		return nil, err
	}
	for _, problem := range report.Problems {
		if problem.Kind == string(kind) {
			messages = append(messages, problem.Message)
		}
	}
	return messages, nil
}
