package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func counts(images int, values ...int) recording {
	r := recording{length: time.Duration(len(values)) * time.Second, imagesLanded: images}
	for i, count := range values {
		r.points = append(r.points, point{at: time.Duration(i) * time.Second, count: count})
	}
	return r
}

func TestTheDemoFailsUnlessItShowedBothTheFightAndTheCure(t *testing.T) {
	sawtooth, flat := counts(reconciles, 6, 2, 6), counts(reconciles, 6, 6, 6)

	assert.NoError(t, judge(sawtooth, flat))
	assert.ErrorContains(t, judge(flat, flat), "unguarded count never fell")
	assert.ErrorContains(t, judge(sawtooth, sawtooth), "the guarded count fell")
	assert.ErrorContains(t, judge(sawtooth, counts(1, 6, 6)), "image changes landed")
}

func TestABriefResetStillShows(t *testing.T) {
	r := recording{length: 6 * time.Second, points: []point{
		{0, 6}, {2 * time.Second, 2}, {2*time.Second + time.Millisecond, 6},
	}}

	assert.Equal(t, []int{6, 6, 2, 6, 6, 6}, r.columns(6))
}

func TestTheDemoFailsUnlessAReleaseWasStuckAndThenCured(t *testing.T) {
	held, reset := []int32{autoscaled}, []int32{autoscaled, hardCoded, autoscaled}
	stuck := attempt{passes: []pass{{wrote: "replicas: 2"}}, counts: reset}
	finished := attempt{passes: []pass{{}}, image: releasedImage, counts: held}

	assert.NoError(t, judgeRelease(stuck, finished))
	assert.ErrorContains(t, judgeRelease(finished, finished), "finished without the guard")
	assert.ErrorContains(t, judgeRelease(stuck, stuck), "did not finish")
	assert.ErrorContains(t, judgeRelease(stuck, attempt{passes: stuck.passes, image: releasedImage}), "did not finish")
	finished.counts = reset
	assert.ErrorContains(t, judgeRelease(stuck, finished), "count moved")
}

func TestEqualPassesShareALine(t *testing.T) {
	count, image := pass{"6", "the count"}, pass{"2", "the image"}
	var out strings.Builder

	attempt{passes: []pass{count, count, count, image, {read: "2"}}, counts: []int32{6, 2, 6}, image: releasedImage}.draw(&out)

	assert.Equal(t, `
  passes 1-3   reads 6, writes the count
  pass 4       reads 2, writes the image
  pass 5       reads 2, is done
  the cluster  holds 6 replicas of app:2, after 1 reset

`, out.String())
}
