package guard

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	differentialSeed   = flag.Uint64("differential.seed", 1, "seed of the generated writes")
	differentialWrites = flag.Int("differential.writes", 200, "how many writes to generate for each kind")
)

// TestGeneratedWritesFareAsTheyDoDirectly sends each write to twin objects, one directly and one through the proxy.
func TestGeneratedWritesFareAsTheyDoDirectly(t *testing.T) {
	for _, name := range []string{"Deployment", "Widget"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			twin := sceneOn(t, s.cluster)
			k := deployment
			if name == "Widget" {
				k = s.define(t, s.widget(), widgetSchema)
			}
			s.autoscale(t, k)
			s.start(t)
			g := generator{rand.New(rand.NewPCG(*differentialSeed, 0)), t, k, s.encodings()}
			var resets, refusals int
			for i := range *differentialWrites {
				write, appliedBefore := g.write(), g.IntN(3) == 0
				about := fmt.Sprintf("write %d: %s %s %q", i, write.contentType, write.path, write.body)
				want, got := twin.play(t, k, twin.direct, write, appliedBefore), s.play(t, k, s.guarded, write, appliedBefore)
				if countConflicts(want) > 0 && countConflicts(want) == conflicts(want) && !asksForZero(write) {
					// The one exception: through the proxy, it fares as if the count had been forced.
					want = twin.direct.send(t, twin.path(k), twin.fill(t, k, write.forced()))
				}
				require.Equal(t, want.code, got.code, "%s\ndirect: %s\nproxied: %s", about, want.body, got.body)
				if !want.ok() {
					refusals++
				}
				// The server lists a conflict over the count among others, and an apply's faults in no fixed order.
				if !want.ok() && countConflicts(want) == 0 && !strings.Contains(want.body, "typed patch object") {
					assert.Equal(t, twin.neutral(want.text("message")), s.neutral(got.text("message")), about)
				}
				direct, proxied := twin.stored(t, k), s.stored(t, k)
				assert.Equal(t, k.apartFromCount(direct), k.apartFromView(proxied, write), about)
				if k.countIn(direct) == 0 {
					assert.Zero(t, k.countIn(proxied), about)
					continue
				}
				assert.Equal(t, scaled, k.countIn(proxied), about)
				if k.countIn(direct) != scaled {
					resets++
				}
			}
			t.Logf("%d writes: %d reset the direct twin, %d were refused", *differentialWrites, resets, refusals)
			assert.Greater(t, resets, *differentialWrites/10)
			assert.Greater(t, refusals, *differentialWrites/10)
		})
	}
}

func (s *scene) play(t *testing.T, k kind, operator client, write request, appliedBefore bool) reply {
	s.reset(t, k, scaled)
	if appliedBefore {
		s.direct.must(t, s.path(k), apply(k.original("5")))
	}
	return operator.send(t, s.path(k), s.fill(t, k, write))
}

func (s *scene) fill(t *testing.T, k kind, write request) request {
	write.body = strings.ReplaceAll(write.body, "$VERSION", s.stored(t, k).version())
	if !strings.Contains(write.body, garbage) {
		write.body = encode(t, write.contentType, write.body)
	}
	return write
}

// asksForZero reads the last count in an apply. A Scale with none asks for 0.
func asksForZero(write request) bool {
	counts := regexp.MustCompile(`"(?:replicas|count)":([^,}]+)`).FindAllStringSubmatch(write.body, -1)
	last := "null"
	if len(counts) > 0 {
		last = counts[len(counts)-1][1]
	}
	return last == "0" || last == "null" && strings.HasPrefix(write.path, "/scale")
}

func conflicts(r reply) int { return strings.Count(r.body, `"FieldManagerConflict"`) }

func countConflicts(r reply) int {
	return strings.Count(r.body, `"field":".spec.replicas"`) + strings.Count(r.body, `"field":".spec.size.count"`)
}

var perLife = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT[\d:]+Z|resourceVersion[\\":]+\d+`)

// neutral takes out of a message what differs between the twins.
func (s *scene) neutral(message string) string {
	message = regexp.MustCompile(`guard-[a-z0-9]+`).ReplaceAllString(message, "NAMESPACE")
	return perLife.ReplaceAllString(message, "")
}

const garbage = "<garbage"

// generator makes writes of every kind, about half of them with a fault.
type generator struct {
	*rand.Rand
	t         *testing.T
	kind      kind
	encodings []string
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// rarely returns usual, and one time in five one of the others.
func (g generator) rarely(usual string, others ...string) string {
	if g.IntN(5) > 0 {
		return usual
	}
	return g.pick(others...)
}

func (g generator) count() string {
	return g.rarely(g.pick("2", "2", "3", "5", "0", "null"), "-1", `"2"`, "2.5", "2.0", "200000", "4294967298", "true", "[]")
}

func (g generator) version() string {
	return g.pick(`"resourceVersion":"$VERSION"`, `"resourceVersion":"$VERSION"`, g.rarely(`"resourceVersion":""`, `"resourceVersion":"1"`, `"resourceVersion":"0"`, `"resourceVersion":"x"`, `"resourceVersion":null`))
}

func (g generator) write() (r request) {
	onScale, k := g.IntN(4) == 0, g.kind
	path := k.countPath
	if onScale {
		path = specReplicas
	}
	switch g.IntN(6) {
	case 0, 1:
		r = g.put(onScale)
	case 2:
		r = patch(g.pick(asMerge, asStrategic), g.mergePatch(path))
	case 3:
		r = patch(asJSONPatch, g.jsonPatch(path))
	default:
		r = apply(strings.Replace(g.object(onScale, g.count()), "landed", g.rarely("none", "landed"), 1))
		if g.IntN(2) == 0 {
			r = r.forced()
		}
	}
	if g.IntN(25) == 0 {
		r.body = r.body[:len(r.body)/2] + garbage
	}
	if onScale {
		r = r.onScale()
	}
	return r.with("fieldValidation=" + g.pick("Strict", "Warn", "Ignore"))
}

// put spells faults only in the encodings that can carry them.
func (g generator) put(onScale bool) request {
	encoding := g.pick(g.encodings...)
	if encoding == asProtobuf && g.kind.name == deployment.name {
		count := g.pick("2", "5", "0", "-1", "null")
		manifest := g.kind.manifest(count)
		if onScale {
			manifest = scale(`"replicas":` + count)
		}
		return put(encoding, withMetadata(manifest, g.version()))
	}
	if encoding == asProtobuf || encoding == asYAML && g.IntN(2) == 0 {
		// JSON is YAML too, and so keeps its repeated keys.
		encoding = g.pick(asJSON, asYAML+";")
	}
	return put(encoding, g.object(onScale, g.count()))
}

func (g generator) object(onScale bool, count string) string {
	key := `"` + g.kind.countPath[len(g.kind.countPath)-1] + `":`
	if onScale {
		key = `"replicas":`
	}
	count += g.rarely("", ","+key+"3", `,"unknown":1`)
	manifest := g.kind.manifest(g.rarely(count, ""))
	if onScale {
		manifest = scale(g.rarely(key+count, ""))
	}
	manifest = withMetadata(manifest, g.version())
	return strings.Replace(manifest, `"name":"web"`, g.rarely(`"name":"web"`, `"name":"other"`, `"name":"web","annotations":{"not a key":""}`, `"name":"web","annotations":{"a":"\u0085é"}`), 1)
}

func (g generator) mergePatch(path []string) string {
	key := path[len(path)-1]
	body := fmt.Sprintf(`{%s%s"z":null}`, g.rarely("", `"$patch":"replace",`, `"$patch":"delete",`, `"$patch":"x",`, `"$retainKeys":["selector","template"],`, `"`+key+`":4,`, `"unknown":1,`),
		g.rarely(`"`+key+`":`+g.count()+",", ""))
	body = g.rarely(body, "null", "3", "[]")
	for i := len(path) - 2; i > 0; i-- {
		body = fmt.Sprintf(`{%q:%s}`, path[i], body)
	}
	return fmt.Sprintf(`{"metadata":{%s},"spec":%s}`, g.pick(`"labels":{"edit":"landed"}`, g.version()), body)
}

func (g generator) jsonPatch(path []string) string {
	pointer := "/" + strings.Join(path, "/")
	var operations []string
	for range 1 + g.IntN(3) {
		operations = append(operations, g.rarely(
			g.pick(
				fmt.Sprintf(`{"op":%q,"path":%q,"value":%s}`, g.pick("add", "replace"), pointer, g.count()),
				fmt.Sprintf(`{"op":"remove","path":%q}`, pointer),
				fmt.Sprintf(`{"op":"test","path":%q,"value":%s}`, pointer, g.pick("5", "5", "2")),
				fmt.Sprintf(`{"op":%q,"from":%q,"path":"/spec/%s"}`, g.pick("copy", "move"), pointer, g.pick("minReadySeconds", "big")),
			),
			`{"op":"remove","path":"/spec"}`, `{"op":"replace","path":"/spec","value":{}}`, `{"op":"remove","path":"/spec/absent"}`, `{"op":"bad","path":"/spec"}`,
			`{"op":"replace","path":"/metadata/resourceVersion","value":"1"}`, `{"op":"remove","path":"/metadata/resourceVersion"}`, `{"path":"/spec"}`,
		))
	}
	return "[" + strings.Join(operations, ",") + "]"
}
